"""Where a job that makes progress loses time. Each rule is a module with `find(workload)`."""

from mpitrace.analysis.efficiency import ACCEPTABLE_EFFICIENCY
from mpitrace.analysis.waste import (
    communication,
    cpu_shortage,
    hot_spot,
    io_wait,
    kernel_time,
    load_imbalance,
    memory_pressure,
    moving_imbalance,
    mpi_io,
    polling,
    serial_io,
    short_calls,
    slow_node,
    symptoms,
    tiny_messages,
)
from mpitrace.analysis.waste.cause import Cause, total_delays
from mpitrace.analysis.workload import Waste, Workload


def find(work: Workload, may_be_deadlocked: bool) -> list[Waste]:
    """The costliest first, and those of low confidence last."""
    causes = _causes(work)
    found: list[Waste] = [*causes]
    if (work.efficiency.parallel or 0.0) < ACCEPTABLE_EFFICIENCY and work.ranks:
        found += _in_mpi(work, causes)
    found.sort(key=_order)
    if may_be_deadlocked or work.misses_calls:
        # A rank that looks idle may be stuck, and one that looks busy may be in an untraced call.
        for finding in found:
            if isinstance(finding, load_imbalance.Imbalance | moving_imbalance.MovingImbalance):
                finding.confidence = "low"
    return found


def _causes(work: Workload) -> list[Cause]:
    """Waiting in MPI is where these show, and not where they begin."""
    memory, io = memory_pressure.find(work), serial_io.find(work)
    storage = io_wait.find(work, total_delays([memory, io]))
    kernel = kernel_time.find(work, total_delays([memory, io, storage]))
    return [*cpu_shortage.find(work), *filter(None, [memory, io, storage, kernel])]


def _in_mpi(work: Workload, causes: list[Cause]) -> list[Waste]:
    imbalance, moving = (
        slow_node.find(work) or load_imbalance.find(work),
        moving_imbalance.find(work),
    )
    calls = [
        hot_spot.find(work),
        tiny_messages.find(work) or short_calls.find(work),
        polling.find(work),
        mpi_io.find(work),
    ]
    explained = sum(each.wasted_core_seconds for each in (imbalance, moving, *calls) if each)
    findings = [
        symptoms.imbalance_left(imbalance, work, causes),
        symptoms.unless_explained(moving, causes),
        *calls,
        symptoms.unless_explained(communication.find(work, explained), causes),
    ]
    return list(filter(None, findings))


def _order(finding: Waste) -> tuple[bool, bool, float]:
    # Memory that is running out has cost nothing yet, but will cost the whole job.
    is_fatal = isinstance(finding, memory_pressure.MemoryPressure) and finding.growth is not None
    return finding.confidence == "low", not is_fatal, -finding.wasted_core_seconds
