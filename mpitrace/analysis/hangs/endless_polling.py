"""Ranks poll for something that never comes, and none does anything else."""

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
    return stall.finding(
        "endless_polling",
        "medium",
        f"{subject(ranks_of(polling), 'polls', 'poll')} for something that does not come",
        "find the send that should match the request or probe: its peer, tag and communicator",
        culprits,
        grouped("Culprit", culprits, with_processes=True),
        unknowns=["whether the polls succeed: their results are not read"],
    )
