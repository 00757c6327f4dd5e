"""Where a job that makes progress loses time. Each rule is a module with `find(workload)`."""

from mpitrace.analysis.result import ACCEPTABLE_EFFICIENCY, Finding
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
from mpitrace.analysis.workload import Workload


def find(work: Workload) -> list[Finding]:
    """The costliest first, but a doubtful one after all others."""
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
        explained = sum(cause.wasted_core_seconds or 0.0 for cause in causes if cause)
        findings += [*causes, communication.find(work, explained)]
    return sorted(
        filter(None, findings),
        key=lambda finding: (finding.confidence == "low", -(finding.wasted_core_seconds or 0.0)),
    )
