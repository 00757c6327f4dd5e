"""A rank sleeps in a system call outside MPI, and neither computes nor moves data."""

from mpitrace.analysis.activity import Activity
from mpitrace.analysis.finding import Unknown
from mpitrace.analysis.stall import AT_WORK, Hang, Stall


class BlockedRank(Hang):
    kind = "blocked_rank"
    # The name of the child process that every culprit waits for.
    child: str | None


def explain(stall: Stall) -> Hang | None:
    blocked = stall.awaited("blocked")
    if not blocked or stall.of("moving data"):
        return None
    last = blocked[0].snapshots[-1]
    ways_out = list(dict.fromkeys(filter(None, map(_way_out, blocked))))
    if stall.of(*AT_WORK):
        ways_out.append("busy_ranks")
    has_one_child = all(each.snapshots[-1].child == last.child for each in blocked)
    is_certain = last.file and last.state == "sleeping" and last.file != "standard input"
    return BlockedRank(
        stall,
        blocked,
        last.child if has_one_child else None,
        verdict="inconclusive" if ways_out else "hung",
        confidence="low" if ways_out else "high" if is_certain and stall.waiters else "medium",
        unknowns=ways_out,
    )


def _way_out(activity: Activity) -> Unknown | None:
    """What may yet end the wait. One snapshot can fall between two children, so two are read."""
    for snapshot in activity.snapshots[-2:]:
        if snapshot.child:
            return "child_duration"
        if snapshot.timeout in ("thread", "unknown"):
            return "thread_timeout" if snapshot.timeout == "thread" else "timeout"
    return None
