"""What only the native hooks do with `--messages`, and what they must not do to a job."""

import re
from itertools import product
from pathlib import Path

import pytest

from support.mpis import DEBIAN_MPIS, MPICH4, MPICH5, MPICH5_ABI, OPENMPI4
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
    if how == "more":
        listed = [
            [("receive", 1, tag) for tag in range(61)],
            [("receive", 2, 0)],
            [("receive", 0, 0)],
        ]
    else:
        listed = [[("receive", "any", 2), ("receive", (n + 1) % 3, 10 + n)] for n in range(3)]
    # Without the unknown one, `diagnose` would take the others for all that holds the rank up.
    return [[*known, ("receive", None, None)] for known in listed]


@pytest.mark.alone
@pytest.mark.parametrize(
    ("mpi", "how"), [*product(FAMILIES, ["blocking", "requests"]), (MPICH4, "more")], ids=str
)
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


def test_a_handle_that_another_thread_has_just_freed_is_sized(launch, saved):
    launch(MPICH4, build(MPICH4, PROGRAMS / "reused_types.c"), ranks=1, prefix=run_words()).wait()
    [rank] = saved()
    assert rank["functions"]["MPI_Sendrecv_replace"]["bytes_sent"] == 50_000 * (1 + 2 + 3 + 4)


@pytest.mark.job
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
    # Open MPI's message goes by way of a daemon, and may be lost. Its status is the error's class.
    if mpi.family == "mpich":
        for job in (plain, traced):
            assert re.findall(r"Fatal error in internal_(\w+)", job.stderr) == [function]
    [rank] = saved()
    assert rank["current_call"]["function"] == f"MPI_{function}"


@pytest.fixture
def corners(launch, saved):
    def corners(mpi, *words, **options):
        launch(
            mpi, build(mpi, PROGRAMS / "corners.c"), *words, prefix=run_words(), **options
        ).wait()
        return saved()

    return corners


def sent(rank):
    return {name: each["bytes_sent"] for name, each in rank["functions"].items() if each["payload"]}


def row(rank):
    return {peer["rank"]: peer["sent_bytes"] for peer in rank["peers"]}


@pytest.mark.parametrize("mpi", [OPENMPI4, MPICH5_ABI], ids=str)
def test_absent_neighbours_and_a_call_from_within_finalize(mpi, corners):
    for number, rank in enumerate(corners(mpi, "graphs", "finalizing")):
        assert sent(rank) == {
            "MPI_Neighbor_alltoall": 4 * (3 + 11),
            "MPI_Neighbor_alltoallv": 4 * (5 if number else 7),
            "MPI_Sendrecv": 8,
        }
        assert row(rank) == {number: 8}


def test_threads_as_ranks_a_session_beside_the_world_and_partitions(corners):
    for number, rank in enumerate(corners(MPICH5, "threads", "session", "partitions")):
        assert sent(rank) == {"MPI_Send": 2 * 28, "MPI_Sendrecv_replace": 12, "MPI_Startall": 60}
        assert (row(rank), rank["unplaced_messages"]) == ({1 - number: 72}, 2)


def test_a_second_session_has_handles_of_its_own_and_neither_has_a_world(corners):
    found = [(sent(r), row(r), r["unplaced_messages"]) for r in corners(MPICH5, "only_sessions")]
    assert found == [({"MPI_Sendrecv_replace": 4 * (3 + 7)}, {}, 2)] * 2


def test_messages_to_a_spawned_job_are_unplaced(launch, mpitrace):
    # Ranks of different worlds cannot share memory.
    env = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"}
    program = build(OPENMPI4, PROGRAMS / "corners.c")
    launch(OPENMPI4, program, "spawn", prefix=run_words(), env=env).wait()
    jobs = mpitrace("report", "out", "--format", "json").json()["jobs"]
    found = [(sent(r), row(r), r["unplaced_messages"]) for job in jobs for r in job["ranks"]]
    assert found == [({"MPI_Sendrecv": 4 * (17 + 19)}, {}, 2)] * 4


def test_a_start_that_is_not_remembered_is_unplaced(corners):
    [rank] = corners(OPENMPI4, "hoarding", ranks=1)
    [peer] = rank["peers"]
    assert rank["functions"]["MPI_Start"]["payload"]["unsized_calls"] == rank["unplaced_messages"]
    assert 30_000 < peer["messages"] == 70_001 - rank["unplaced_messages"] < 70_001


def test_a_shims_handles_go_to_the_shim(launch, saved):
    shim = build(OPENMPI4, PROGRAMS / "shim.c", flags=["-shared", "-fPIC"])
    program = build(OPENMPI4, PROGRAMS / "shim_user.c", flags=["-Wl,--no-as-needed", shim])
    launch(OPENMPI4, program, ranks=1, prefix=run_words()).wait()
    [rank] = saved()
    assert rank["functions"]["MPI_Bsend"]["bytes_sent"] == 24
    assert counts(rank) == {"MPI_Irecv": 1, "MPI_Bsend": 1, "MPI_Wait": 1}


def test_a_tool_may_have_a_smaller_world_than_the_librarys(launch, saved):
    source = PROGRAMS / "own_world.c"
    layer = build(OPENMPI4, source, flags=["-DLAYER", "-shared", "-fPIC"], name="liblayer.so")
    program = build(OPENMPI4, source, flags=["-Wl,--no-as-needed", layer])
    launch(OPENMPI4, program, prefix=run_words()).wait()
    assert [sent(rank) for rank in saved()] == [{"MPI_Alltoallw": None}] * 2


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
