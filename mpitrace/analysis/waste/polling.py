"""Time goes into asking again and again whether a message has come."""

from mpitrace.analysis.phrases import numbers, subject
from mpitrace.analysis.result import Finding
from mpitrace.analysis.sites import costliest_call
from mpitrace.analysis.workload import Workload, time_in_class
from mpitrace.output.wording import rank_list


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
