"""The ways of attaching that older kernels need, forced on the kernel that runs the tests."""

import json
import signal
import sys
from pathlib import Path

import psutil
import pytest
from kernels.pretence import PROGRAMS, as_on

from mpitrace.target.imports import c_names
from support import leftovers
from support.mpis import MPICH4, OPENMPI4
from support.namespaces import inner_pid, with_mounts
from support.paths import ROOT
from support.processes import run, wait_until
from support.product import barrier_counts, counts, ranks_of
from support.programs import barriers, build

each_old_kernel = pytest.mark.parametrize("kernel", ["5.4", "4.18"])
TRACEFS = ["mount", "-t", "tracefs", "none", "/sys/kernel/tracing"]


def definitions(pid):
    """The probes in tracefs that the tracer with this PID defined."""
    listing = run([*with_mounts(TRACEFS), "cat", "/sys/kernel/tracing/uprobe_events"]).stdout
    return [line for line in listing.splitlines() if ":mpitrace/" in line and f"_p{pid}_" in line]


def has_probes(pid):
    return leftovers.of(pid)["breakpoints"]


@pytest.fixture
def ready(launch):
    def ready(mpi, *program, **options):
        job = launch(mpi, *program, **options)
        job.wait_at("ready")
        return job

    return ready


@pytest.fixture
def attach_on(attach):
    return lambda kernel, target, *flags, **options: attach(
        target, "--backend", "bpf", "--overhead", "off", *flags, env=as_on(kernel), **options
    )


@pytest.mark.parametrize(
    ("kernel", "method"),
    [("6.6", "appended uprobe events"), ("5.4", "appended uprobe events"), ("4.18", "per probe")],
)
def test_the_way_of_attaching_follows_from_what_the_kernel_accepts(kernel, method, mpitrace):
    doctor = mpitrace("doctor", env=as_on(kernel), status=None)
    assert f"{method} works" in doctor.stdout
    assert definitions(doctor.pid) == []


@pytest.mark.alone
@pytest.mark.parametrize("kernel", [None, "5.4", "4.18"])
def test_calls_stay_exact_while_links_are_swapped(kernel, ready, start, workdir):
    job = ready(OPENMPI4, build(OPENMPI4, PROGRAMS / "busy.c"))
    tracer = start([sys.executable, PROGRAMS / "swap_links.py", *job.rank_pids], env=as_on(kernel))
    tracer.wait_for_line("attached", "stdout")
    job.release()
    tracer.wait_for_line("swapped", "stdout")
    (workdir / "stop").touch()
    rounds = job.told("rounds")
    (workdir / "report").touch()

    report = json.loads(tracer.wait().stdout.splitlines()[-1])
    for pid, calls in zip(job.rank_pids, report, strict=True):
        assert (calls["MPI_Barrier"], calls["MPI_Allreduce"]) == (2 * rounds[pid], rounds[pid])
        assert 0 < calls["MPI_Bcast"] < rounds[pid]
        assert calls["dropped"] == 0
    job.wait_at("done")
    job.finish()


@each_old_kernel
def test_messages_are_read_without_loops(kernel, ready, attach_on):
    program = build(OPENMPI4, ROOT / "tests/conformance/programs/patterns.c")
    job = ready(OPENMPI4, program, "collectives", ranks=4)
    tracer = attach_on(kernel, job, "--messages")
    job.advance_to("done")
    functions = ranks_of(tracer.profile())[2]["functions"]
    sent = [
        functions[f"MPI_{name}"]["bytes_sent"] for name in ("Reduce", "Allgatherv", "Alltoallv")
    ]
    assert sent == [24, 12, None]


@each_old_kernel
def test_two_tracers_count_their_job_and_leave_another_alone(kernel, ready, attach_on):
    job, stranger = (ready(OPENMPI4, barriers(OPENMPI4), calls) for calls in (31, 101))
    mounts = Path("/proc/self/mounts").read_text().count("tracefs")
    tracers = [attach_on(kernel, job) for _ in range(2)]
    for each in (job, stranger):
        each.advance_to("done")

    assert all(map(has_probes, job.rank_pids))
    assert not any(map(has_probes, stranger.rank_pids))
    assert Path("/proc/self/mounts").read_text().count("tracefs") == mounts
    for tracer in tracers:
        assert definitions(tracer.pid)
        assert barrier_counts(tracer.profile()) == dict.fromkeys(job.rank_pids, 31)
        wait_until(lambda: not definitions(tracer.pid), "the definitions to go")  # noqa: B023
    job.finish()


@pytest.mark.alone
@each_old_kernel
def test_a_killed_tracer_is_swept_and_a_live_one_is_not(kernel, ready, attach_on, mpitrace):
    job, other = (ready(OPENMPI4, barriers(OPENMPI4), 31, ranks=1) for _ in range(2))
    live, killed = attach_on(kernel, job), attach_on(kernel, other)
    killed.send_signal(signal.SIGKILL)
    killed.wait(-signal.SIGKILL)
    assert definitions(killed.pid)

    mpitrace("doctor", env=as_on(kernel), status=None)
    assert definitions(killed.pid) == []
    for each in (job, other):
        each.advance_to("done")
    assert not has_probes(*other.rank_pids)
    assert barrier_counts(live.profile()) == dict.fromkeys(job.rank_pids, 31)


@each_old_kernel
def test_a_tracer_in_a_pid_namespace(kernel, ready, attach_on, pid_namespace, mpitrace):
    """BPF sees other PIDs than it does, and so does a tracer outside that comes to sweep."""
    job = ready(OPENMPI4, barriers(OPENMPI4), 31, prefix=pid_namespace.prefix)
    first, second = map(inner_pid, job.rank_pids)
    tracer = attach_on(kernel, first, "--pid", second, prefix=pid_namespace.prefix)
    mpitrace("doctor", env=as_on(kernel), status=None)
    job.advance_to("done")
    assert barrier_counts(tracer.profile()) == {first: 31, second: 31}


@pytest.mark.alone
def test_a_tracer_killed_in_a_container_is_swept_from_outside(
    ready, attach_on, pid_namespace, mpitrace
):
    job = ready(OPENMPI4, barriers(OPENMPI4), 31, ranks=1, prefix=pid_namespace.prefix)
    tracer = attach_on("5.4", inner_pid(*job.rank_pids), prefix=pid_namespace.prefix)
    [inside] = psutil.Process(tracer.pid).children()
    pid = inner_pid(inside.pid)
    inside.kill()
    tracer.wait(status=None)
    assert definitions(pid)
    mpitrace("doctor", env=as_on("5.4"), status=None)
    assert definitions(pid) == []


def test_a_mounted_tracefs_serves_and_without_one_the_error_says_so(ready, mpitrace):
    job = ready(OPENMPI4, barriers(OPENMPI4), 31, ranks=1)
    arguments = ["attach", "--pid", job.pid, "--backend", "bpf", "--duration", "0.1"]
    cannot_mount = ["setpriv", "--bounding-set=-sys_admin"]
    hide = ["sh", "-c", "umount -a -t tracefs"]
    options = {"env": as_on("5.4")}
    mpitrace(*arguments, prefix=[*with_mounts(hide, TRACEFS), *cannot_mount], **options)
    failed = mpitrace(*arguments, prefix=[*with_mounts(hide), *cannot_mount], status=1, **options)
    assert "tracefs" in failed.error()


def test_only_functions_that_are_named_are_probed_and_the_report_says_so(ready, attach_on):
    job = ready(OPENMPI4, build(OPENMPI4, PROGRAMS / "looked_up.c"), ranks=1)
    plain = attach_on("4.18", job)
    named = attach_on("4.18", job, "--functions", "MPI_Bar*,MPI_Scan")
    # A few probes on each of a few functions. The library has 415.
    assert len(definitions(plain.pid)) < 30
    job.finish()

    [rank] = ranks_of(plain.final_profile())
    assert counts(rank) == {"MPI_Barrier": 13, "MPI_Bcast": 13}
    assert any("dlsym" in note for note in rank["notes"])
    [rank] = ranks_of(named.final_profile())
    assert counts(rank) == {"MPI_Barrier": 13, "MPI_Scan": 13}


def test_calls_of_a_library_that_is_loaded_later_are_not_given_as_exact(ready, attach_on):
    source = PROGRAMS / "late_library.c"
    library = build(OPENMPI4, source, flags=["-shared", "-fPIC", "-DLIBRARY"], name="late.so")
    job = ready(OPENMPI4, build(OPENMPI4, source), library, ranks=1)
    tracer = attach_on("4.18", job)
    job.advance_to("done")
    [rank] = ranks_of(tracer.profile())
    assert any("loaded after the attach" in note for note in rank["notes"])
    assert not rank["mpi_seconds_exact"]
    inexact = {name for name, each in rank["functions"].items() if not each["calls_exact"]}
    assert inexact == rank["functions"].keys() - {"MPI_Barrier"}


@pytest.mark.parametrize(
    ("mpi", "source"),
    [
        (MPICH4, PROGRAMS / "communicator.cc"),
        (MPICH4, ROOT / "tests/conformance/programs/foreign_calls.py"),
    ],
    ids=["c++-bindings", "ctypes"],
)
def test_functions_that_the_program_does_not_import(mpi, source, ready, attach_on):
    is_python = source.suffix == ".py"
    program = build(mpi, source)
    command = [sys.executable, program, mpi.library] if is_python else [program]
    job = ready(mpi, *command, ranks=1)
    tracer = attach_on("4.18", job, "--functions", "MPI_Bar*")
    if not is_python:
        job.advance_to("done")
    job.finish()
    assert barrier_counts(tracer.final_profile()) == dict.fromkeys(job.rank_pids, 31)


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("PMPI_Send", "mpi_send"),
        ("MPI_Send_c", "mpi_send_c"),
        ("MPI_SEND", "mpi_send"),
        ("mpi_send_", "mpi_send"),
        ("mpi_comm_dup__", "mpi_comm_dup"),
        ("mpi_barrier_f08_", "mpi_barrier"),
        ("mpi_send_f08ts_", "mpi_send"),
        ("mpi_send_f08ts_large_", "mpi_send_c"),
        ("mpi_win_allocate_cptr_", "mpi_win_allocate"),
        ("mpix_barrier_init_", "mpix_barrier_init"),
    ],
)
def test_each_language_spells_a_call_its_own_way(symbol, name):
    assert c_names([symbol]) == {name}
