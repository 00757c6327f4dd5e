"""Real jobs that fail, with the launcher killing the survivors as it does in life."""

import contextlib
import json
import os
import re
import signal
import sys
from pathlib import Path

import psutil
import pytest

from mpitrace.capture.out_of_memory import kill_count, with_killer
from mpitrace.profile.ending import Ending, Signal
from support.mpis import MPICH4, OPENMPI4, PYTHON
from support.paths import ROOT
from support.processes import UNPRIVILEGED, wait_until
from support.product import mpitrace_command
from support.programs import barriers, build
from support.requirements import require_root

MISHAPS = Path(__file__).with_name("programs") / "mishaps.cpp"
RUN = [mpitrace_command(), "run", "--output-dir", "out", "--"]
BOTH = pytest.mark.parametrize("library", [OPENMPI4, MPICH4], ids=str)


def example(mpi, name):
    return build(mpi, ROOT / "examples" / f"{name}.c")


def line_of(source, text):
    """`halo.c:17`, for the first line that ends in `text`."""
    lines = enumerate(source.read_text().splitlines(), 1)
    return f"{source.name}:{next(number for number, line in lines if line.endswith(text))}"


def closing_verdict(job):
    """All that follows the report, on one line."""
    [verdict] = re.findall(
        r"(?ms)^(?:FAILED|HUNG|INEFFICIENT|INCONCLUSIVE|HEALTHY): .*", job.stderr
    )
    return " ".join(verdict.split())


@pytest.fixture
def failure(mpitrace):
    """failure(profile) -> (the kind, the culprits, the evidence as one text)"""

    def failure(profile="out"):
        document = mpitrace("diagnose", profile, "--format", "json", status=4).json()
        finding = document["findings"][0]
        assert document["verdict"] == "failed"
        return finding["kind"], finding["culprits"], "\n".join(finding["evidence"])

    return failure


@BOTH
def test_a_crash(library, launch, failure):
    require_root()
    prefix = [mpitrace_command(UNPRIVILEGED), *RUN[1:]]
    job = launch(library, example(library, "crashed_rank"), prefix=prefix, user=UNPRIVILEGED)
    job.wait(None)
    source = ROOT / "examples/crashed_rank.c"
    place = f"fill_ghosts ({line_of(source, '= value;')})"
    assert job.returncode == (139 if library is OPENMPI4 else 11)
    assert closing_verdict(job).startswith(f"FAILED: rank 1 crashed with SIGSEGV, in {place}")
    assert f"Died      rank 1 crashed with SIGSEGV, in {place}" in job.stderr
    kind, culprits, evidence = failure()
    assert (kind, culprits) == ("crashed_rank", [1])
    assert "SEGV_MAPERR at address 0x10" in evidence and "Victims: rank 0 got SIG" in evidence
    assert f"Stack: {place} < main ({line_of(source, 'compute(0.2));')})" in evidence


@BOTH
def test_mpi_abort(library, launch, failure):
    launch(library, example(library, "aborted_rank"), prefix=RUN).wait(13)
    place = line_of(ROOT / "examples/aborted_rank.c", "13);")
    kind, culprits, evidence = failure()
    assert (kind, culprits) == ("aborted_rank", [1])
    assert f"called MPI_Abort with code 13, in check_density ({place})" in evidence


@BOTH
@pytest.mark.alone
def test_sigkill(library, launch, failure):
    launch(library, example(library, "killed_rank"), prefix=RUN).wait(None)
    kind, culprits, evidence = failure()
    assert (kind, culprits) == ("killed_rank", [1])
    assert "got SIGKILL, after MPI_Barrier" in evidence and "killer did not send" in evidence
    assert 256 < float(re.search(r"had (\S+) MiB resident", evidence)[1]) < 400


@BOTH
def test_an_exit_status_after_finalize(library, launch, failure):
    launch(library, example(library, "error_exit"), prefix=RUN).wait(11)
    kind, culprits, evidence = failure()
    assert (kind, culprits) == ("error_exit", [1])
    assert "exited with status 11 after MPI_Finalize" in evidence


def extended(*values):
    return pytest.param(*values, marks=pytest.mark.extended)


@pytest.mark.parametrize(
    ("how", "words"),
    [
        ("throw", "threw mesh::Tangled: cell 7 is inverted, in fail"),
        ("rank", "had a fatal error in MPI_Send, in fail"),
        extended("assert", "crashed with SIGABRT, in fail"),
        extended("divide", "crashed with SIGFPE, in fail"),
        extended("call", "crashed with SIGSEGV, in fail"),
        extended("thread", "crashed with SIGSEGV, in operator()"),
        extended("caught", "crashed with SIGSEGV, in fail"),
    ],
)
def test_other_ways_to_fail(mpi, launch, how, words):
    job = launch(mpi, build(mpi, MISHAPS), how, prefix=RUN).wait(None)
    place = line_of(MISHAPS, f"// {how}")
    assert closing_verdict(job).startswith(f"FAILED: rank 1 {words} ({place})")


@pytest.mark.extended
@pytest.mark.parametrize(("how", "status"), [("leave", 0), ("exit", 3)])
def test_leaving_without_finalize(launch, how, status):
    """Hydra does not always end such a job, traced or not."""
    words = f"exited with status {status} without MPI_Finalize, in fail"
    test_other_ways_to_fail(OPENMPI4, launch, how, words)


def test_a_python_exception_under_mpi4py(launch, workdir):
    script = workdir / "dense.py"
    script.write_text(
        "from mpi4py import MPI\nif MPI.COMM_WORLD.rank:\n"
        "    raise ValueError('too dense')\nMPI.COMM_WORLD.Barrier()\n"
    )
    job = launch(OPENMPI4, PYTHON, "-m", "mpi4py", script, prefix=RUN).wait(1)
    assert re.match(
        r"FAILED: rank 1 raised ValueError: too dense, in .*dense.py:3", closing_verdict(job)
    )


@pytest.fixture
def small_group(cleanup):
    """A prefix that runs a command in a control group with 200 MiB."""
    require_root()
    is_v1 = Path("/sys/fs/cgroup/memory").is_dir()
    group = Path("/sys/fs/cgroup", "memory" * is_v1, f"mpitrace-test-{os.getpid()}")
    group.mkdir()
    cleanup.callback(group.rmdir)
    (group / ("memory.limit_in_bytes" if is_v1 else "memory.max")).write_text(str(200 << 20))
    with contextlib.suppress(OSError):
        (group / ("memory.swappiness" if is_v1 else "memory.swap.max")).write_text("0")
    return ["sh", "-c", f'echo $$ > {group}/cgroup.procs && exec "$@"', "sh"]


@pytest.mark.alone
def test_the_out_of_memory_killer(small_group, launch, failure):
    launch(MPICH4, example(MPICH4, "killed_rank"), prefix=[*RUN, *small_group]).wait(None)
    kind, culprits, evidence = failure()
    assert (kind, culprits) == ("killed_rank", [1])
    assert "may use 200 MiB; the out-of-memory killer sent the signal" in evidence


@pytest.mark.alone
def test_the_killers_choice_is_named_by_a_saver_that_wakes_late(
    small_group, launch, failure, workdir
):
    job = launch(MPICH4, build(MPICH4, MISHAPS), "grow", prefix=[*RUN, *small_group])
    wait_until((workdir / "grown").exists, "the rank to grow")
    ours = [each for each in psutil.process_iter() if is_in_test_group(each.pid)]
    [saver] = [each for each in ours if each.name() == "mpitrace-saver"]
    ranks = [each for each in ours if each.name() == "mishaps"]
    saver.suspend()
    (workdir / "go").touch()
    wait_until(lambda: not any(each.is_running() for each in ranks), "both ranks to die")
    saver.resume()
    job.wait(None)
    kind, culprits, evidence = failure()
    assert (kind, culprits) == ("killed_rank", [1])
    assert "the out-of-memory killer sent the signal" in evidence


def is_in_test_group(pid):
    with contextlib.suppress(OSError):
        return f"/mpitrace-test-{os.getpid()}\n" in Path(f"/proc/{pid}/cgroup").read_text()


def test_the_kernels_log_names_what_the_killer_chose(small_group, start):
    def killer_of(*command):
        count, process = kill_count(), start(command).wait(-signal.SIGKILL)
        return with_killer(Ending("unknown", signal=Signal("SIGKILL")), process.pid, count)

    ending = killer_of(*small_group, sys.executable, "-c", "b'x' * (400 << 20)")
    assert ending.signal.is_out_of_memory and 150 << 20 < ending.memory_bytes < 250 << 20
    assert not killer_of("sh", "-c", "kill -KILL $$").signal.is_out_of_memory


def test_two_nodes_get_one_verdict(mpi, launch, cluster):
    job = launch(mpi, example(mpi, "crashed_rank"), prefix=RUN, cluster=cluster).wait(None)
    verdict = closing_verdict(job)
    assert verdict.startswith("FAILED: rank 1 crashed with SIGSEGV, in fill_ghosts"), job
    assert verdict.count("FAILED") == 1 and "on 2 nodes" in job.stderr


def test_a_healthy_job_gets_one_line(launch):
    job = launch(MPICH4, barriers(MPICH4), 7, prefix=RUN)
    job.wait_at("ready")
    job.advance_to("done")
    job.finish()
    assert re.match("HEALTHY|INCONCLUSIVE", job.stderr.splitlines()[-1]), job


@pytest.mark.parametrize("number", [signal.SIGINT, extended(signal.SIGTERM)], ids=str)
def test_a_job_that_is_ended_from_outside_has_not_failed(mpi, launch, mpitrace, number):
    job = launch(mpi, barriers(mpi), 7, prefix=RUN)
    job.wait_at("ready")
    job.send_signal(number)
    job.wait(None)
    assert not closing_verdict(job).startswith("FAILED")
    assert "the job was ended from outside" in " ".join(mpitrace("diagnose", "out").stdout.split())


@pytest.mark.parametrize("backend", ["bpf", extended("sample")])
def test_attach_gives_what_the_kernel_tells(launch, attach, failure, backend):
    job = launch(MPICH4, barriers(MPICH4), 7)
    job.wait_at("ready")
    tracer = attach(job, "--backend", backend)
    psutil.Process(job.rank_pids[1]).send_signal(signal.SIGBUS)
    wait_until(lambda: not job.family(), "the launcher to end the job")
    tracer.wait(None)
    kind, culprits, evidence = failure(tracer.output)
    assert (kind, culprits) == ("crashed_rank", [1]) and "crashed with SIGBUS" in evidence
    assert json.loads(tracer.output.read_text())["jobs"][0]["ranks"][0]["ending"]["signal"]
