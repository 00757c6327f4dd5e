"""Ranks wait for one that is at work or in a timed wait. That is not known to be a hang."""

from mpitrace.analysis import policy
from mpitrace.analysis.activity import Activity
from mpitrace.analysis.phrases import doing, grouped, ranks_of, subject
from mpitrace.analysis.result import Finding
from mpitrace.analysis.stall import Stall


def explain(stall: Stall) -> Finding | None:
    working = stall.of("computing", "doing I/O", "asleep", "outside")
    if not working:
        return None
    ranks, kinds = ranks_of(working), {activity.kind for activity in working}
    what = "outside MPI" if len(kinds) > 1 or "outside" in kinds else kinds.pop()
    is_hung = len(stall.of("outside")) == len(working) and (
        stall.seconds >= policy.HUNG_WITHOUT_STACKS_SECONDS
    )
    if stall.of("outside"):
        advice = f"on {ranks[0].host}, `mpitrace diagnose` on the running job shows its stack"
    else:
        advice = "look again later, or with a longer --duration; if it is a phase, share that work"
    return stall.finding(
        "serial_phase",
        "low" if is_hung or not stall.is_counted else "medium",
        f"{subject(ranks, 'is', 'are')} still {what}{stall.and_others_wait}",
        advice,
        working,
        grouped("Busy", working, _describe, with_processes=True),
        verdict="hung" if is_hung else "inconclusive",
        unknowns=["whether this is a long phase or an endless loop"],
    )


def _describe(activity: Activity) -> str:
    if activity.kind != "doing I/O":
        return doing(activity)
    moved = activity.snapshots[-1].io_bytes - activity.snapshots[0].io_bytes
    return doing(activity) + ("; its I/O counters are rising" if moved else "")
