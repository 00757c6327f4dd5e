"""Why a job has stalled: ranks that have ended, then the wait graph, and timing last."""

from collections.abc import Iterable
from types import ModuleType

from mpitrace.analysis import policy
from mpitrace.analysis.hangs import (
    blocked_rank,
    collective_mismatch,
    dead_rank,
    exception,
    held_lock,
    long_call,
    lost_node,
    missing_rank,
    near_miss,
    never_resumed,
    point_to_point_deadlock,
    serial_phase,
    spinning_rank,
    stopped_rank,
    unmatched_message,
    unseen_ranks,
)
from mpitrace.analysis.hangs.deadlock import Knot
from mpitrace.analysis.over import is_over
from mpitrace.analysis.stall import AT_WORK, Hang, Stall, is_long, is_unusual
from mpitrace.analysis.waits.model import Certainty

# Each module has `explain(stall)`. These need no graph.
_ENDINGS = (dead_rank, missing_rank, stopped_rank)
# For waits that end at a rank that may yet act.
_OPEN_ENDS = (spinning_rank, serial_phase, blocked_rank, unseen_ranks)
# For a deadlock, the most telling first. A call that no MPI accepts is a cause wherever it is.
_CAUSES = (
    exception.of_knot,
    collective_mismatch.of_unlike_calls,
    held_lock.of_knot,
    near_miss.of_knot,
    unmatched_message.of_named_peer,
    point_to_point_deadlock.of_knot,
    unmatched_message.of_unnamed_peer,
    collective_mismatch.of_knot,
)


def explain(stall: Stall) -> Hang | None:
    """None if the pause is ordinary for the job, or every rank is at work and none waits."""
    hang = lost_node.explain(stall) or _explain(stall)
    if is_unusual(stall.seconds, stall.job) and is_over(stall.job):
        return never_resumed.explain(stall, hang)
    return hang


def _explain(stall: Stall) -> Hang | None:
    if stall.seconds < policy.MIN_STALL_SECONDS:
        return None
    has_lasted = is_long(stall.seconds, stall.job)
    if not (has_lasted if stall.of("stopped", "dead") else is_unusual(stall.seconds, stall.job)):
        return explain_deadlock(stall, Certainty.EVIDENT if has_lasted else Certainty.COUNTED)
    if not (stall.waiters or stall.of("unknown", "moving data")) and stall.of(*AT_WORK):
        return stopped_rank.explain(stall)
    return (
        _first(_ENDINGS, stall)
        or explain_deadlock(stall, Certainty.POSSIBLE)
        or _first(_OPEN_ENDS, stall)
        or long_call.explain(stall)
    )


def explain_deadlock(stall: Stall, at_least: Certainty) -> Hang | None:
    if not stall.waiters or stall.of("dead"):
        return None
    if stall.of("moving data"):
        # It may be a message that no rank shows any more.
        at_least = max(at_least, Certainty.COUNTED)
    elif stall.graph.free or stall.unseen:
        at_least = max(at_least, Certainty.EVIDENT)
    knot = Knot(stall, at_least)
    if not knot.needs or long_call.may_be_a_loop(stall):
        return None
    return next(filter(None, (cause(knot) for cause in _CAUSES)), None)


def _first(rules: Iterable[ModuleType], stall: Stall) -> Hang | None:
    return next(filter(None, (rule.explain(stall) for rule in rules)), None)
