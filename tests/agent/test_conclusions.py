"""What one node may conclude of a job, and when the agent looks at one that stands still."""

import os
import signal
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from mpitrace.agent import allowance
from mpitrace.agent.evidence import Evidence
from mpitrace.agent.stalls import Stalls
from mpitrace.analysis.conclusion import conclude
from mpitrace.analysis.diagnose import diagnose
from mpitrace.profile.ending import Ending, Signal
from mpitrace.profile.inspection import Holder
from mpitrace.profile.model import Call
from mpitrace.profile.values import Location
from support.hangs import END, STALL, collective, late, plain, receive, recorded, world
from support.processes import wait_until
from support.profiles import changed, job, profile, rank

WORLD = [world(4)]


def inside(number, call, **seen):
    return recorded(number, WORLD, call, **seen)


def outside(number, **seen):
    return recorded(number, WORLD, plain("Comm_rank"), is_inside=False, **seen)


BARRIER = collective("Barrier")
WITHHELD = ("inconclusive", "unseen_ranks", None)
# The ranks of one node, of four in all, and what its agent says.
CASES = {
    "cycle on the node": (
        [inside(0, receive(1)), inside(1, receive(0))],
        ("hung", "point_to_point_deadlock", 0),
    ),
    "waits for another node": ([inside(0, receive(1)), inside(1, receive(2))], WITHHELD),
    "peers unknown": ([late(inside(n, receive(1 - n)), peer=None) for n in (0, 1)], WITHHELD),
    "unlike collectives": (
        [inside(0, BARRIER), inside(1, BARRIER), inside(2, collective("Bcast"))],
        ("hung", "collective_mismatch", None),
    ),
    "blocked": (
        [inside(0, BARRIER), outside(1, system_call="read", file="FIFO in")],
        ("inconclusive", "blocked_rank", 1),
    ),
    "stopped": ([inside(0, BARRIER), outside(1, state="stopped")], ("hung", "stopped_rank", 1)),
    "suspended": (
        [inside(n, BARRIER, state="stopped") for n in range(4)],
        ("inconclusive", "stopped_rank", None),
    ),
}


def concluded(ranks, size=4):
    [result] = diagnose(profile(*ranks, size=size)).jobs
    found = conclude(result)
    return found.verdict, found.kind, found.culprit and found.culprit.rank.rank


@pytest.mark.parametrize("case", CASES)
def test_what_needs_unseen_ranks_is_withheld(case):
    ranks, expected = CASES[case]
    assert concluded(ranks) == expected


def test_another_users_process_is_only_a_pid_in_the_evidence():
    holder = Holder("file_lock", os.getpid(), "editor", file="/home/other/notes")
    seen = job(outside(0, holder=holder))

    def kept(uid):
        return Evidence(seen, uid, END).added_to(seen).ranks[0].inspection.snapshots[0].holder

    assert kept(os.getuid()) == holder
    assert kept(os.getuid() + 1) == Holder("file_lock", os.getpid())


def test_evidence_outlasts_an_abort_on_sigterm_but_no_other_call():
    evidence = Evidence(job(inside(0, BARRIER)), 0, END - STALL)

    def after(function):
        return job(rank(last_call=Call(function, Location()), last_progress_at=END + 5))

    assert not evidence.has_moved_on(after("MPI_Abort"))
    assert evidence.has_moved_on(after("MPI_Barrier"))


def test_evidence_goes_when_a_rank_outside_mpi_wakes(start):
    sleeper = start(["sh", "-c", "echo up; exec sleep 60"])
    sleeper.wait_for_line("up", "stdout")
    asleep = job(replace(outside(0), pid=sleeper.pid))
    wait_until(lambda: "(sleep) S" in Path(f"/proc/{sleeper.pid}/stat").read_text(), "its sleep")
    evidence = Evidence(asleep, 0, END)
    assert evidence.still_holds(asleep) and evidence.still_holds(asleep)
    sleeper.send_signal(signal.SIGSTOP)
    wait_until(lambda: "(sleep) T" in Path(f"/proc/{sleeper.pid}/stat").read_text(), "its stop")
    assert [evidence.still_holds(asleep) for _ in range(2)] == [True, False]


def test_a_job_with_long_phases_is_looked_at_ever_less_and_a_hang_once(monkeypatch, cleanup):
    process = SimpleNamespace(identity=SimpleNamespace(launch="4812.0"))
    looks = []
    stalls = Stalls(SimpleNamespace(live_ranks=[process]), 10, lambda _: looks.append(now))
    cleanup.callback(stalls.close)
    monkeypatch.setattr(
        stalls, "_take", lambda _: {("4812", "4812.0", 1): Evidence(latest, 0, now)}
    )
    for now in range(1000, 3000, 5):
        # Phases of 50 s, and then a hang.
        progress_at = min(now - now % 50, 2000)
        times = {"ended_at": now, "last_progress_at": progress_at}
        latest = job(changed(inside(0, BARRIER), stalled_seconds=now - progress_at, **times))
        stalls.observe([latest])
        if stalls._taking:
            stalls._taking.result()
            stalls.observe([latest])
    assert looks == [1010, 1070, 1140, 2080]


@pytest.mark.parametrize(
    ("name", "expected"), [("SIGSEGV", ("failed", "crashed_rank", 0)), ("SIGKILL", WITHHELD)]
)
def test_a_rank_that_may_be_another_nodes_victim_is_no_culprit(name, expected):
    assert concluded([rank(ending=Ending("unknown", END, signal=Signal(name)))]) == expected


def test_work_past_its_burst_waits_until_its_share_has_paid_for_it(monkeypatch):
    now = 0
    monkeypatch.setattr(allowance, "time", SimpleNamespace(monotonic=lambda: now))
    budget, started = allowance.Allowance(core_share=0.01, burst_seconds=1.005), []
    for now in range(160):
        if budget.is_left:
            started.append(now)
            budget.spend(0.5)
    assert started == [0, 1, 2, 50, 100, 150]
