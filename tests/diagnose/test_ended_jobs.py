"""Verdicts on made-up jobs that were ended while they stood still, or that lost a node."""

import json
from dataclasses import replace

import pytest

from mpitrace.analysis.diagnose import diagnose
from mpitrace.capture.recorder.evidence import with_evidence
from mpitrace.output.file import save
from mpitrace.output.overview import warnings
from mpitrace.output.verdict import verdict_json
from mpitrace.profile.inspection import Inspection, Snapshot
from mpitrace.profile.model import Call, FunctionStats, Thread
from mpitrace.profile.notes import Note
from mpitrace.profile.values import Location, Stack
from support.profiles import changed, profile, rank

START = 1_800_000_000.0
SUM, SOLVE = Location("app", 16, "main", "app.c", 9), Location("app", 32, "solve", "app.c", 4)
SAVED, CEASED, TIMED_OUT = Note("still_running"), Note("saves_ceased"), Note("timed_out")


def stalled(number, seconds, waits, worked=100.0, calls=101, start=START, **fields):
    """A rank that took steps for `worked` seconds, and has since made no call."""
    call = Call("MPI_Allreduce", SUM, seconds) if waits else None
    return rank(
        number,
        **{
            "backend": "native",
            "observed_seconds": worked + seconds,
            "functions": {"MPI_Allreduce": FunctionStats(calls + waits, 1.0, max_seconds=0.5)},
            "started_at": start,
            "last_progress_at": start + worked,
            "ended_at": start + worked + seconds,
            "stalled_seconds": seconds,
            "current_call": call,
            "last_call": Call("MPI_Allreduce", SUM),
            "threads": (
                Thread(1000 + number, True, call, Stack([SUM] if waits else [SOLVE, SUM])),
            ),
            **fields,
        },
    )


def verdict(*ranks):
    return json.loads(verdict_json(diagnose(profile(*ranks))))


@pytest.mark.parametrize(
    ("seconds", "fields", "expected"),
    [
        (40, {"notes": (SAVED,)}, "inconclusive"),
        (40, {"notes": (SAVED, CEASED)}, "hung"),
        (40, {"state": "died"}, "hung"),
        (3, {"state": "died", "notes": (TIMED_OUT,)}, "hung"),
    ],
)
def test_a_long_phase_is_a_hang_once_the_job_was_ended_in_it(seconds, fields, expected):
    result = verdict(stalled(0, seconds, True, **fields), stalled(1, seconds, False, **fields))
    [finding] = result["findings"]
    assert (result["verdict"], finding["culprits"]) == (expected, [1])
    assert (finding["stalled_since"], finding["stalled_seconds"]) == (START + 100, seconds)
    assert ("the job was ended after" in finding["summary"]) == (expected == "hung")


@pytest.mark.parametrize(("seconds", "step"), [(0.2, 1), (3, 1), (40, 20), (400, 200)])
def test_a_job_that_was_killed_in_an_ordinary_pause_is_not_hung(seconds, step):
    ranks = (stalled(n, seconds, not n, 100.0 * step, state="died") for n in range(2))
    assert verdict(*ranks)["verdict"] != "hung"


@pytest.mark.parametrize(("notes", "expected"), [((), "inconclusive"), ((TIMED_OUT,), "hung")])
def test_ranks_that_all_work_are_hung_only_by_the_users_timeout(notes, expected):
    result = verdict(*(stalled(n, 40, False, state="died", notes=notes) for n in range(2)))
    assert result["verdict"] == expected
    assert "solve (app.c:4)" in " ".join(result["findings"][0]["evidence"])


def test_clocks_that_differ_make_no_timed_out_rank_a_dead_one():
    fields = {"state": "died", "notes": (TIMED_OUT,)}
    late = stalled(1, 40, False, host="n02", start=START + 3600, **fields)
    assert verdict(stalled(0, 40, True, **fields), late)["findings"][0]["culprits"] == [1]


@pytest.mark.parametrize("skew", [-3600, 0, 3600])
def test_a_node_that_stopped_saving_is_named(skew):
    lost = stalled(1, 0.1, False, 98.0, host="n02", start=START + skew, notes=(SAVED,))
    ranks = stalled(0, 500, True, state="died"), lost
    [finding] = verdict(*ranks)["findings"]
    assert (finding["kind"], finding["culprits"]) == ("dead_rank", [1])
    assert "n02" in finding["summary"]
    assert "Nothing was saved from n02 in the job's last 502 s" in warnings(profile(*ranks))[0]


def test_a_node_that_only_lost_the_folder_is_not_accused():
    lost = stalled(1, 0.1, False, host="n02", notes=(SAVED,))
    ranks = stalled(0, 0.1, True, worked=900.0, state="died"), lost
    assert verdict(*ranks)["verdict"] != "hung"
    assert "n02" in warnings(profile(*ranks))[0]


ASLEEP = Snapshot(START + 104, "sleeping", outside_mpi=True, location=SOLVE, system_call="read")


@pytest.mark.parametrize(
    ("later", "holds"),
    [
        ({}, True),
        ({"functions": {"MPI_Allreduce": FunctionStats(103, 1.0)}}, False),
        ({"last_progress_at": START + 120}, False),
        ({"threads": (Thread(1001, stack=Stack([replace(SOLVE, line=7), SUM])),)}, False),
        ({"host": "n02"}, False),
    ],
)
def test_evidence_is_used_only_while_the_rank_has_not_moved(tmp_path, later, holds):
    seen = stalled(1, 6, False, inspection=Inspection((ASLEEP, ASLEEP)))
    save(profile(seen, size=2), path := tmp_path / "mpitrace.0.run.1.evidence")
    last = changed(stalled(1, 40, False), **later)
    [(_, joined)] = with_evidence(profile(last, size=2), [path]).each_rank()
    assert (joined.inspection is not None, joined.ended_at) == (holds, last.ended_at)


@pytest.mark.parametrize(("seconds", "is_hung"), [(2.5, False), (8, True)])
def test_a_few_seconds_outside_mpi_are_no_hang_however_short_the_steps(seconds, is_hung):
    ranks = (stalled(n, seconds, not n, 3.0, state="died") for n in range(2))
    assert (verdict(*ranks)["verdict"] == "hung") == is_hung
