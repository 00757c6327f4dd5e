"""What it takes to prove that a job cannot go on. Nothing here depends on how long it has stood."""

import re
from collections.abc import Sequence

from mpitrace.analysis import policy, waits
from mpitrace.analysis.activity import Activity
from mpitrace.analysis.stall import Stall
from mpitrace.profile.classes import FINALIZE_FUNCTIONS, function_class
from mpitrace.profile.model import Rank

# After these, a process that is not one of the job's ranks can complete a call.
_OUTSIDERS = re.compile(r"MPI_(Comm_(spawn.*|accept|connect|join)|Grequest_start)|MPIX_Grequest.*")
# These make a communicator of only some of the ranks.
_SUBSETS = re.compile(r"MPIX?_(Comm_(split|create|shrink)|Intercomm_|Cart_|(Dist_g|G)raph_).*")
_RECEIVES = re.compile(r"MPI_(Recv|M?[pP]robe)(_c)?")
_SENDS = re.compile(r"MPI_(S|[SR]s)end(_c)?")
# Any call but a receive that leaves a request behind.
_OTHER_REQUESTS = re.compile(
    r"MPIX?_(I(?!nit|nter|recv|m?probe).*|R(put|get|accumulate).*|File_i.*|Comm_idup.*|Start.*)"
)


def is_idle(activity: Activity) -> bool:
    """Whether the rank only waits in MPI: it does no work there, and no other thread can act."""
    latest = activity.snapshots[-policy.IDLE_SNAPSHOTS :]
    return (
        activity.kind == "waiting"
        and activity.is_counted
        and len(latest) == policy.IDLE_SNAPSHOTS
        and all(
            each.function == activity.function
            and each.state in ("running", "sleeping")
            and not (each.moving_data or each.active_threads)
            for each in latest
        )
        and function_class(activity.function or "") != "io"
        and not _has_called(activity.rank, _OUTSIDERS)
    )


def survivors_are_idle(stall: Stall) -> bool:
    return all(each.kind in ("dead", "finished") or is_idle(each) for each in stall.activities)


def calls_cannot_match(stall: Stall) -> bool:
    """Whether every rank is idle in a call that none of the others' calls can complete."""
    if stall.unseen or not survivors_are_idle(stall):
        return False
    collectives = [each for each in stall.waiters if is_collective(each)]
    others = [each for each in stall.waiters if not is_collective(each)]
    return _collectives_are_stuck(collectives, stall.job.ranks) and _transfers_are_stuck(others)


def is_collective(activity: Activity) -> bool:
    name = activity.function or ""
    return function_class(name) == "collective" or name in FINALIZE_FUNCTIONS


def has_subsets(ranks: Sequence[Rank]) -> bool:
    """Whether the job was seen to make a communicator that may leave some ranks out."""
    return any(_has_called(rank, _SUBSETS) for rank in ranks)


def was_seen_from_init(rank: Rank) -> bool:
    return rank.coverage.from_start and bool({"MPI_Init", "MPI_Init_thread"} & set(rank.functions))


def _collectives_are_stuck(waiters: Sequence[Activity], ranks: Sequence[Rank]) -> bool:
    """Whether no collective is merely slow. A barrier cannot be; any other must lack a member.

    A rank with fewer calls is such a member, provided that every communicator holds every rank.
    """
    names = {each.function or "" for each in waiters} - {"MPI_Barrier", *FINALIZE_FUNCTIONS}
    if names and (has_subsets(ranks) or not all(map(was_seen_from_init, ranks))):
        return False
    fewest = {name: min(_calls(rank, name) for rank in ranks) for name in names}
    return all(
        _calls(each.rank, each.function) > fewest[each.function]
        for each in waiters
        if each.function in fewest
    )


def _transfers_are_stuck(waiters: Sequence[Activity]) -> bool:
    if all(map(_only_receives, waiters)):
        return True
    if all(_SENDS.fullmatch(each.function or "") for each in waiters):
        return True
    return waits.each_lacks_a_counterpart(waiters)


def _only_receives(activity: Activity) -> bool:
    name, rank = activity.function or "", activity.rank
    if function_class(name) == "wait":
        return was_seen_from_init(rank) and not _has_called(rank, _OTHER_REQUESTS)
    return _RECEIVES.fullmatch(name) is not None


def _has_called(rank: Rank, pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.fullmatch, rank.functions))


def _calls(rank: Rank, name: str) -> int:
    """How often the rank has called the function, with the call in flight."""
    return (rank.functions[name].calls or 0) if name in rank.functions else 0
