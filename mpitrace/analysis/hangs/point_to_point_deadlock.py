"""Ranks wait for each other's messages."""

from collections.abc import Sequence

from mpitrace.analysis.finding import Unknown
from mpitrace.analysis.hangs.deadlock import Deadlock, Knot
from mpitrace.analysis.hangs.habits import sole_departure
from mpitrace.analysis.stall import Hang
from mpitrace.analysis.waits.knots import cycle_in
from mpitrace.analysis.waits.model import Need


class WaitCycle(Deadlock, kw_only=True):
    """Each waits for the next, and the last for the first."""

    kind = "point_to_point_deadlock"
    cycle: Sequence[Need]


class PointToPointDeadlock(Deadlock, kw_only=True):
    """No cycle can be traced, because peers are not known or calls seem to match."""

    kind = "point_to_point_deadlock"
    # A send and a receive agree in ranks and tag.
    has_pair: bool


def of_knot(knot: Knot) -> Hang | None:
    if not knot.cycles:
        return None
    needs, transfers = knot.cycles[0], knot.graph.transfers
    cycle = cycle_in(needs)
    has_pair = any(
        not need.is_pending and need.peer is not None and transfers.has_counterpart(need.action)
        for need in cycle
    )
    if cycle and not has_pair:
        return _cycle(knot, cycle, list(needs))
    sides = [own[0].action for own in needs.values()]
    is_unread = any(each.peer is None for each in sides)
    if is_unread and (len(needs) < len(knot.stall.activities) or knot.stall.of("polling")):
        # They may just as well wait for the ranks that are in other calls.
        return None
    return PointToPointDeadlock(
        knot.stall,
        [],
        verdict="hung",
        confidence="high",
        unknowns=["peers"] if is_unread else [],
        sides=sides,
        has_pair=has_pair,
    )


def _cycle(knot: Knot, cycle: Sequence[Need], entangled: Sequence[int]) -> Hang:
    """`entangled` are the ranks of this cycle and of all that cross it."""
    is_traced = all(need.is_pending for need in cycle)
    unknowns: list[Unknown] = [] if is_traced else ["pending_transfer"]
    return WaitCycle(
        knot.stall,
        knot.activities(*(need.action.number for need in cycle), *entangled),
        verdict="hung",
        confidence="high" if is_traced else "medium",
        unknowns=unknowns,
        proof="cycle",
        sides=[need.action for need in cycle],
        departure=sole_departure(knot.graph.calls, entangled),
        cycle=cycle,
    )
