"""Time goes into asking again and again whether a message has come."""

from collections import defaultdict
from dataclasses import replace
from statistics import fmean, median

from mpitrace.analysis.efficiency import node_peaks, shares_over_time
from mpitrace.analysis.phrases import at, numbers, subject, whereabouts
from mpitrace.analysis.result import ACCEPTABLE_EFFICIENCY, Confidence, Fact, Finding
from mpitrace.analysis.sites import costliest_call, hottest_functions, program_site
from mpitrace.analysis.workload import NOTABLE_SHARE, Workload, time_in_class, hidden_share, run_queue_share
from mpitrace.output.wording import duration, plural, rank_list, count
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS, function_class
from mpitrace.profile.model import FunctionStats, Location, Rank


def find(work: Workload) -> Finding | None:
    spent = time_in_class(work, "poll")
    if spent is None:
        return None
    pollers, names = spent.ranks, spent.functions
    return Finding(
        kind="polling",
        verdict="inefficient",
        confidence="medium",
        summary=f"{subject(pollers, 'spends its', 'spend their')} time polling",
        evidence=(("Waiting", f"{rank_list(pollers)}{costliest_call(pollers, names)}"),),
        advice="do useful work between polls, or send earlier; a blocking wait saves only power",
        waiting=numbers(pollers),
        wasted_core_seconds=spent.wasted_seconds,
    )
