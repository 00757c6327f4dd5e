"""Who waits for whom, from the arguments of the calls in flight. It needs `--messages`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from mpitrace.analysis.activity import Activity
from mpitrace.analysis.workload import misses_calls
from mpitrace.profile.model import Rank, Transfer

# These return as soon as one of their requests is complete.
_WAIT_FOR_ONE = ("MPI_Waitany", "MPI_Waitsome")


@dataclass(frozen=True, slots=True)
class Wait:
    """One rank's wait for one other."""

    waiter: Activity
    transfer: Transfer
    peer: int
    # The call cannot return before the peer acts.
    is_certain: bool


def transfers(activity: Activity) -> tuple[Transfer, ...]:
    call = activity.rank.current_call
    return call.waits_for if call and activity.kind == "waiting" else ()


def certain_cycle(activities: Sequence[Activity]) -> list[Wait]:
    """Ranks of which none can go on before the next does, whatever the others do."""
    return _cycle([wait for wait in _waits(activities) if wait.is_certain])


def likely_cycle(activities: Sequence[Activity]) -> list[Wait]:
    """A cycle through any transfers of the calls. Sends often complete, so it prefers receives."""
    waits = list(_waits(activities))
    likelier = [wait for wait in waits if wait.is_certain or wait.transfer.direction == "receive"]
    return _cycle(likelier) or _cycle(waits)


def has_matching_pair(activities: Sequence[Activity]) -> bool:
    """Whether a rank waits for a lone transfer whose counterpart is posted as well."""
    return any(len(every) == 1 and not unmatched for _, every, unmatched in _matching(activities))


def each_lacks_a_counterpart(activities: Sequence[Activity]) -> bool:
    """Whether every call's transfers were all read, and it needs one that no other call matches."""
    # A receive from any source is looked at from the sender's side.
    for activity, every, unmatched in _matching(activities):
        if not unmatched or any(each.peer is None for each in every):
            return False
        if activity.function in _WAIT_FOR_ONE and len(unmatched) < len(every):
            return False
    return True


def _matching(
    activities: Sequence[Activity],
) -> Iterator[tuple[Activity, Sequence[Transfer], Sequence[Transfer]]]:
    """Each with its transfers, and those with no counterpart posted. Communicators are unknown."""
    posted: defaultdict[tuple[object, ...], set[object]] = defaultdict(set)
    for activity in activities:
        for each in transfers(activity):
            posted[activity.rank.rank, each.direction, each.peer].add(each.tag)

    def matches(rank: int | None, transfer: Transfer) -> bool:
        opposite = "receive" if transfer.direction == "send" else "send"
        return any(
            transfer.tag in ("any", None) or not tags.isdisjoint((transfer.tag, "any", None))
            for peer in (rank, "any")
            if (tags := posted.get((transfer.peer, opposite, peer)))
        )

    for activity in activities:
        every = transfers(activity)
        yield activity, every, [each for each in every if not matches(activity.rank.rank, each)]


def _waits(activities: Sequence[Activity]) -> Iterator[Wait]:
    """Who waits for whom. A transfer whose counterpart is posted is complete, or under way."""
    addressees = {each.rank.rank: _addressees(each.rank) for each in activities if transfers(each)}
    for activity, every, unmatched in _matching(activities):
        number, call = activity.rank.rank, activity.rank.current_call
        has_one_peer = len({each.peer for each in every}) == 1 and len(unmatched) == len(every)
        needs_all = call is not None and call.function not in _WAIT_FOR_ONE
        for each in unmatched if number is not None else ():
            if isinstance(each.peer, int):
                sent_to = addressees.get(each.peer) if each.direction == "receive" else None
                was_never_sent = sent_to is not None and number not in sent_to
                is_certain = has_one_peer or (needs_all and was_never_sent)
                yield Wait(activity, each, each.peer, is_certain)


def _addressees(rank: Rank) -> set[int] | None:
    """Every rank that it has sent to since its start, if that is known."""
    seen = rank.coverage
    has_gaps = seen.undecoded or seen.unhooked or rank.unplaced_messages or misses_calls(rank)
    is_untranslated = any(peer.communicator for peer in rank.peers)
    if not (seen.from_start and seen.has_arguments) or has_gaps or is_untranslated:
        return None
    return {peer.rank for peer in rank.peers}


def _cycle(waits: Sequence[Wait]) -> list[Wait]:
    """One cycle, from its lowest rank. Takes linear time, and no recursion."""
    edges: dict[tuple[int | None, int | None], Wait] = {}
    graph = TopologicalSorter({wait.waiter.rank.rank: () for wait in waits})
    for wait in waits:
        edges.setdefault((wait.waiter.rank.rank, wait.peer), wait)
        graph.add(wait.peer, wait.waiter.rank.rank)
    try:
        graph.prepare()
    except CycleError as error:
        numbers = error.args[1]
        cycle, lowest = [edges[pair] for pair in pairwise(numbers)], numbers.index(min(numbers))
        return cycle[lowest:] + cycle[:lowest]
    return []
