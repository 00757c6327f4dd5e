"""A rank was stopped by a signal, or is held by a debugger."""

from mpitrace.analysis.activity import Activity
from mpitrace.analysis.phrases import doing, grouped, ranks_of, subject
from mpitrace.analysis.result import Finding
from mpitrace.analysis.stall import Stall


def explain(stall: Stall) -> Finding | None:
    stopped = stall.of("stopped")
    if not stopped:
        return None
    ranks = ranks_of(stopped)
    if len(stopped) == len(stall.activities):
        advice = "resume the job; if the scheduler suspended it, it goes on by itself"
    elif _is_debugged(stopped[0]):
        advice = f"let it go on in the debugger: see TracerPid in /proc/{ranks[0].pid}/status"
    else:
        advice = f"resume it with `kill -CONT {ranks[0].pid}` on {ranks[0].host}"
    return stall.finding(
        "stopped_rank",
        "high",
        f"{subject(ranks, 'is', 'are')} stopped{stall.and_others_wait}",
        advice,
        stopped,
        grouped("Culprit", stopped, _describe, with_processes=True),
    )


def _is_debugged(activity: Activity) -> bool:
    return all(snapshot.state == "debugged" for snapshot in activity.snapshots[-2:])


def _describe(activity: Activity) -> str:
    cause = "held by a debugger" if _is_debugged(activity) else "stopped by a signal"
    return f"{cause}, {doing(activity)}"
