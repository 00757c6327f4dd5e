"""Time goes into reading and writing files through MPI."""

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
    spent = time_in_class(work, "io")
    if spent is None:
        return None
    ranks, names = spent.ranks, spent.functions
    return Finding(
        kind="mpi_io",
        verdict="inefficient",
        confidence="high",
        summary=f"{spent.seconds / work.core_seconds:.0%} of the time goes into MPI-IO",
        evidence=(("Waiting", f"{rank_list(ranks)}{costliest_call(ranks, names)}"),),
        advice="write less often and in larger, collective pieces; check the file's striping",
        waiting=numbers(ranks),
        wasted_core_seconds=spent.wasted_seconds,
    )
