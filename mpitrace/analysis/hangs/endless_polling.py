"""Ranks poll for something that never comes, and none does anything else."""

from mpitrace.analysis.activity import has_timeout
from mpitrace.analysis.phrases import grouped, ranks_of, subject
from mpitrace.analysis.result import Finding
from mpitrace.analysis.stall import Stall
from mpitrace.profile.classes import FINALIZE_FUNCTIONS, function_class


def explain(stall: Stall) -> Finding | None:
    polling = stall.of("polling")
    if not polling:
        return None
    # Ranks in a collective wait for those that have not come; ranks in a receive may be the cause.
    rest = [activity for activity in stall.activities if activity.kind != "polling"]
    is_awaited = len(rest) > len(polling) and all(
        function_class(each.function or "") == "collective" or each.function in FINALIZE_FUNCTIONS
        for each in rest
    )
    culprits = polling if is_awaited else []
    is_timed = any(has_timeout(snapshot) for each in polling for snapshot in each.snapshots)
    return stall.finding(
        "endless_polling",
        "medium",
        f"{subject(ranks_of(polling), 'polls', 'poll')} for something that does not come",
        "find the send that should match the request or probe: its peer, tag and communicator",
        culprits,
        grouped("Culprit", culprits, with_processes=True),
        verdict="inconclusive" if is_timed else "hung",
        unknowns=["whether the polls succeed: their results are not read"],
    )
