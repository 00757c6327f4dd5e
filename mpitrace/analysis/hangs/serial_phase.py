"""Ranks wait for one that is at work or in a timed wait. That is not known to be a hang."""

from mpitrace.analysis import policy
from mpitrace.analysis.stall import AT_WORK, Hang, Stall


class SerialPhase(Hang):
    kind = "serial_phase"


def explain(stall: Stall) -> Hang | None:
    working = stall.awaited(*AT_WORK)
    if not working and not stall.awaited("blocked"):
        working = stall.of(*AT_WORK)
    if not working:
        return None
    has_no_stacks = all(activity.kind == "outside" for activity in working)
    is_hung = has_no_stacks and stall.seconds >= policy.HUNG_WITHOUT_STACKS_SECONDS
    return SerialPhase(
        stall,
        working,
        verdict="hung" if is_hung else "inconclusive",
        confidence="low" if is_hung or not stall.is_counted else "medium",
        unknowns=["phase_or_loop"],
    )
