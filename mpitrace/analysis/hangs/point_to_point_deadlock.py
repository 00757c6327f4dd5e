"""Every rank waits in a point-to-point call, so none is left to complete another's."""

from mpitrace.analysis import waits
from mpitrace.analysis.hangs import wait_cycle
from mpitrace.analysis.hangs.proof import calls_cannot_match
from mpitrace.analysis.stall import Deadlock, Hang, Stall


class PointToPointDeadlock(Deadlock):
    kind = "point_to_point_deadlock"
    # A send and a receive agree in ranks and tag.
    has_pair: bool


def explain(stall: Stall) -> Hang | None:
    if not stall.waiters:
        return None
    has_pair = waits.has_matching_pair(stall.waiters)
    if not has_pair and (cycle := waits.likely_cycle(stall.waiters)):
        return wait_cycle.finding(stall, cycle)
    functions = {activity.function for activity in stall.waiters}
    # With sends on one side and receives on the other, a huge message could be on its way.
    is_one_way = functions in ({"MPI_Recv"}, {"MPI_Probe"}, {"MPI_Send"}, {"MPI_Ssend"})
    return PointToPointDeadlock(
        stall,
        [],
        has_pair,
        verdict="hung",
        confidence="high" if is_one_way and len(stall.waiters) > 1 else "medium",
        unknowns=[] if any(map(waits.transfers, stall.waiters)) else ["peers"],
        proof="unmatched_calls" if calls_cannot_match(stall) else None,
    )
