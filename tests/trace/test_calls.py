"""What a trace says of each call, the same from launch and on a running job."""

import itertools
import os
import shutil
import signal
import subprocess
import time
from collections import Counter
from pathlib import Path

import pytest

from support.mpis import MPICH4, OPENMPI4
from support.processes import wait_until
from support.programs import barriers, build

from .common import CONFORMANCE, Timeline, by_pid, lines, scenes, site_of

TIMELINE = ["--output", "t.json"]


def wait_for_result(run, result):
    def found():
        return [line for line in lines(run.text) if line[4:6] == (result, "MPI_Recv")]

    return wait_until(found, f"a receive that is {result}")


def test_a_timeline_has_every_call_with_its_time_result_and_site(traced, workdir):
    run = traced(MPICH4, scenes(MPICH4), "mixed", flags=TIMELINE)
    before = time.time()
    run.job.advance_to("done")
    after = time.time()
    run.finish()

    timeline = Timeline(workdir / "t.json")
    assert timeline.counts(0) == {"MPI_Barrier": 31, "MPI_Send": 3, "MPI_Recv": 1}
    assert timeline.counts(1) == {"MPI_Barrier": 37, "MPI_Send": 4}
    host = os.uname().nodename
    assert timeline.track_names() == [f"rank {n} (scenes on {host})" for n in (0, 1)]
    for rank, (pid, code) in enumerate(
        zip(run.job.rank_pids, by_pid(run.job, "code"), strict=True)
    ):
        calls = timeline.calls(rank)
        assert {(call["ph"], call["tid"]) for call in calls} == {("X", pid)}
        assert code and timeline.calls(rank, "MPI_Send")[2]["args"]["result"] == code
        assert calls[0]["args"] == {"site": site_of("own barrier", "mixed"), "result": 0}
        for first, second in itertools.pairwise(calls):
            assert first["ts"] + first["dur"] <= second["ts"] + 0.001
        origin = timeline.about["origin_unix_seconds"]
        assert before < origin + calls[0]["ts"] / 1e6 < origin + calls[-1]["ts"] / 1e6 < after

    [receive], send = timeline.calls(0, "MPI_Recv"), timeline.calls(1, "MPI_Send")[-1]
    assert send["ts"] < receive["ts"] + receive["dur"]
    assert receive["dur"] / 1e6 <= by_pid(run.job, "seconds")[0]
    assert "6 returned an error, 0 unfinished, 0 lost." in run.tracer.stderr
    assert run.tracer.stdout == ""
    assert [path.name for path in workdir.iterdir()] == ["t.json"]


def test_lines_show_only_the_chosen_functions(traced):
    flags = ["--functions", "MPI_Send,MPI_Wtime"]
    run = traced(OPENMPI4, scenes(OPENMPI4), "mixed", flags=flags)
    run.job.advance_to("done")
    found = lines(run.finish().text)

    code = str(int(by_pid(run.job, "code")[0]))
    first, second = map(str, run.job.rank_pids)
    assert Counter((line.rank, line.thread, line.function, line.result) for line in found) == {
        ("0", first, "MPI_Send", code): 3,
        ("1", second, "MPI_Send", code): 3,
        ("1", second, "MPI_Send", "0"): 1,
        # What it returns is no error code.
        ("0", first, "MPI_Wtime", "-"): 1,
        ("1", second, "MPI_Wtime", "-"): 1,
    }
    assert found[-1].result == "0"
    assert "Traced 9 calls of 2 ranks on 1 node: 6 returned an error" in run.tracer.stderr


def test_threads_keep_their_own_calls(traced, workdir):
    run = traced(OPENMPI4, scenes(OPENMPI4), "threads", flags=TIMELINE, ranks=1)
    run.job.advance_to("done")
    run.finish()
    expected = {by_pid(run.job, f"thread-{n}")[0]: n for n in (1009, 2003, 3001, 4001)}
    assert Counter(call["tid"] for call in Timeline(workdir / "t.json").calls(0)) == expected


def test_a_long_call_is_shown_while_it_waits_and_counted_once(traced):
    run = traced(OPENMPI4, scenes(OPENMPI4), "late")
    run.job.advance_to("late", count=1)
    [waiting] = wait_for_result(run, "waiting")
    assert (waiting.rank, waiting.site) == ("0", site_of("late", "late"))
    run.job.advance_to("done")
    run.finish()

    early, whole = (line for line in lines(run.text) if line.function == "MPI_Recv")
    assert (whole.entered, whole.result) == (early.entered, "0")
    assert float(whole.microseconds) > float(early.microseconds) >= 1e6
    assert "0 unfinished" in run.tracer.stderr


def test_a_killed_rank_ends_with_its_call_in_flight(traced):
    run = traced(OPENMPI4, scenes(OPENMPI4), "late")
    run.job.advance_to("late", count=1)
    [waiting] = wait_for_result(run, "waiting")
    os.kill(run.job.rank_pids[0], signal.SIGKILL)
    run.job.wait(None)
    run.tracer.wait(None)

    last = [line for line in lines(run.text) if line.rank == "0"][-1]
    assert (last.entered, last.result, last.site) == (waiting.entered, "unfinished", waiting.site)
    assert "1 unfinished, 0 lost" in run.tracer.stderr
    assert "Warning" not in run.tracer.stderr


def test_the_librarys_own_calls_are_left_out(traced, workdir):
    run = traced(MPICH4, build(MPICH4, CONFORMANCE / "collective_io.c"), flags=TIMELINE).finish()
    expected = {"MPI_File_open": 1, "MPI_File_write_all": 13, "MPI_File_close": 1}
    assert Timeline(workdir / "t.json").counts(1) == {**expected, "MPI_Allreduce": 3}
    assert "0 lost" in run.tracer.stderr


def test_a_callbacks_calls_lie_inside_the_outer_call(traced, workdir):
    traced(OPENMPI4, build(OPENMPI4, CONFORMANCE / "callback.c"), flags=TIMELINE, ranks=1).finish()
    timeline = Timeline(workdir / "t.json")
    outer, inner = timeline.calls(0, "MPI_Comm_dup"), timeline.calls(0, "MPI_Barrier")
    assert len(outer) == 5
    for dup, barrier in zip(outer, inner, strict=True):
        # The callback sleeps for 20 ms first.
        assert dup["ts"] + 20_000 < barrier["ts"] < dup["ts"] + dup["dur"]


def test_calls_that_longjmp_leaves_have_no_duration(traced):
    run = traced(OPENMPI4, build(OPENMPI4, CONFORMANCE / "jumping.c"), ranks=1)
    run.job.advance_to("done")
    found = lines(run.finish().text)
    sends = [line[3:5] for line in found if line.function == "MPI_Send"]
    assert sends == [("?", "abandoned")] * 7
    assert [line.result for line in found if line.function == "MPI_Barrier"] == ["0"] * 100


def test_a_job_that_throws_through_mpi_survives(source, traced, workdir):
    run = traced(OPENMPI4, build(OPENMPI4, CONFORMANCE / "throwing.cc"), flags=TIMELINE, ranks=1)
    run.finish()
    timeline = Timeline(workdir / "t.json")
    assert timeline.counts(0) == {"MPI_Send": 13, "MPI_Barrier": 31}
    kinds = {(call["ph"], call["args"].get("outcome")) for call in timeline.calls(0, "MPI_Send")}
    if source == "launch":
        assert kinds == {("X", "unwound")}
    else:
        assert kinds == {("i", "abandoned")}
        assert ": 0 returned an error" in run.tracer.stderr
    assert {call["ph"] for call in timeline.calls(0, "MPI_Barrier")} == {"X"}


@pytest.mark.parametrize(
    ("source", "flags"), [("attach", []), ("launch", TIMELINE)], ids=["text", "json"]
)
def test_a_programs_name_stays_text(flags, traced, workdir):
    name = os.fsdecode(b'a"%s\\\n\x1b[2J\xff')
    program = Path(shutil.copy(barriers(OPENMPI4), workdir / name))
    # Without symbols, its name is in every site too.
    subprocess.run(["strip", program], check=True)
    run = traced(OPENMPI4, program, 7, flags=flags, ranks=1)
    run.job.advance_to("done")
    run.finish()
    if flags:
        timeline = Timeline(workdir / "t.json")
        sites = [call["args"]["site"] for call in timeline.calls(0)]
        assert timeline.track_names()[0].startswith('rank 0 (a"%s\\\\n\\x1b[2J')
    else:
        sites = [line.site for line in lines(run.text) if line.function == "MPI_Barrier"]
    assert len(sites) == 7
    assert all(site.startswith('a"%s\\') and "\\x1b[2J" in site for site in sites)
    assert "\x1b" not in run.tracer.stdout + run.tracer.stderr
