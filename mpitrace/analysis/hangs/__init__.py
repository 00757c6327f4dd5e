"""Why a job has stalled. Each rule is a module with `explain(stall)`; the first to answer wins.

A rule may rely on those before it having found nothing.
"""

from dataclasses import replace

from mpitrace.analysis.hangs import (
    blocked_rank,
    collective_mismatch,
    dead_rank,
    endless_polling,
    long_call,
    missing_rank,
    point_to_point_deadlock,
    serial_phase,
    spinning_rank,
    stopped_rank,
    unseen_ranks,
    wait_cycle,
)
from mpitrace.analysis.phrases import subject
from mpitrace.analysis.result import Finding
from mpitrace.analysis.stall import Stall

_RULES = (
    dead_rank,
    missing_rank,
    stopped_rank,
    wait_cycle,
    spinning_rank,
    serial_phase,
    blocked_rank,
    unseen_ranks,
    long_call,
    endless_polling,
    collective_mismatch,
    point_to_point_deadlock,
)
# These rest on no rank being able to make another call.
_DEADLOCKS = ("collective_mismatch", "point_to_point_deadlock", "endless_polling")


def explain(stall: Stall) -> Finding | None:
    """None if every rank is at work and none waits, which needs no explaining."""
    may_wait = stall.waiters or stall.of("unknown", "moving data")
    if not may_wait and stall.of("computing", "doing I/O", "asleep", "outside"):
        return stopped_rank.explain(stall)
    finding = next(filter(None, (rule.explain(stall) for rule in _RULES)), None)
    return _allowing_for_threads(finding, stall) if finding else None


def _allowing_for_threads(finding: Finding, stall: Stall) -> Finding:
    """Another thread may make the call that is missing, unless MPI_Init rules out threads."""
    ranks = [
        each.rank
        for each in stall.waiters
        if "MPI_Init" not in each.rank.functions
        and any(snapshot.timeout == "thread" for snapshot in each.snapshots)
    ]
    if finding.proof or not ranks or finding.kind not in _DEADLOCKS:
        return finding
    doubt = f"what follows the timed wait that {subject(ranks, 'has', 'have')} in another thread"
    return replace(
        finding, verdict="inconclusive", confidence="low", unknowns=(doubt, *finding.unknowns)
    )
