"""A rank ended without MPI_Finalize, and the launcher left the others waiting."""

from mpitrace.analysis.activity import Activity
from mpitrace.analysis.hangs.proof import survivors_are_idle
from mpitrace.analysis.phrases import grouped, ranks_of, subject
from mpitrace.analysis.result import Finding
from mpitrace.analysis.stall import Stall
from mpitrace.output.wording import call_at


def explain(stall: Stall) -> Finding | None:
    dead = stall.of("dead")
    if not dead or not stall.waiters:
        return None
    ranks = ranks_of(dead)
    return stall.finding(
        "dead_rank",
        "high",
        f"{subject(ranks, 'has', 'have')} ended without MPI_Finalize{stall.and_others_wait}",
        f"end the job; look for the cause in its output and in `dmesg` on {ranks[0].host}",
        dead,
        grouped("Culprit", dead, _last_words, with_processes=True),
        proof="dead_rank" if not stall.unseen and survivors_are_idle(stall) else None,
    )


def _last_words(activity: Activity) -> str:
    rank = activity.rank
    if rank.current_call:
        return f"died during {call_at(rank.current_call)}"
    return f"died after {call_at(rank.last_call)}" if rank.last_call else "died"
