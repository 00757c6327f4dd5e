"""Every rank waits in a point-to-point call, so none is left to complete another's."""

from mpitrace.analysis.result import Finding
from mpitrace.analysis.stall import Stall


def explain(stall: Stall) -> Finding | None:
    if not stall.waiters:
        return None
    functions = {activity.function for activity in stall.waiters}
    if functions == {"MPI_Send"}:
        advice = "a large MPI_Send waits for its receive: use MPI_Sendrecv, or post MPI_Irecv first"
    else:
        advice = "check that each receive has a send before it, with the same tag and communicator"
    # With sends on one side and receives on the other, a huge message could be on its way.
    is_one_sided = functions in ({"MPI_Recv"}, {"MPI_Probe"}, {"MPI_Send"}, {"MPI_Ssend"})
    is_one_sided = is_one_sided and len(stall.waiters) > 1
    return stall.finding(
        "point_to_point_deadlock",
        "high" if is_one_sided else "medium",
        "every rank waits for another, and none can go on",
        advice,
        unknowns=["which rank waits for which"],
    )
