"""A rank waits for a lock, whose holder waits for that rank or has finalized."""

from collections.abc import Sequence

from mpitrace.analysis.hangs.deadlock import Deadlock, Knot
from mpitrace.analysis.hangs.habits import sole_departure
from mpitrace.analysis.stall import Hang
from mpitrace.analysis.waits.graph import LOCKS
from mpitrace.analysis.waits.model import Action


class HeldLock(Deadlock, kw_only=True):
    kind = "held_lock"
    asked: Action
    # The locks in its way, and what the first one's holder does, where those are known.
    held: Sequence[Action] = ()
    holder: Action | None = None


class HeldOutside(Deadlock, kw_only=True):
    """A rank waits outside MPI, on a file's lock or a shared mutex."""

    kind = "held_lock"
    asked: Action
    holder: Action


class BlockedOnRank(HeldOutside):
    """The same on a pipe or a socket, where either end may be at fault."""

    kind = "blocked_rank"


def of_knot(knot: Knot) -> Hang | None:
    graph = knot.graph
    locks = [
        e.action for own in knot.core.values() for e in own if e.action.operation.kind == "lock"
    ]
    if not locks:
        return None
    asked = next((each for each in locks if each.activity.kind == "blocked"), locks[0])
    if asked.activity.kind == "blocked":
        return _outside_mpi(knot, asked)
    held = graph.one_sided.holders(asked)
    if not held:
        return HeldLock(
            knot.stall,
            [],
            verdict="hung",
            confidence="medium",
            unknowns=["lock_holder"],
            sides=(asked,),
            asked=asked,
        )
    holder = graph.whereabouts(held[0].number)
    # A shared lock is often kept for long on purpose, and a holder that waits for a message or
    # another lock may be the victim. Then the other side is as likely to be at fault.
    is_plain = held[0].operation.is_exclusive is not False and not any(
        need.is_pairwise or need.action.operation.kind == "lock"
        for need in knot.needs.get(holder.number, ())
    )
    named = {each.number for each in held}
    if not is_plain:
        named |= {need.peer for need in knot.core.get(holder.number, ()) if need.peer is not None}
        named |= {asked.number} if len(named) == 1 else set()
    is_sure = len(held) == 1 and held[0].operation.is_exclusive is not None
    departure = sole_departure(graph.calls, [*named, asked.number])
    if departure:
        named.add(departure.number)
    return HeldLock(
        knot.stall,
        knot.activities(*sorted(named & graph.calls.activities.keys())),
        verdict="hung",
        confidence="high" if is_sure else "medium",
        sides=(held[0], asked),
        departure=departure,
        asked=asked,
        held=held,
        holder=holder,
    )


def _outside_mpi(knot: Knot, asked: Action) -> Hang:
    assert isinstance(asked.peer, int)
    holder, held = knot.graph.whereabouts(asked.peer), asked.activity.snapshots[-1].holder
    is_lock = held is not None and held.holds in LOCKS
    is_plain = is_lock and holder.operation.kind in ("collective", "other")
    return (HeldOutside if is_lock else BlockedOnRank)(
        knot.stall,
        knot.activities(*sorted({holder.number, holder.number if is_plain else asked.number})),
        verdict="hung",
        confidence="high",
        sides=(asked,),
        asked=asked,
        holder=holder,
    )
