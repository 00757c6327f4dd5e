"""Every rank that was seen waits, so the cause may lie with one that was not."""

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
    unread = stall.of("unknown")
    if not stall.unseen and not unread:
        return None
    if stall.unseen:
        cause = f"{plural(stall.unseen, 'rank')} of the job could not be seen"
        advice = "look at the whole job: `mpitrace diagnose --job ID`, or its launcher's --pid"
    else:
        cause = f"what {subject(ranks_of(unread), 'does', 'do')} could not be seen"
        advice = "run `mpitrace diagnose` on the live job, as root and with a longer --duration"
    return stall.finding(
        "unseen_ranks",
        "low",
        f"no progress was seen, and {cause}",
        advice,
        verdict="inconclusive",
    )
