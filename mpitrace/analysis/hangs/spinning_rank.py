"""A rank runs round a loop of its own that changes nothing."""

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
    spinning = stall.of("spinning")
    # It may spin on shared memory, for a rank that is still at work.
    if not spinning or stall.of("computing", "doing I/O", "moving data"):
        return None
    ranks = ranks_of(spinning)
    return stall.finding(
        "spinning_rank",
        "medium",
        f"{subject(ranks, 'spins in its', 'spin in their')} own code{stall.and_others_wait}",
        "read that loop's condition: what should change it, and why has that not happened?",
        spinning,
        [
            *grouped("Culprit", spinning, with_processes=True),
            ("Evidence", "it keeps coming back to the same registers and the same stack"),
        ],
    )
