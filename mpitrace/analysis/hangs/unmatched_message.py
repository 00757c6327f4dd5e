"""A send or a receive waits for a rank that has finalized, or that is in a collective."""

from collections import Counter
from collections.abc import Sequence

from mpitrace.analysis.finding import Unknown
from mpitrace.analysis.hangs.deadlock import Deadlock, Knot
from mpitrace.analysis.hangs.habits import sole_departure
from mpitrace.analysis.hangs.near_miss import Strays
from mpitrace.analysis.stall import Hang
from mpitrace.analysis.waits.model import Action, Need
from mpitrace.profile.model import Rank


class UnmatchedMessage(Deadlock, kw_only=True):
    kind = "unmatched_message"
    awaited: Action
    # What its peer does, if that is one rank, and all the ranks that are in that same collective.
    peer: Action | None = None
    gathered: Sequence[Rank] = ()
    # That collective lacks the waiting rank.
    is_missed: bool = False
    # A message for the waiting rank that it has not taken.
    stray: Action | None = None


class EndlessPolling(UnmatchedMessage):
    kind = "endless_polling"


def of_named_peer(knot: Knot) -> Hang | None:
    if not (ends := knot.dead_ends):
        return None
    graph = knot.graph
    pairs = {(need.action.number, need.peer or 0) for need in ends}
    shares = Counter(number for pair in pairs for number in set(pair))
    departure = sole_departure(graph.calls, shares)
    changed = departure and departure.number

    def weight(need: Need) -> tuple[bool, int, bool, float]:
        """Later waits are more often the effects of earlier ones."""
        pair = need.action.number, need.peer or 0
        began = need.action.operation.at or 0.0
        return changed in pair, max(map(shares.__getitem__, pair)), pair[1] in graph.ended, -began

    need = max(ends, key=weight)
    waiter, peer = need.action, graph.whereabouts(need.peer or 0)
    named = {waiter.number, peer.number}
    meeting = graph.collectives.meeting_of.get(peer)
    is_only_end = any(shares[number] == len(pairs) for number in named)
    unknowns: list[Unknown] = [] if changed in named else ["extra_or_skipped_call"]
    return _kind(waiter)(
        knot.stall,
        knot.activities(*sorted(named)),
        verdict="hung",
        confidence="high" if is_only_end else "medium",
        unknowns=unknowns if need.is_pending else [*unknowns, "pending_transfer"],
        sides=(waiter, peer),
        departure=departure if changed in named else None,
        awaited=waiter,
        peer=peer,
        gathered=[each.rank for each in meeting.calls] if meeting and not meeting.clash else (),
        is_missed=meeting is not None and meeting.has_members and waiter.number in meeting.absent,
        stray=_stray(knot, waiter),
    )


def of_unnamed_peer(knot: Knot) -> Hang | None:
    """The receive takes any source, or its peer was not read."""
    awaited = [e.action for needs in knot.core.values() for e in needs if e.is_pairwise]
    if not awaited:
        return None
    waiter, waiters = awaited[0], dict.fromkeys(each.number for each in awaited)
    departure = sole_departure(knot.graph.calls, knot.graph.calls.members(waiter.communicator))
    is_polling = waiter.activity.kind == "polling"
    named = list(waiters) if waiter.peer == "any" or is_polling else []
    if len(named) == len(knot.stall.activities) > 1:
        named = []
    if named and departure:
        named.append(departure.number)
    return _kind(waiter)(
        knot.stall,
        knot.activities(*sorted(named)),
        verdict="hung",
        confidence="medium",
        unknowns=["peers"] if waiter.peer is None else [] if departure else ["sender"],
        sides=(waiter,),
        departure=departure,
        awaited=waiter,
        stray=_stray(knot, waiter),
    )


def _kind(waiter: Action) -> type[UnmatchedMessage]:
    return EndlessPolling if waiter.activity.kind == "polling" else UnmatchedMessage


def _stray(knot: Knot, waiter: Action) -> Action | None:
    is_receive = waiter.operation.kind in ("receive", "probe")
    return next(iter(Strays(knot).sent_to(waiter.number)), None) if is_receive else None
