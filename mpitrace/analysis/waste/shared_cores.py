"""More ranks than CPUs are bound to the same CPUs."""

from statistics import fmean

from mpitrace.analysis.resources import CpuGroup, run_queue_share
from mpitrace.analysis.waste.cause import CpuShortage, Delays
from mpitrace.analysis.waste.oversubscribed_threads import has_too_many_threads
from mpitrace.analysis.workload import CONTENDED_SHARE, Workload


class SharedCores(CpuShortage):
    kind = "shared_cores"
    run_queue_share: float
    crowded: list[CpuGroup]


def find(work: Workload, unexplained: Delays, groups: list[CpuGroup]) -> SharedCores | None:
    crowded = [
        group
        for group in groups
        if len(group.ranks) > group.cpu_count
        and any(unexplained[id(rank)] >= CONTENDED_SHARE for rank in group.ranks)
    ]
    if not crowded:
        return None
    queued: dict[int, float] = {}
    for group in crowded:
        most = 1 - group.cpu_count / len(group.ranks) if has_too_many_threads(group) else 1.0
        queued |= {id(rank): unexplained[id(rank)] * most for rank in group.ranks}
    culprits = [rank for group in crowded for rank in group.ranks]
    delays, wasted = CpuShortage.costs(work, queued)
    return SharedCores(
        fmean(map(run_queue_share, culprits)),
        crowded,
        confidence="high",
        culprits=culprits,
        queued=queued,
        delays=delays,
        wasted_core_seconds=wasted,
    )
