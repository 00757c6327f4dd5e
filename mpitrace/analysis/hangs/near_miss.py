"""A send and a receive would match, but for their tags, their communicators or one's peer."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from mpitrace.analysis.hangs.deadlock import Deadlock, Knot
from mpitrace.analysis.hangs.habits import sole_departure
from mpitrace.analysis.stall import Hang
from mpitrace.analysis.waits.model import Action, Need
from mpitrace.profile.model import Rank
from mpitrace.profile.operations import Channel
from mpitrace.profile.values import line_key

Difference = Literal["tag", "communicator", "destination", "source"]

# Of one rank's unmatched operations, so many are tried against each that is awaited.
_MAX_TRIED = 32


class Pair(NamedTuple):
    send: Action
    receive: Action
    difference: Difference


class NearMiss(Deadlock, kw_only=True):
    pair: Pair
    # The other ranks that are in such a pair.
    likewise: Sequence[Rank]
    # The last receive from the same line and peer that had its send.
    agreed: Channel | None


class TagMismatch(NearMiss):
    kind = "tag_mismatch"


class MessageMismatch(NearMiss):
    kind = "argument_mismatch"


def of_knot(knot: Knot) -> Hang | None:
    cycles = [need for cycle in knot.cycles for needs in cycle.values() for need in needs]
    awaited = [each for each in (*knot.dead_ends, *cycles) if each.action.peer is not None]
    awaited += (e for needs in knot.core.values() for e in needs if e.action.peer == "any")
    strays = Strays(knot) if awaited else None
    pairs = [pair for need in awaited if strays and (pair := strays.partner_of(need))]
    if not pairs:
        return None
    order = ("tag", "communicator", "destination", "source")
    difference = min({pair.difference for pair in pairs}, key=order.index)
    pairs = [pair for pair in pairs if pair.difference == difference]
    ends = Counter(side.number for pair in pairs for side in pair[:2])
    pair = max(pairs, key=lambda each: (ends[each.send.number], ends[each.receive.number]))
    named = sorted({pair.send.number, pair.receive.number})
    others = sorted(ends.keys() - set(named))
    # With no rank common to the pairs, the fault is in code that all of them run.
    is_general = max(ends.values()) < len(pairs) and len({_shape(each) for each in pairs}) == 1
    return (TagMismatch if difference == "tag" else MessageMismatch)(
        knot.stall,
        knot.activities(*sorted(ends) if is_general else named),
        verdict="hung",
        confidence="high" if difference in ("tag", "communicator") else "medium",
        sides=pair[:2],
        departure=sole_departure(knot.graph.calls, named),
        pair=pair,
        likewise=[each.rank for each in knot.activities(*others)],
        agreed=_last_agreed(pair.receive) if difference == "tag" else None,
    )


class Strays:
    """The sends that nobody took and the receives that got nothing, by the ranks at their ends."""

    def __init__(self, knot: Knot) -> None:
        self._ended = knot.graph.ended
        # By whether it is a send, and by its own rank, its peer, or both.
        self._index: defaultdict[tuple[bool, object, object], list[Action]] = defaultdict(list)
        for each in knot.graph.transfers.unmatched():
            is_send = each.operation.kind == "send"
            for own, peer in ((each.number, each.peer), (each.number, None), (None, each.peer)):
                self._index[is_send, own, peer].append(each)

    def sent_to(self, number: int) -> list[Action]:
        return self._index.get((True, None, number), [])

    def partner_of(self, need: Need) -> Pair | None:
        # The same send can be known from several sources, and the first knows most about it.
        return next(self._pairs(need.action), None)

    def _pairs(self, action: Action) -> Iterator[Pair]:
        is_send, own = action.operation.kind == "send", action.number
        peer = None if action.peer == "any" else action.peer
        if action.operation.kind not in ("send", "receive", "probe"):
            return

        def tried(owner: object, its_peer: object) -> Iterator[tuple[Action, Action]]:
            for other in islice(self._index.get((not is_send, owner, its_peer), ()), _MAX_TRIED):
                yield (action, other) if is_send else (other, action)

        facing = [*tried(peer, own), *(tried(peer, "any") if is_send else ())]
        yield from (Pair(s, r, "tag") for s, r in facing if _differs(s, r) == (True, False))
        yield from (
            Pair(s, r, "communicator") for s, r in facing if _differs(s, r) == (False, True)
        )
        for send, receive in (*tried(peer, None), *tried(None, own)) if peer is not None else ():
            if _differs(send, receive) != (False, False):
                continue
            is_awaited, is_addressed = receive.peer == send.number, send.peer == receive.number
            if is_addressed == is_awaited or receive.peer == "any":
                continue
            if is_awaited and _has_switched(send, receive.number, self._ended):
                yield Pair(send, receive, "destination")
            elif is_addressed and _has_switched(receive, send.number, self._ended):
                yield Pair(send, receive, "source")


def _differs(send: Action, receive: Action) -> tuple[bool, bool] | None:
    """In the tag, and in the communicator. None if a tag is not known."""
    sent, awaited = send.operation.tag, receive.operation.tag
    if sent is None or awaited is None:
        return None
    are_known = send.communicator is not None and receive.communicator is not None
    return awaited not in (sent, "any"), are_known and send.communicator is not receive.communicator


def _has_switched(action: Action, other: int, ended: set[int]) -> bool:
    """Whether its peer looks like a slip for `other`, and not like one whose turn is to come."""
    members = action.communicator and action.communicator.members
    calls: Counter[object] = Counter()
    for channel in _same_line(action):
        peer = channel.operation.peer
        if members and isinstance(peer, int) and peer < len(members):
            calls[members[peer]] += channel.calls
    return calls[action.peer] == 1 and calls[other] > 0 if calls[other] else action.peer in ended


def _same_line(action: Action) -> Iterator[Channel]:
    operation, flight = action.operation, action.rank.flight
    for channel in flight.channels if flight else ():
        each = channel.operation
        is_alike = (each.kind, each.communicator) == (operation.kind, operation.communicator)
        if is_alike and line_key(each.location) == line_key(operation.location):
            yield channel


def _last_agreed(receive: Action) -> Channel | None:
    own = receive.operation
    earlier = (
        channel
        for channel in _same_line(receive)
        if channel.operation.peer == own.peer and channel.operation.tag not in (own.tag, None)
        if channel.last_at is not None
    )
    return max(earlier, key=lambda channel: channel.last_at or 0.0, default=None)


def _shape(pair: Pair) -> tuple[object, ...]:
    return pair.send.place.key, pair.receive.place.key
