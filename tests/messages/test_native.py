"""What only the native hooks do with `--messages`, and what they must not do to a job."""

import re
from pathlib import Path

import pytest

from support.mpis import DEBIAN_MPIS, MPICH4, MPICH5_ABI, OPENMPI4
from support.processes import wait_until
from support.product import counts, mpitrace_command, ranks_of
from support.programs import build
from support.requirements import require_program

PROGRAMS = Path(__file__).with_name("programs")
FAMILIES = [*DEBIAN_MPIS, MPICH5_ABI]


def run_words(*flags):
    return [mpitrace_command(), "run", "--messages", "--output-dir", "out", *flags, "--"]


@pytest.fixture
def saved(mpitrace):
    return lambda: ranks_of(mpitrace("report", "out", "--format", "json").json())


def expected_waits(how):
    if how == "blocking":
        return [[("send", 1, 5)], [("receive", 2, "any")], [("receive", 0, 7)]]
    return [[("receive", "any", 2), ("receive", (rank + 1) % 3, 10 + rank)] for rank in range(3)]


@pytest.mark.parametrize("how", ["blocking", "requests"])
@pytest.mark.parametrize("mpi", FAMILIES, ids=str)
def test_a_call_in_flight_names_the_world_ranks_that_it_waits_for(mpi, how, launch, attach):
    job = launch(mpi, build(mpi, PROGRAMS / "stuck.c"), how, ranks=3, prefix=run_words())
    job.wait_at("ready")
    job.release()

    def waits():
        tracer = attach(job, "--duration", "0.1")
        calls = [rank["current_call"] for rank in ranks_of(tracer.final_profile())]
        found = [[tuple(each.values()) for each in call["waits_for"]] for call in calls if call]
        return len(found) == 3 and all(found) and found

    assert wait_until(waits, "three calls in flight") == expected_waits(how)


@pytest.mark.parametrize(
    ("mpi", "flags"), [(OPENMPI4, []), (MPICH4, ["--functions", "MPI_Sendrecv_replace"])], ids=str
)
def test_a_handle_that_is_used_again_is_not_taken_for_the_old_one(mpi, flags, launch, saved):
    job = launch(mpi, build(mpi, PROGRAMS / "handles.c"), prefix=run_words(*flags)).wait()
    for number, rank in enumerate(saved()):
        assert rank["functions"]["MPI_Sendrecv_replace"]["bytes_sent"] == int(job.stdout)
        rows = [(peer["rank"], peer["sent_bytes"]) for peer in rank["peers"]]
        assert rows == [(1 - number, int(job.stdout))]


@pytest.mark.parametrize(
    ("mpi", "fault", "function"),
    [
        (OPENMPI4, "type", "Send"),
        (OPENMPI4, "requests", "Waitall"),
        (MPICH4, "communicator", "Recv"),
        (OPENMPI4, "free", "Type_free"),
    ],
    ids=str,
)
def test_a_bad_argument_ends_the_job_as_it_would_untraced(mpi, fault, function, start, saved):
    program = build(mpi, PROGRAMS / "faults.c")
    plain = start([program, fault], env=mpi.env).wait(None)
    traced = start([*run_words(), program, fault], env=mpi.env).wait(plain.returncode)
    assert plain.returncode > 0
    for job in (plain, traced):
        assert set(re.findall(r"(?:error|occurred) in (?:P?MPI|internal)_(\w+)", job.stderr)) <= {
            function
        }
    [rank] = saved()
    assert rank["current_call"]["function"] == f"MPI_{function}"


def test_a_shims_handles_go_to_the_shim(launch, saved):
    shim = build(OPENMPI4, PROGRAMS / "shim.c", flags=["-shared", "-fPIC"])
    program = build(OPENMPI4, PROGRAMS / "shim_user.c", flags=["-Wl,--no-as-needed", shim])
    launch(OPENMPI4, program, ranks=1, prefix=run_words()).wait()
    [rank] = saved()
    assert rank["functions"]["MPI_Bsend"]["bytes_sent"] == 24
    assert counts(rank) == {"MPI_Irecv": 1, "MPI_Bsend": 1, "MPI_Wait": 1}


def test_a_relinked_static_program(launch, mpitrace, saved, workdir):
    main = build(MPICH4, PROGRAMS / "handles.c", flags=["-c"], name="main.o")
    libraries = ["-l:libmpich.a", "-lpthread", "-lhwloc", "-lucp", "-lucs", "-lm"]
    mpitrace("link", "--", "gcc", main, *libraries, "-o", "static")
    job = launch(MPICH4, workdir / "static", prefix=run_words()).wait()
    rows = [[(peer["rank"], peer["sent_bytes"]) for peer in rank["peers"]] for rank in saved()]
    assert rows == [[(1, int(job.stdout))], [(0, int(job.stdout))]]


def test_memchecks_buffer_checks_still_work(launch, saved):
    valgrind = require_program("valgrind.bin")
    [wrappers] = Path("/usr/lib").glob("*/valgrind/libmpiwrap-*.so")
    program = build(OPENMPI4, PROGRAMS / "faults.c")
    command = [valgrind, "--quiet", program, "uninitialized"]
    job = launch(
        OPENMPI4,
        "env",
        f"LD_PRELOAD={wrappers}:{OPENMPI4.library}",
        *command,
        ranks=1,
        prefix=run_words(),
    ).wait()

    reports = re.split(r"(?m)^==\d+== $", job.stderr)
    [found] = [
        text for text in reports if "Uninitialised byte(s) found during client check" in text
    ]
    assert re.search(r"(?s)PMPI_Sendrecv.*mpitrace_trampoline.*main \(faults\.c", found)
    assert not [
        text for text in reports if re.search(r"at 0x\w+: (mpitrace_|\S+ \(calls\.c)", text)
    ]
    [rank] = saved()
    assert rank["functions"]["MPI_Sendrecv"]["bytes_sent"] == 16
