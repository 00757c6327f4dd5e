"""Every rank waits in a point-to-point call, so none is left to complete another's."""

from collections import defaultdict
from dataclasses import replace
from statistics import fmean, median

from mpitrace.analysis.activity import TIMED_SLEEPS, Activity
from mpitrace.analysis.phrases import doing, grouped, numbers, ranks_of, subject
from mpitrace.analysis.result import Confidence, Finding
from mpitrace.analysis.stall import Stall
from mpitrace.output.wording import call_at, duration, plural, rank_list, run_list
from mpitrace.profile.classes import FINALIZE_FUNCTIONS, INIT_FUNCTIONS, function_class
from mpitrace.profile.summary import missing_ranks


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
