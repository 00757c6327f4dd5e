"""Fixtures for every test. Whatever they start is ended, with its children, when the test ends."""

import compileall
import contextlib
import itertools
import os
import signal
import tempfile
from pathlib import Path

import pytest

pytest.register_assert_rewrite("support")

from support import tiers, workers  # noqa: E402
from support.jobs import Job  # noqa: E402
from support.namespaces import PidNamespace  # noqa: E402
from support.nodes import Cluster  # noqa: E402
from support.paths import ROOT  # noqa: E402
from support.processes import Process  # noqa: E402
from support.product import Attachment, Mpitrace  # noqa: E402
from support.prometheus import Prometheus, free_address  # noqa: E402
from support.requirements import require_root  # noqa: E402


def pytest_addoption(parser, pluginmanager):
    pluginmanager.register(tiers)
    pluginmanager.register(workers)
    parser.addoption("--no-skips", action="store_true", help="fail where a test would be skipped")


def pytest_configure():
    # An unprivileged user has to read what root builds.
    os.umask(0o022)
    # `diagnose --job` must never ask the Slurm of the machine that runs the tests.
    os.environ["SLURM_CONF"] = os.devnull
    # A shell that starts the tests in the background has them, and so every job, ignore Ctrl-C.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    # Output is laid out for a pipe, whatever window the tests run in.
    for name in ("COLUMNS", "LINES"):
        os.environ.pop(name, None)
    # Under PYTHONDONTWRITEBYTECODE, every start of mpitrace would otherwise compile it again.
    compileall.compile_dir(ROOT / "mpitrace", quiet=2)


def _fail_if_skipped(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome = "failed"
        report.longrepr = f"skipped, which --no-skips forbids: {report.longrepr}"
        vars(report).pop("wasxfail", None)
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    return _fail_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped((yield), collector.config)


@pytest.fixture(params=tiers.MPI_MATRIX, ids=str)
def mpi(request):
    """Each MPI in turn."""
    return request.param


@pytest.fixture
def workdir():
    """Like tmp_path, but open to every user. Commands run in it."""
    with tempfile.TemporaryDirectory(prefix="mpitrace-test-") as folder:
        os.chmod(folder, 0o777)
        yield Path(folder)


@pytest.fixture
def cleanup(workdir):
    """An ExitStack that unwinds before `workdir` is removed."""
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def start(cleanup, workdir):
    """start(command, env=, user=, input=) -> Process"""
    return lambda command, **options: cleanup.enter_context(
        Process(command, **{"cwd": workdir, **options})
    )


@pytest.fixture
def launch(cleanup, workdir):
    """launch(mpi, program, *arguments, ranks=2, ...) -> Job

    With `mpi` None, the command runs as it is. `options` go to the launcher, and `prefix` before
    it. With a `cluster`, ranks are dealt out to its nodes.
    """

    def launch(mpi, *program, ranks=2, options=(), prefix=(), cluster=None, env=None, **rest):
        if cluster:
            mpi, placement = cluster.across_nodes(mpi)
            prefix, options = [*cluster.head.prefix, *prefix], [*placement, *options]
        command = mpi.command(*program, ranks=ranks, options=options) if mpi else program
        env = {**(mpi.env if mpi else {}), **(env or {})}
        job = Job([*prefix, *command], ranks=ranks, env=env, **{"cwd": workdir, **rest})
        return cleanup.enter_context(job)

    return launch


@pytest.fixture
def start_mpitrace(cleanup, workdir):
    """start_mpitrace(*arguments, user=, env=, prefix=) -> Mpitrace, still running"""
    return lambda *arguments, **options: cleanup.enter_context(
        Mpitrace(*arguments, **{"cwd": workdir, **options})
    )


@pytest.fixture
def mpitrace(start_mpitrace):
    """mpitrace(*arguments, status=0, user=, env=, prefix=) -> Mpitrace, finished"""
    return lambda *arguments, status=0, **options: start_mpitrace(*arguments, **options).wait(
        status
    )


@pytest.fixture
def attach(cleanup, workdir):
    """attach(job_or_pid, *arguments, user=, ...) -> Attachment, once it is tracing

    With None for the job, the arguments name the target. Metrics are served at its `address`.
    """
    numbers = itertools.count()

    def attach(target, *arguments, wait=True, **options):
        require_root()
        job = target if isinstance(target, Process) else None
        pid = [] if target is None else ["--pid", job.pid if job else target]
        address = free_address()
        output = workdir / f"attach-{next(numbers)}.json"
        options = {"cwd": workdir, "output": output, "job": job, **options}
        tracer = cleanup.enter_context(Attachment(*pid, "--listen", address, *arguments, **options))
        tracer.address = address
        return tracer.wait_until_tracing() if wait else tracer

    return attach


@pytest.fixture
def prometheus(cleanup, workdir):
    """prometheus(*addresses, config=) -> Prometheus"""
    return lambda *targets, **options: cleanup.enter_context(
        Prometheus(targets, workdir / "prometheus", **options)
    )


@pytest.fixture
def cluster(cleanup, workdir):
    """A head and two nodes."""
    return cleanup.enter_context(Cluster(2, workdir / "cluster"))


@pytest.fixture
def pid_namespace(cleanup):
    """Where `--all` finds only the jobs that were launched behind its `prefix`."""
    return cleanup.enter_context(PidNamespace())
