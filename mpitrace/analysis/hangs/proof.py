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
# With no data of their own, these cannot be merely slow.
_BARRIERS = {"MPI_Barrier", *FINALIZE_FUNCTIONS}
_RECEIVES = re.compile(r"MPI_(Recv|M?[pP]robe)(_c)?")
_SENDS = re.compile(r"MPI_(S|[SR]s)end(_c)?")
# These can return while their data is on its way or their work is undone, even a blocking send.
_OUTGOING = re.compile(
    r"MPIX?_(.*[sS]end.*|I(?!nit|nter|m?recv|m?probe).*|R(put|get|accumulate).*|File_i.*"
    r"|Comm_idup.*|Start.*)"
)
_INCOMING = re.compile(r"MPIX?_(Im?recv|Isendrecv|Stream_irecv).*")


def are_idle(stall: Stall, activities: Sequence[Activity]) -> bool:
    """Whether the ranks only wait, with no transfer under way but those of their present calls."""
    return all(map(_only_waits, activities)) and (
        _has_received_all(stall) or not any(map(_may_have_more_under_way, activities))
    )


def _only_waits(activity: Activity) -> bool:
    """Whether it is in MPI, is seen to do no work there, and has no other thread that can act."""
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
    return all(each.kind in ("dead", "finished") or _only_waits(each) for each in stall.activities)


def calls_cannot_match(stall: Stall) -> bool:
    """Whether every rank is idle in a call that none of the others' calls can complete."""
    if stall.unseen or not survivors_are_idle(stall):
        return False
    ranks = stall.job.ranks
    if not all(map(_is_fully_counted, ranks)):
        return False
    # Nothing that is under way can stand in for a member, so these are stuck in any case.
    rest = _without_those_lacking_a_member(stall.waiters, ranks)
    if not rest:
        return True
    others = [each for each in rest if each.function not in _BARRIERS]
    if not any(_has_called(rank, _OUTGOING) for rank in ranks):
        return all(map(_receives_or_waits, others))
    if _has_received_all(stall):
        if all(map(_receives_or_waits, others)):
            return True
    elif any(map(_may_have_more_under_way, stall.activities)):
        return False
    all_send = all(_SENDS.fullmatch(each.function or "") for each in others)
    return all_send or waits.each_lacks_a_counterpart(others)


def is_collective(activity: Activity) -> bool:
    name = activity.function or ""
    return function_class(name) == "collective" or name in FINALIZE_FUNCTIONS


def has_subsets(ranks: Sequence[Rank]) -> bool:
    """Whether the job was seen to make a communicator that may leave some ranks out."""
    return any(_has_called(rank, _SUBSETS) for rank in ranks)


def was_seen_from_init(rank: Rank) -> bool:
    return rank.coverage.from_start and bool({"MPI_Init", "MPI_Init_thread"} & set(rank.functions))


def _is_fully_counted(rank: Rank) -> bool:
    is_exact = all(stats.calls_exact for stats in rank.functions.values())
    sees_all = rank.coverage.patterns == () and not rank.coverage.may_miss_calls
    return was_seen_from_init(rank) and is_exact and sees_all


def _without_those_lacking_a_member(
    waiters: Sequence[Activity], ranks: Sequence[Rank]
) -> list[Activity]:
    """A rank with fewer calls has yet to join a collective, if all communicators hold all ranks."""
    names = set() if has_subsets(ranks) else {w.function for w in waiters if is_collective(w)}
    fewest = {name: min(_calls(rank, name) for rank in ranks) for name in names if name}
    return [
        each
        for each in waiters
        if each.function not in fewest or _calls(each.rank, each.function) == fewest[each.function]
    ]


def _has_received_all(stall: Stall) -> bool:
    """Whether the job has used only plain sends and receives, and as many of each have returned."""
    balance = 0
    for activity in stall.activities:
        for name, stats in activity.rank.functions.items():
            returned = (stats.calls or 0) - (name == activity.function)
            if _SENDS.fullmatch(name):
                balance += returned
            elif name.removesuffix("_c") == "MPI_Recv":
                balance -= returned
            elif _OUTGOING.fullmatch(name) or _INCOMING.fullmatch(name):
                return False
    return balance == 0 and not stall.unseen and all(map(_is_fully_counted, stall.job.ranks))


def _may_have_more_under_way(activity: Activity) -> bool:
    """Any earlier transfer may be: a network can move one for long with no sign in the rank."""
    rank, name = activity.rank, activity.function or ""
    directions = [each.direction for each in waits.transfers(activity)]
    sends = 1 if _SENDS.fullmatch(name) else directions.count("send")
    receives = directions.count("receive") if function_class(name) == "wait" else 0
    return not _is_fully_counted(rank) or any(
        sum(_calls(rank, each) for each in rank.functions if pattern.fullmatch(each)) > awaited
        for pattern, awaited in ((_OUTGOING, sends), (_INCOMING, receives))
    )


def _receives_or_waits(activity: Activity) -> bool:
    name = activity.function or ""
    return function_class(name) == "wait" or _RECEIVES.fullmatch(name) is not None


def _has_called(rank: Rank, pattern: re.Pattern[str]) -> bool:
    return any(map(pattern.fullmatch, rank.functions))


def _calls(rank: Rank, name: str) -> int:
    """How often the rank has called the function, with the call in flight."""
    return (rank.functions[name].calls or 0) if name in rank.functions else 0
