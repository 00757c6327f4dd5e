"""The tree of stacks, on made-up and on released profiles."""

import json
from dataclasses import replace

import click
import pytest

from mpitrace.analysis.stack_tree import stack_tree
from mpitrace.output.file import save
from mpitrace.output.stack_tree import facts, notes, rows, stacks_text
from mpitrace.profile.inspection import Inspection, Snapshot
from mpitrace.profile.model import Call, Thread
from mpitrace.profile.notes import Note
from mpitrace.profile.values import Location, Stack
from support.call_paths import frame, stack
from support.paths import ROOT
from support.profiles import awkward_profile, job, profile, rank


def thread(callers, function=None, inside=(), **fields):
    """In `function`, each rank is somewhere else in the library's progress engine."""
    frames = stack(callers).frames
    library = [Location("libmpi.so.40", 9, f"P{function}", owner="mpi")] if function else []
    call = Call(function, frames[0]) if function else None
    return Thread(1, **{"call": call, "stack": Stack([*inside, *library, *frames]), **fields})


def waiting(number, callers="main:6 solve:9"):
    inside = [Location("libopen-pal.so.40", number, f"progress_{number}", owner="mpi")]
    return rank(number, threads=(thread(callers, "MPI_Allreduce", inside),))


def outline(*ranks):
    return [(row.ranks, row.guide + row.frame) for row in rows(stack_tree(job(*ranks)))]


def test_the_odd_rank_comes_first_and_the_librarys_insides_split_nothing():
    ranks = [waiting(number) for number in range(64)]
    ranks[17] = rank(17, threads=(thread("main:6 solve:8 load_step:88"),))
    assert outline(*ranks) == [
        ("0-63", "main (solver.c:6)"),
        ("17", "├─ solve (solver.c:8)"),
        ("17", "│  load_step (solver.c:88)"),
        ("0-16,18-63", "└─ solve (solver.c:9)"),
        ("0-16,18-63", "   MPI_Allreduce"),
    ]
    assert facts(stack_tree(job(*ranks))) == [
        ("Apart", "rank 17 on n01, pid 1017: load_step (solver.c:88)")
    ]


@pytest.mark.parametrize("sizes", [(1, 1), (4, 4), (1, 1, 1, 1), (8,)])
def test_no_rank_is_apart_without_a_crowd(sizes):
    lines = [line for line, size in enumerate(sizes, 1) for _ in range(size)]
    ranks = [waiting(number, f"main:{line}") for number, line in enumerate(lines)]
    assert not facts(stack_tree(job(*ranks)))


def test_ranks_that_compute_in_one_function_are_one_branch():
    ranks = [rank(n, threads=(thread(f"main:6 relax:{20 + n}"),)) for n in range(3)]
    assert outline(*ranks) == [("0-2", "main (solver.c:6)"), ("0-2", "relax (solver.c)")]


@pytest.mark.parametrize(("state", "is_apart"), [("running", False), ("sleeping", True)])
def test_a_rank_in_the_runtime_is_apart_only_if_it_waits_there(state, is_apart):
    ranks = [rank(n, threads=(thread("main:6 relax:20"),)) for n in range(5)]
    inside = [Location("libc.so.6", 8, "write", owner="runtime")]
    seen = Snapshot(0.0, state, location=frame("relax:21"), file="FIFO log" if is_apart else None)
    ranks[3] = rank(
        3, threads=(thread("main:6 relax:21", inside=inside),), inspection=Inspection((seen,))
    )
    apart = ("Apart", "rank 3 on n01, pid 1003: relax (solver.c:21) > write, on FIFO log")
    assert facts(stack_tree(job(*ranks))) == [apart] * is_apart


def test_the_stack_outranks_a_newer_call_and_shows_a_callback():
    newer = Call("MPI_Bcast", frame("main:7"))
    stale = rank(0, threads=(thread("main:6", "MPI_Reduce", call=newer),))
    inside = rank(1, threads=(thread("main:6", "MPI_Reduce", [frame("add_up:30")]),))
    left = rank(2, threads=(thread("main:6 relax:20", call=newer),))
    assert outline(stale, inside, left)[1:] == [
        ("2", "├─ relax (solver.c:20)"),
        ("0-1", "└─ MPI_Reduce"),
        ("1", "   └─ add_up (solver.c:30)"),
    ]


def test_a_rank_is_on_the_branch_of_each_of_its_own_threads():
    helper = thread("progress_thread", is_programs_own=False)
    workers = [thread("worker:3", "MPI_Recv")] * 2
    busy = rank(0, threads=(thread("main:6 solve:9", "MPI_Allreduce"), *workers, helper))
    tree = stack_tree(job(busy, waiting(1)))
    assert [(row.ranks, row.size) for row in rows(tree)] == [("0", 1)] * 2 + [("0-1", 2)] * 3
    assert "several threads" in notes(tree)[0] and "Left out: 1 thread of" in notes(tree)[1]


def test_every_rank_is_accounted_for(workdir, mpitrace):
    def refused(number):
        cause = f"cannot read the stack of process {1000 + number}: permission denied."
        return rank(number, notes=(Note("no_stack", cause=cause),))

    killed = rank(5, current_call=Call("MPI_Recv", frame("halo:7")), state="died")
    finished = rank(3, threads=waiting(3).threads, state="finalized")
    doubtful = replace(waiting(0), notes=(Note("stack_from_memory"),))
    ranks = [doubtful, refused(1), refused(2), finished, rank(4), killed]
    save(profile(*ranks, size=9), workdir / "job.json")
    text = mpitrace("stacks", "job.json").stdout
    for line in (
        "Died      rank 5, shown as last seen",
        "Unseen    3 ranks: 6-8",
        "No stack  ranks 1-2: cannot read the stack of the process: permission denied",
        "No stack  rank 3: finished with MPI_Finalize",
        "No stack  rank 4: no stack was saved",
        "Of rank 5, only the site of the call is known.",
        "On rank 0: The kernel gave no registers",
        "halo (solver.c:7)",
    ):
        assert line in text
    [seen] = mpitrace("stacks", "job.json", "--format", "json").json()["jobs"]
    assert [each["ranks"] for each in seen["tree"]] == [[0], [5]] and seen["unseen"] == "6-8"
    reasons = {each["rank"]: each["reason"] for each in seen["without_stack"]}
    assert reasons == {1: "unreadable", 2: "unreadable", 3: "finalized", 4: "not_taken"}


def test_the_text_is_bounded_for_any_job_and_any_depth():
    ranks = [waiting(n, f"main:{1 + n % 500}") for n in range(5000)]
    mutual = " ".join(["even odd"] * 100)
    ranks += [rank(5000, threads=(thread(f"main:999 {mutual}{' down' * 40} bottom"),))]
    shown = rows(stack_tree(job(*ranks)))
    assert len(shown) < 80 and shown[0].is_odd
    assert "down (solver.c:1), 40 times" in [row.frame for row in shown]
    assert (shown[-1].size, shown[-1].frame[:22]) == (4770, "other: 477 more places")


def test_a_users_text_stays_text():
    [awkward] = awkward_profile().jobs
    tree = stack_tree(replace(awkward, ranks=(*awkward.ranks, *map(waiting, range(2, 9)))))
    lines = [click.unstyle(line) for line in stacks_text([tree], 400)]
    assert all(line.isprintable() for line in lines)
    assert any(line.startswith("Apart") and "<script>" in line for line in lines)


def test_a_released_profile_has_one_stack_for_each_rank(mpitrace):
    saved = ROOT / "tests/profile/released/hang.json"
    ranks = json.loads(saved.read_text())["jobs"][0]["ranks"]
    [seen] = mpitrace("stacks", saved, "--format", "json").json()["jobs"]
    assert sorted(n for each in seen["tree"] for n in each["ranks"]) == [r["rank"] for r in ranks]
    calls = {each["inspection"]["snapshots"][-1]["function"] for each in ranks} - {None}
    assert calls and all(f'"{name}"' in json.dumps(seen["tree"]) for name in calls)


@pytest.mark.parametrize("arguments", [(), ("--all", "job.json")])
def test_it_takes_one_thing_to_look_at(mpitrace, arguments):
    assert "Give one thing" in mpitrace("stacks", *arguments, status=2).stderr
