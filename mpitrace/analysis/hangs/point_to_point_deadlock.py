"""Every rank waits in a point-to-point call, so none is left to complete another's."""

from mpitrace.analysis import waits
from mpitrace.analysis.hangs import wait_cycle
from mpitrace.analysis.hangs.proof import calls_cannot_match
from mpitrace.analysis.result import Finding
from mpitrace.analysis.stall import Stall


def explain(stall: Stall) -> Finding | None:
    if not stall.waiters:
        return None
    has_pair = waits.has_matching_pair(stall.waiters)
    if not has_pair and (cycle := waits.likely_cycle(stall.waiters)):
        return wait_cycle.finding(stall, cycle)
    functions = {activity.function for activity in stall.waiters}
    if has_pair:
        advice = "a send and a receive agree in ranks and tag: check their communicators"
    elif functions == {"MPI_Send"}:
        advice = wait_cycle.SENDS_FIRST
    else:
        advice = "check that each receive has a send before it, with the same tag and communicator"
    # With sends on one side and receives on the other, a huge message could be on its way.
    is_one_sided = functions in ({"MPI_Recv"}, {"MPI_Probe"}, {"MPI_Send"}, {"MPI_Ssend"})
    is_one_sided = is_one_sided and len(stall.waiters) > 1
    peers = waits.awaited_facts(stall.waiters)
    unknown = "which rank waits for which, as a job under `mpitrace run --messages` would show"
    return stall.finding(
        "point_to_point_deadlock",
        "high" if is_one_sided else "medium",
        "every rank waits for another, and none can go on",
        advice,
        facts=peers,
        unknowns=[] if peers else [unknown],
        proof="unmatched_calls" if calls_cannot_match(stall) else None,
    )
