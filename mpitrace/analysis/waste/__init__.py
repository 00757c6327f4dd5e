"""Where a job that makes progress loses time. Each rule is a module with `find(workload)`."""

from mpitrace.analysis.efficiency import ACCEPTABLE_EFFICIENCY
from mpitrace.analysis.waste import (
    communication,
    core_contention,
    hot_spot,
    load_imbalance,
    moving_imbalance,
    mpi_io,
    polling,
    short_calls,
    slow_node,
    tiny_messages,
)
from mpitrace.analysis.workload import Waste, Workload


def find(work: Workload, may_be_deadlocked: bool) -> list[Waste]:
    """The costliest first, and those of low confidence last."""
    findings = [core_contention.find(work)]
    if (work.efficiency.parallel or 0.0) < ACCEPTABLE_EFFICIENCY and work.ranks:
        causes = [
            slow_node.find(work) or load_imbalance.find(work),
            moving_imbalance.find(work),
            hot_spot.find(work),
            tiny_messages.find(work) or short_calls.find(work),
            polling.find(work),
            mpi_io.find(work),
        ]
        explained = sum(cause.wasted_core_seconds for cause in causes if cause)
        findings += [*causes, communication.find(work, explained)]
    found = list(filter(None, findings))
    found.sort(key=lambda finding: (finding.confidence == "low", -finding.wasted_core_seconds))
    if may_be_deadlocked or work.misses_calls:
        # A rank that looks idle may be stuck, and one that looks busy may be in an untraced call.
        for finding in found:
            if isinstance(finding, load_imbalance.Imbalance | moving_imbalance.MovingImbalance):
                finding.confidence = "low"
    return found
