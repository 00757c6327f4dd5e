"""Verdicts on made-up surroundings: what is a cause, what only a symptom, and what neither."""

from dataclasses import fields, replace

import click
import pytest

from mpitrace.analysis.diagnose import diagnose
from mpitrace.output.verdict import verdict_text
from mpitrace.profile.ending import Ending
from mpitrace.profile.invocation import Invocation
from mpitrace.profile.model import CallPath
from mpitrace.profile.surroundings import (
    CpuQuota,
    MemoryLimit,
    Neighbour,
    OpenFile,
    Surroundings,
    Usage,
)
from mpitrace.profile.values import Location, Stack
from support.profiles import AWKWARD_TEXT, profile, rank

MIB = 1 << 20
SOLVE = Location("solver", 0x100, "solve", "solver.c", 41)
LIMIT = MemoryLimit(1000 * MIB, "/job_7", 2, hits=0)
FINISHED = {"state": "finalized", "ending": Ending("finalized", exit_status=0)}
_TOTALS = {field.name for field in fields(Usage)}
_SURROUNDINGS = {field.name for field in fields(Surroundings)}


def busy(number, useful=1.0, **facts):
    """A rank, watched for 10 s on a CPU of its own. `facts` are its fields, or those further in."""
    usage = {"user_seconds": 10.0, "run_queue_seconds": 0.0} | _take(facts, _TOTALS)
    seen = {"cpus": str(number), "working_threads": 1, "runnable_threads": 1.0}
    seen |= {"main_thread_kernel_seconds": usage.get("kernel_seconds")} | _take(
        facts, _SURROUNDINGS
    )
    surroundings = Surroundings(Usage(10.0, 10.0, **usage), **seen)
    return rank(number, mpi_seconds=10 * (1 - useful), surroundings=surroundings, **facts)


def _take(facts, names):
    return {name: facts.pop(name) for name in names & facts.keys()}


def called(function, module="libc.so.6", seconds=6.0):
    return (CallPath(None, Stack([Location(module, 1, function), SOLVE]), seconds),)


def kinds(*ranks):
    [result] = diagnose(profile(*ranks)).jobs
    return [(each.kind, each.culprit_numbers) for each in result.findings]


def text(*ranks):
    return "\n".join(verdict_text(diagnose(profile(*ranks)), 1000))


def threaded(number, **facts):
    return busy(
        number, **{"working_threads": 4, "runnable_threads": 3.5, "run_queue_seconds": 7.0} | facts
    )


@pytest.mark.parametrize(
    ("module", "variables", "remedy"),
    [
        ("libgomp.so.1", {}, "`export OMP_NUM_THREADS=1`"),
        ("libiomp5.so", {}, "`export OMP_NUM_THREADS=1`"),
        ("libscipy_openblas64_-ff651d7f.so", {}, "`export OPENBLAS_NUM_THREADS=1`"),
        ("libmkl_avx2.so.2", {}, "`export MKL_NUM_THREADS=1`"),
        ("libopenblas.so.0", {"OPENBLAS_NUM_THREADS": "1"}, "make the program start 1 thread"),
        ("libm.so.6", {}, "make the program start 1 thread"),
    ],
)
def test_the_variable_is_that_of_the_threads_owner(module, variables, remedy):
    assert remedy in text(
        threaded(0, paths=called("f", module), invocation=Invocation((), variables))
    )


@pytest.mark.parametrize(
    ("launcher", "option"),
    [("open_mpi", "slot:PE=4"), ("hydra", "-bind-to core:4"), ("srun", "--cpus-per-task=4")],
)
def test_free_cpus_call_for_the_launchers_binding(launcher, option):
    facts = {"cpuset": "0-15", "free_cpus": 13.5, "invocation": Invocation((), {}, launcher)}
    said = text(threaded(0, **facts), threaded(1, **facts))
    assert option in said
    assert "no rank may use 14 other CPUs" in said


def test_threads_that_take_turns_are_not_too_many():
    assert kinds(threaded(0, runnable_threads=1.1)) == [("core_contention", [0])]


def test_unbound_ranks_count_their_threads_together():
    ranks = [threaded(number, cpus="0-7") for number in range(4)]
    assert kinds(*ranks) == [("oversubscribed_threads", [0, 1, 2, 3])]
    assert "OMP_NUM_THREADS=2`" in text(*ranks)
    assert (
        kinds(*(replace(each, host=f"n{each.rank}") for each in ranks))[0][0] == "core_contention"
    )


def test_too_many_ranks_and_too_many_threads_are_both_given():
    found = kinds(*(threaded(number, cpus="0") for number in range(2)))
    assert {kind for kind, _ in found} == {"shared_cores", "oversubscribed_threads"}


def test_a_neighbour_is_given_beside_too_many_threads_with_both_remedies():
    other = Neighbour(7.0, 77, AWKWARD_TEXT, "nobody", "4813")
    crowded = threaded(0, neighbour_seconds=7.0, neighbours=(other,))
    assert kinds(crowded) == [("core_contention", [0]), ("oversubscribed_threads", [0])]
    said = text(crowded)
    assert all(each in said for each in ("job 4813", "sbatch --exclusive", "OMP_NUM_THREADS=1"))
    assert "\x1b[2J" not in said and "renice" not in said


def beside(*neighbours, queued=5.0, **facts):
    seconds = sum(each.cpu_seconds for each in neighbours)
    return busy(
        0, run_queue_seconds=queued, neighbour_seconds=seconds, neighbours=neighbours, **facts
    )


def test_renice_is_advised_as_it_can_be_used():
    gzip = Neighbour(5.0, 77, "gzip", "ann")
    assert "first on n01: `renice -n 19 -p 77`" in text(beside(gzip, user="ann", host="n01"))
    assert "`sudo renice" in text(beside(gzip, user="bob"))


def test_mpitrace_is_no_neighbour():
    own = Neighbour(2.0, 70, "mpitrace"), Neighbour(1.0, 71, "mpitrace-symbol")
    assert kinds(beside(*own, queued=3.5)) == []
    said = text(beside(*own, Neighbour(2.5, 77, "gzip"), queued=5.5))
    assert "gzip" in said and "mpitrace" not in said and "~2.50 s of core time" in said


def test_open_mpi_is_told_to_pass_a_variable_to_other_nodes():
    def on_two_nodes(make, launcher):
        started = Invocation((), {}, launcher)
        return text(*(make(n, host=f"n{n}", invocation=started) for n in range(2)))

    assert "`mpirun -x OMP_NUM_THREADS=1`" in on_two_nodes(threaded, "open_mpi")
    assert "`mpirun -x MALLOC_MMAP_MAX_=0 -x MALLOC_TRIM" in on_two_nodes(faulting, "open_mpi")
    assert "`export OMP_NUM_THREADS=1`" in on_two_nodes(threaded, "srun")


@pytest.mark.parametrize("width", [40, 80, 100, 120])
def test_a_command_is_never_broken_over_lines(width):
    for slow in faulting(0), throttled(0):
        lines = list(map(click.unstyle, verdict_text(diagnose(profile(slow)), width)))
        assert all(line.count("`") % 2 == 0 for line in lines)
        assert all(len(line) <= width for line in lines[1:] if "`" not in line)
        assert click.unstyle(text(slow)).split() == " ".join(lines).split()


def test_useful_time_is_said_to_hold_the_delays():
    assert "with the delays outside MPI counted in" in text(faulting(0))
    assert "counted in" not in text(busy(0), busy(1, 0.3))


def test_a_neighbour_that_may_not_be_named():
    said = text(busy(0, run_queue_seconds=5.0, neighbours=(Neighbour(2.0), Neighbour(3.0))))
    assert "another user's processes: ~5.00 s" in said


def throttled(number, periods=100, seconds=15.0, queued=7.5, **facts):
    quota = CpuQuota("/a b", 2, 0.5, 0.1, periods)
    return busy(number, quota=quota, throttled_seconds=seconds, run_queue_seconds=queued, **facts)


def test_a_quota_explains_the_delay_and_the_waiting():
    ranks = throttled(0, useful=0.6), throttled(1, useful=0.6)
    assert kinds(*ranks) == [("cpu_quota", [0, 1])]
    assert "`echo max > '/sys/fs/cgroup/a b/cpu.max'`" in text(*ranks)


def test_a_quota_that_hardly_throttles_is_not_the_cause():
    assert kinds(throttled(0, 2, 0.1), throttled(1, 2, 0.1)) == [("core_contention", [0, 1])]
    assert kinds(throttled(0, queued=0.1), throttled(1, queued=0.1)) == []


def test_more_work_is_still_found_on_crowded_cpus():
    ranks = [busy(n, 1.0 if n == 2 else 0.1, cpus="0-1", run_queue_seconds=3.0) for n in range(3)]
    assert dict(kinds(*ranks)) == {"load_imbalance": [2], "shared_cores": [0, 1, 2]}


def faulting(number, useful=1.0, **facts):
    usual = {"user_seconds": 3.0, "kernel_seconds": 7.0, "minor_faults": 5_000_000}
    return busy(number, useful, **usual | facts)


def test_one_ranks_page_faults_explain_the_imbalance():
    ranks = busy(0, 0.3), faulting(1), busy(2, 0.3)
    assert kinds(*ranks) == [("kernel_time", [1])]
    assert diagnose(profile(*ranks)).jobs[0].findings[0].wasted_core_seconds == pytest.approx(21)


@pytest.mark.parametrize(
    "facts", [{}, {"minor_faults": 0, "paths": called("getrusage", seconds=4)}]
)
def test_a_rank_with_the_same_waste_is_named_though_it_also_waits(facts):
    slow = faulting(0, user_seconds=5.5, kernel_seconds=4.5, **facts)
    fast = faulting(1, 0.7, user_seconds=6.0, kernel_seconds=4.0, **facts)
    assert kinds(slow, fast) == [("kernel_time", [0, 1])]
    assert kinds(slow, busy(1, 0.7, user_seconds=6.0, kernel_seconds=4.0)) == [("kernel_time", [0])]


def test_yielding_in_mpi_is_not_the_kernels_fault():
    assert kinds(busy(0), busy(1, 0.3, user_seconds=3.5, kernel_seconds=6.5)) == [
        ("load_imbalance", [0])
    ]


def test_yielding_outside_mpi_is_not_either():
    assert kinds(faulting(0, minor_faults=0)) == [("kernel_time", [0])]
    assert kinds(faulting(0, minor_faults=0, paths=called("__sched_yield"))) == []
    assert kinds(faulting(0, minor_faults=0, working_threads=2, cpus="0-1")) == []
    assert kinds(faulting(0, minor_faults=0, main_thread_kernel_seconds=0.1)) == []


def test_memory_that_is_touched_for_the_first_time_is_no_waste():
    start = (Usage(0.0, 0.0, resident_bytes=0),)
    assert kinds(faulting(0, history=start, resident_bytes=5_000_000 * 4096)) == []


def test_nor_is_it_in_huge_pages_which_are_few():
    start = (Usage(0.0, 0.0, resident_bytes=0),)
    assert kinds(faulting(0, history=start, minor_faults=3000, resident_bytes=6000 * MIB)) == []


@pytest.mark.parametrize(
    ("early_faults", "early_mib", "is_found"),
    [(100_000, 2000, True), (100_000, 1000, False), (190_000, 2000, False)],
    ids=["temporary-arrays", "still-growing", "start-up"],
)
def test_faults_that_go_on_in_a_large_rank(early_faults, early_mib, is_found):
    half = Usage(5.0, 5.0, minor_faults=early_faults, resident_bytes=early_mib * MIB)
    course = Usage(0.0, 0.0, minor_faults=0, resident_bytes=0), half
    large = faulting(0, history=course, minor_faults=200_000, resident_bytes=2000 * MIB)
    assert kinds(large) == [("kernel_time", [0])] * is_found


def test_writing_large_pieces_on_all_ranks_is_no_waste():
    def writers(calls):
        facts = {"written_bytes": 7000 * MIB, "io_calls": calls, "paths": called("write")}
        return (faulting(number, minor_faults=0, **facts) for number in range(2))

    assert kinds(*writers(7000)) == []
    assert kinds(*writers(7_000_000)) == [("kernel_time", [0, 1])]


def test_a_job_that_is_over_has_no_pid_to_attach_to():
    assert "strace -c -p" in text(faulting(0, minor_faults=0))
    assert "`strace -c` before" in text(faulting(0, minor_faults=0, **FINISHED))


def test_system_calls_are_named_with_their_line():
    said = text(faulting(0, minor_faults=0, io_calls=9_000_000, paths=called("__GI___libc_read")))
    assert "to read() in solve (solver.c:41)" in said
    assert "~900,000 reads and writes a second" in said


def writing(number, useful=0.9, function="__fprintf_chk", module="libc.so.6", **facts):
    return busy(number, useful, written_bytes=600 * MIB, paths=called(function, module), **facts)


@pytest.mark.parametrize(
    ("function", "module"),
    [
        ("__fprintf_chk", "libc.so.6"),
        ("pwrite64", "libc.so.6"),
        ("_gfortran_st_write_done", "libgfortran.so.5"),
        ("std::ostream::_M_insert<double>", "libstdc++.so.6"),
        ("H5Dwrite", "libhdf5.so.103"),
    ],
)
def test_one_writer_in_any_language(function, module):
    files = OpenFile("/home/job.log", True, 900), OpenFile("/scratch/field.h5", True, 0)
    ranks = writing(0, 0.9, function, module, files=files), busy(1, 0.3), busy(2, 0.3)
    assert kinds(*ranks) == [("serial_io", [0])]
    said = text(*ranks)
    assert "rank 0 writes field.h5 in solve (solver.c:41)" in said
    assert "600 MiB at ~100 MiB/s" in said


def test_fortrans_nameless_routines_are_io():
    runtime = [Location("libc.so.6", 1, "snprintf"), *[Location("libgfortran.so.5", 2)] * 2]
    paths = (CallPath(None, Stack([*runtime, SOLVE]), 8.0),)
    # The other rank has nothing to do, but only the I/O makes that matter.
    assert kinds(busy(0, written_bytes=MIB, paths=paths), busy(1, 0.0)) == [("serial_io", [0])]


def test_more_work_beside_the_io_is_given_too():
    writer = busy(0, written_bytes=MIB, paths=called("fwrite", seconds=3.0))
    assert kinds(writer, busy(1, 0.1)) == [("load_imbalance", [0]), ("serial_io", [0])]


def test_output_that_the_program_formats_itself_is_pointed_out():
    def formatting(number, useful):
        return writing(number, useful, "sprintf", files=(OpenFile("/scratch/a.csv", True, MIB),))

    said = text(formatting(0, 0.9), busy(1, 0.3))
    assert "rank 0 alone wrote 600 MiB, and was seen writing /scratch/a.csv" in said
    assert "a.csv" not in text(formatting(0, 0.9), formatting(1, 0.3))


def test_what_is_not_serial_io():
    assert kinds(writing(0), writing(1)) == []
    assert kinds(writing(0), busy(1, 0.9)) == []
    assert kinds(writing(0, function="snprintf"), busy(1, 0.3)) == [("load_imbalance", [0])]
    waits_for_input = busy(0, 0.9, read_bytes=90, io_calls=9, paths=called("read"))
    assert kinds(waits_for_input, busy(1, 0.3)) == [("load_imbalance", [0])]


def syncing(number, function="fsync", **facts):
    files = (OpenFile(f"/scratch/part{number}.dat", True, 600 * MIB),)
    return writing(number, 1.0, function, files=files, **{"user_seconds": 3.0} | facts)


def test_ranks_that_all_wait_for_storage_are_not_healthy():
    ranks = syncing(0), syncing(1)
    assert kinds(*ranks) == [("io_wait", [0, 1])]
    said = text(*ranks)
    assert "ranks 0-1 wait to write in solve (solver.c:41)" in said
    assert "~60% of the time, writing ~60.0 MiB/s each" in said
    assert "/scratch/part0.dat, on rank 0" in said


def test_what_is_no_wait_for_storage():
    assert kinds(syncing(0, "nanosleep"), syncing(1, "nanosleep")) == []
    assert kinds(syncing(0, user_seconds=8.0), syncing(1, user_seconds=8.0)) == []
    assert kinds(syncing(0, user_seconds=None), syncing(1, user_seconds=None)) == []
    on_pipes = (writing(number, 1.0, "write", user_seconds=3.0) for number in (0, 1))
    assert kinds(*on_pipes) == []
    assert kinds(syncing(0), busy(1, 0.3)) == [("serial_io", [0])]


def holding(number, sizes, limit=LIMIT, resident=None, **facts):
    """`sizes` are MiB under the limit, at each second."""
    course = [
        Usage(at, at, resident_bytes=own * MIB, charged_bytes=size * MIB)
        for at, (size, own) in enumerate(zip(sizes, resident or sizes, strict=True))
    ]
    levels = {name: getattr(course[-1], name) for name in ("resident_bytes", "charged_bytes")}
    return busy(number, history=tuple(course[:-1]), memory_limit=limit, **levels, **facts)


LEAK = range(200, 701, 50)


def test_a_leak_names_the_rank_that_grows_and_the_time_that_is_left():
    ranks = holding(0, LEAK, resident=[50] * 11, useful=0.2), holding(1, LEAK)
    assert kinds(*ranks) == [("memory_pressure", [1]), ("load_imbalance", [1])]
    assert "will reach the memory limit of 1,000 MiB in about 6 s" in text(*ranks)


@pytest.mark.parametrize(
    "calm",
    [
        holding(0, [0, 200, 400, 600, 700, *[700] * 6]),
        holding(0, [100] * 9 + [700] * 2),
        holding(0, [*range(200, 601, 50), 600, 600], **FINISHED),
        holding(0, range(20, 121, 10), **FINISHED),
        holding(0, range(200, 211)),
        holding(0, LEAK, resident=[50] * 11),
        holding(0, [950] * 11, resident=[50] * 11),
        holding(0, LEAK, MemoryLimit(4000 * MIB)),
        holding(0, [300] * 11, replace(LIMIT, hits=9999), user_seconds=5.0),
    ],
    ids=[
        "start-up",
        "one-step",
        "level-at-the-end",
        "finished-with-room",
        "far-off",
        "another-process",
        "full-of-others",
        "empty-node",
        "file-cache",
    ],
)
def test_memory_that_is_no_threat(calm):
    assert kinds(calm) == []


def test_a_leak_is_found_though_the_memory_is_freed_at_the_end():
    assert "would have reached" in text(holding(0, [*LEAK[:-1], 50], **FINISHED))


def test_a_cgroup_that_is_nearly_full():
    assert "close to the memory limit" in text(holding(0, [950] * 11))


@pytest.mark.parametrize(
    ("facts", "clue"),
    [
        ({"swap_bytes": 500 * MIB, "major_faults": 9000}, "is swapping"),
        ({"limit": replace(LIMIT, stall_seconds=6.0)}, "stalled for 6.00 s"),
    ],
)
def test_waiting_for_memory_explains_the_imbalance_and_the_kernel_time(facts, clue):
    stalled = holding(0, [800] * 11, user_seconds=3.0, kernel_seconds=3.0, **facts)
    assert kinds(stalled, busy(1, 0.35)) == [("memory_pressure", [0])]
    assert clue in text(stalled, busy(1, 0.35))


def test_unknown_surroundings_accuse_nobody():
    assert kinds(rank(0, mpi_seconds=1.0, surroundings=Surroundings(Usage(1.0, 10.0)))) == []


def test_a_job_that_is_over_is_not_told_to_renice_its_neighbour():
    crowded = threaded(0, neighbour_seconds=7.0, neighbours=(Neighbour(7.0, 77, "x", "nobody"),))
    said = text(replace(crowded, ending=Ending("finalized")))
    assert "next time, keep other work off" in said and "renice" not in said
