"""A rank sleeps in a system call outside MPI, and neither computes nor moves data."""

from mpitrace.analysis.activity import TIMED_SLEEPS, Activity
from mpitrace.analysis.phrases import grouped, ranks_of, subject
from mpitrace.analysis.result import Finding
from mpitrace.analysis.stall import Stall

# If no rank waits for them, ranks that sleep may be meant to.
_IDLE_SECONDS = 60.0


def explain(stall: Stall) -> Finding | None:
    blocked = stall.of("blocked")
    if not blocked or stall.of("moving data"):
        return None
    ranks, last = ranks_of(blocked), blocked[0].snapshots[-1]
    is_timed = all(each.snapshots[-1].system_call in TIMED_SLEEPS for each in blocked)
    is_doubtful = is_timed and not stall.waiters
    is_certain = last.file and last.state == "sleeping" and last.file != "standard input"
    return stall.finding(
        "blocked_rank",
        "low" if is_doubtful else "high" if is_certain and stall.waiters else "medium",
        f"{subject(ranks, 'is', 'are')} blocked outside MPI{stall.and_others_wait}",
        _advice(blocked[0]),
        blocked,
        grouped("Culprit", blocked, with_processes=True),
        verdict="inconclusive" if is_doubtful and stall.seconds < _IDLE_SECONDS else "hung",
        unknowns=["whether the sleep will end by itself"] if is_timed else [],
    )


def _advice(activity: Activity) -> str:
    last = activity.snapshots[-1]
    call, file = last.system_call or "", last.file or "the file"
    if last.state == "uninterruptible":
        return f"check the file system or device behind {file}, and `dmesg` on {activity.rank.host}"
    if call in TIMED_SLEEPS:
        return "see in the code what it sleeps for, such as a file that should appear"
    if call == "futex":
        return f"it waits for a lock or a thread: `eu-stack -p {activity.rank.pid}` shows them all"
    if call.startswith("wait"):
        return f"check its child process: `pstree -p {activity.rank.pid}`"
    if call in ("flock", "fcntl"):
        return f"find who holds the lock on {file}, with `lslocks`"
    if file == "standard input":
        return "give the job its input; launchers pass it to rank 0 only"
    if last.file:
        return f"check the process at the other end of {file}"
    return "see in the code what that call waits for"
