"""Who waits for whom, from the arguments of the calls in flight. It needs `--messages`."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from mpitrace.analysis.activity import Activity
from mpitrace.analysis.phrases import at
from mpitrace.analysis.result import Fact
from mpitrace.analysis.workload import misses_calls
from mpitrace.output.wording import plural
from mpitrace.profile.model import Rank, Transfer

# These return as soon as one of their requests is complete.
_WAIT_FOR_ONE = ("MPI_Waitany", "MPI_Waitsome")
_PEERS: dict[object, str] = {"any": "any rank", None: "an unknown rank"}
_TAGS: dict[object, str] = {"any": ", any tag", None: ""}
_LISTED_WAITS = 6
_LISTED_TRANSFERS = 3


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
    """Where calls have several transfers. A send often completes alone, so receives come first."""
    waits = list(_waits(activities))
    likelier = [wait for wait in waits if wait.is_certain or wait.transfer.direction == "receive"]
    return _cycle(likelier) or _cycle(waits)


def chain(cycle: Sequence[Wait]) -> str:
    """`0 -> 2 -> 1 -> 0`."""
    labels = [wait.waiter.rank.label for wait in cycle]
    if len(labels) > _LISTED_WAITS:
        labels[_LISTED_WAITS - 2 : -1] = ["..."]
    return " -> ".join([*labels, labels[0]])


def cycle_facts(cycle: Sequence[Wait]) -> list[Fact]:
    def line(wait: Wait) -> str:
        others = len(transfers(wait.waiter)) - 1
        beside = f" (and {plural(others, 'other transfer')})" if others else ""
        return _waiting(wait.waiter, _spelled(wait.transfer) + beside)

    if len(cycle) <= _LISTED_WAITS:
        return [("Cycle", line(wait)) for wait in cycle]
    first = [line(wait) for wait in cycle[: _LISTED_WAITS - 2]]
    gap = f"... {plural(len(cycle) - len(first) - 1, 'more rank')} ..."
    return [("Cycle", text) for text in (*first, gap, line(cycle[-1]))]


def awaited_facts(activities: Sequence[Activity]) -> list[Fact]:
    """What each of the first few waits for."""
    known = [activity for activity in activities if transfers(activity)]
    facts = []
    for activity in known[:_LISTED_WAITS]:
        every = transfers(activity)
        parts = [_spelled(transfer) for transfer in every[:_LISTED_TRANSFERS]]
        parts += [f"{len(every) - len(parts):,} more"] * (len(every) > len(parts))
        facts.append(("Peers", _waiting(activity, "; ".join(parts))))
    if rest := len(known) - len(facts):
        facts.append(("Peers", f"... {plural(rest, 'more rank')}, in the profile's waits_for"))
    return facts


def has_matching_pair(activities: Sequence[Activity]) -> bool:
    """Whether a rank waits for a lone transfer whose counterpart is posted as well."""
    posted = _Posted(activities)
    lone = (each for each in activities if len(transfers(each)) == 1)
    return any(posted.matches(each.rank.rank, transfers(each)[0]) for each in lone)


def each_lacks_a_counterpart(activities: Sequence[Activity]) -> bool:
    """Whether every call's transfers were all read, and it needs one that no other call matches."""
    posted = _Posted(activities)

    def lacks(activity: Activity) -> bool:
        every = transfers(activity)
        if not every or any(each.peer is None for each in every):
            return False
        # A receive from any source is looked at from the sender's side.
        unmatched = [not posted.matches(activity.rank.rank, each) for each in every]
        return all(unmatched) if activity.function in _WAIT_FOR_ONE else any(unmatched)

    return all(map(lacks, activities))


def _waiting(activity: Activity, what: str) -> str:
    call = activity.rank.current_call
    function = call.function if call else activity.function
    return f"rank {activity.rank.label} in {function}: {what}{at(activity.location)}"


def _spelled(transfer: Transfer) -> str:
    if transfer.peer is None and transfer.tag is None:
        return "a transfer that was not read"
    peer = _PEERS.get(transfer.peer, f"rank {transfer.peer}")
    tag = _TAGS.get(transfer.tag, f", tag {transfer.tag}")
    return f"{'send to' if transfer.direction == 'send' else 'receive from'} {peer}{tag}"


class _Posted:
    """The transfers of all calls in flight. Their communicators are not known."""

    def __init__(self, activities: Sequence[Activity]) -> None:
        self._tags: defaultdict[tuple[object, ...], set[object]] = defaultdict(set)
        for activity in activities:
            for each in transfers(activity):
                self._tags[activity.rank.rank, each.direction, each.peer].add(each.tag)

    def matches(self, rank: int | None, transfer: Transfer) -> bool:
        opposite = "receive" if transfer.direction == "send" else "send"
        keys = ((transfer.peer, opposite, rank), (transfer.peer, opposite, "any"))
        return any(
            transfer.tag in ("any", None) or not tags.isdisjoint((transfer.tag, "any", None))
            for key in keys
            if (tags := self._tags.get(key))
        )


def _waits(activities: Sequence[Activity]) -> Iterator[Wait]:
    """Leaves out a transfer whose counterpart is posted: it is complete, or under way."""
    posted = _Posted(activities)
    addressees = {each.rank.rank: _addressees(each.rank) for each in activities if transfers(each)}
    for activity in activities:
        every, number = transfers(activity), activity.rank.rank
        unmatched = [each for each in every if not posted.matches(number, each)]
        has_one_peer = len({each.peer for each in every}) == 1 and len(unmatched) == len(every)
        call = activity.rank.current_call
        needs_all = call is not None and call.function not in _WAIT_FOR_ONE
        for each in unmatched if number is not None else ():
            if isinstance(each.peer, int):
                sent_to = addressees.get(each.peer) if each.direction == "receive" else None
                was_never_sent = sent_to is not None and number not in sent_to
                is_certain = has_one_peer or (needs_all and was_never_sent)
                yield Wait(activity, each, each.peer, is_certain)


def _addressees(rank: Rank) -> set[int] | None:
    """Every rank that it has sent to since its start, if that is known."""
    has_gaps = (
        rank.unplaced_messages
        or rank.coverage.undecoded
        or rank.coverage.unhooked
        or misses_calls(rank)
    )
    if not (rank.coverage.from_start and rank.coverage.has_arguments) or has_gaps:
        return None
    if any(peer.communicator for peer in rank.peers):
        return None
    return {peer.rank for peer in rank.peers}


def _cycle(waits: Sequence[Wait]) -> list[Wait]:
    """One cycle, from its lowest rank. Takes linear time, and no recursion."""
    outgoing: defaultdict[int | None, list[Wait]] = defaultdict(list)
    for wait in waits:
        outgoing[wait.waiter.rank.rank].append(wait)
    untried = {number: iter(own) for number, own in outgoing.items()}
    for start in outgoing:
        if cycle := _walk(start, untried):
            lowest = min(range(len(cycle)), key=lambda at: cycle[at].waiter.rank.rank or 0)
            return cycle[lowest:] + cycle[:lowest]
    return []


def _walk(start: int | None, untried: Mapping[int | None, Iterator[Wait]]) -> list[Wait]:
    """Depth first. A wait that has been tried before led to no cycle."""
    path: list[Wait] = []
    depths = {start: 0}
    while True:
        here = path[-1].peer if path else start
        wait = next(untried.get(here, iter(())), None)
        if wait is None and not path:
            return []
        if wait is None:
            del depths[path.pop().peer]
        elif wait.peer in depths:
            return [*path[depths[wait.peer] :], wait]
        else:
            path.append(wait)
            depths[wait.peer] = len(path)
