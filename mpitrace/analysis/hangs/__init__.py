"""Why a job has stalled. Each rule is a module with `explain(stall)`; the first to answer wins.

A rule may rely on those before it having found nothing.
"""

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
from mpitrace.analysis.stall import Hang, Stall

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


def explain(stall: Stall) -> Hang | None:
    """None if every rank is at work and none waits, which needs no explaining."""
    may_wait = stall.waiters or stall.of("unknown", "moving data")
    if not may_wait and stall.of("computing", "doing I/O", "asleep", "outside"):
        return stopped_rank.explain(stall)
    return next(filter(None, (rule.explain(stall) for rule in _RULES)), None)
