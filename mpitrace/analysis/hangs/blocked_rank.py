"""A rank sleeps in a system call outside MPI, and neither computes nor moves data."""

from mpitrace.analysis.activity import Activity
from mpitrace.analysis.phrases import grouped, ranks_of, subject
from mpitrace.analysis.result import Finding
from mpitrace.analysis.stall import Stall

_WAYS_OUT = {
    "thread": "whether another of its threads, whose wait has a timeout, will end the wait",
    "unknown": "whether the wait has a timeout, or an alarm will end it",
}


def explain(stall: Stall) -> Finding | None:
    blocked = stall.of("blocked")
    if not blocked or stall.of("moving data"):
        return None
    ranks, last = ranks_of(blocked), blocked[0].snapshots[-1]
    ways_out = list(dict.fromkeys(filter(None, map(_way_out, blocked))))
    if all(each.snapshots[-1].child == last.child for each in blocked) and last.child:
        cause = f"{subject(ranks, 'waits for its', 'wait for their')} child process {last.child}"
    else:
        cause = f"{subject(ranks, 'is', 'are')} blocked outside MPI"
    is_certain = last.file and last.state == "sleeping" and last.file != "standard input"
    return stall.finding(
        "blocked_rank",
        "low" if ways_out else "high" if is_certain and stall.waiters else "medium",
        cause + stall.and_others_wait,
        _advice(blocked[0]),
        blocked,
        grouped("Culprit", blocked, with_processes=True),
        verdict="inconclusive" if ways_out else "hung",
        unknowns=ways_out,
    )


def _way_out(activity: Activity) -> str | None:
    """What may yet end the wait. Between two children, a snapshot can find neither."""
    for snapshot in activity.snapshots[-2:]:
        if snapshot.child:
            return "how long the child process will take"
        if snapshot.timeout in _WAYS_OUT:
            return _WAYS_OUT[snapshot.timeout]
    return None


def _advice(activity: Activity) -> str:
    last = activity.snapshots[-1]
    call, file = last.system_call or "", last.file or "the file"
    if last.state == "uninterruptible":
        return f"check the file system or device behind {file}, and `dmesg` on {activity.rank.host}"
    if call == "futex":
        return f"it waits for a lock or a thread: `eu-stack -p {activity.rank.pid}` shows them all"
    if last.child or call.startswith("wait"):
        return f"check its child process: `pstree -p {activity.rank.pid}`"
    if call in ("flock", "fcntl"):
        return f"find who holds the lock on {file}, with `lslocks`"
    if file == "standard input":
        return "give the job its input; launchers pass it to rank 0 only"
    if last.file:
        return f"check the process at the other end of {file}"
    return "see in the code what that call waits for"
