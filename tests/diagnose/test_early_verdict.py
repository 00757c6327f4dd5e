"""A proof cuts the watch short, and nothing else does."""

import json
import sys
import time
from dataclasses import replace
from types import SimpleNamespace

import pytest
from diagnose.test_wait_graph import cause, job

from mpitrace.analysis import policy
from mpitrace.monitor import hang_policy
from support.hangs import receive, send
from support.mpis import OPENMPI4
from support.processes import run
from support.product import mpitrace_command
from support.profiles import changed, profile

WATCHING_AN_HOUR = (
    "from mpitrace.cli import diagnose, main; diagnose._DEFAULT_SECONDS = 3600; main.main()"
)
CYCLES = {
    "receives": lambda peer: receive(peer),
    "large sends": lambda peer: send(peer, size_bytes=1 << 20),
    "small sends": lambda peer: send(peer, size_bytes=8),
    "sends of unknown size": lambda peer: send(peer),
}
each_cycle = pytest.mark.parametrize(
    ("name", "is_at_once"), list(zip(CYCLES, (True, True, False, False), strict=True))
)


def cycle(name):
    return job([CYCLES[name](1)], [CYCLES[name](0)])


def briefly(rank):
    """Its snapshots, and its stall, span little more than a second."""
    snapshots = rank.inspection.snapshots
    times = (rank.ended_at - age / 10 for age in reversed(range(len(snapshots))))
    quick = tuple(replace(each, at=at) for each, at in zip(snapshots, times, strict=True))
    return changed(rank, stalled_seconds=1.3, inspection=replace(rank.inspection, snapshots=quick))


@each_cycle
def test_a_brief_stall_has_high_confidence_unless_a_send_may_yet_be_buffered(name, is_at_once):
    found = cause([briefly(rank) for rank in cycle(name)])
    assert (found.proof, found.confidence) == ("cycle", "high" if is_at_once else "medium")


@each_cycle
def test_how_long_a_proof_takes(name, is_at_once, monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(hang_policy, "time", clock)
    inspector, hung = SimpleNamespace(rounds=0, is_busy=False), profile(*cycle(name))
    snapshots = SimpleNamespace(
        inspector=inspector, is_quiet=True, is_quick=True, profile=lambda: hung
    )
    judge = hang_policy.HangPolicy(snapshots, announces=False)
    while not judge.is_proved and clock.now < 60:
        clock.now, inspector.rounds = clock.now + 0.1, inspector.rounds + 1
        judge.observe()
    least = policy.PROOF_GAP_SECONDS if is_at_once else policy.SLOW_PROOF_SECONDS
    assert least <= clock.now < least + 0.5


def test_a_proof_ends_the_watch_unless_its_length_was_given(program, launch, mpitrace, workdir):
    prefix = [mpitrace_command(), "run", "--listen", "0", "--"]
    hung = launch(OPENMPI4, program(OPENMPI4, "point_to_point_deadlock"), prefix=prefix)
    hung.wait_for_line("running", "stdout")
    arguments = ["diagnose", "--pid", hung.pid, "--format", "json", "--output", "p.json"]

    early = run([sys.executable, "-c", WATCHING_AN_HOUR, *arguments], status=3, cwd=workdir)
    [finding] = json.loads(early.stdout)["findings"]
    assert (finding["proof"], finding["confidence"]) == ("cycle", "high")
    assert mpitrace("diagnose", "p.json", "--format", "json", status=3).stdout == early.stdout
    assert "Still watching" not in early.stderr and hung.returncode is None

    started = time.monotonic()
    mpitrace(*arguments, "--duration", 2.5, status=3)
    assert time.monotonic() - started > 2.5
