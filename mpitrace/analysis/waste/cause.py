"""What the findings about a rank's surroundings have in common."""

from collections.abc import Iterable, Mapping
from typing import ClassVar

from mpitrace.analysis.workload import Waste, Workload

# By the `id` of a rank, a share of its time.
Delays = Mapping[int, float]


class Cause(Waste, kw_only=True):
    """It slows ranks down from outside MPI. The others' waiting for them is only its symptom."""

    # Whether it strikes each rank at moments of its own, and not in step with the program.
    is_erratic: ClassVar[bool] = True
    delays: Delays


def total_delays(causes: Iterable[Cause | None]) -> dict[int, float]:
    total: dict[int, float] = {}
    for cause in filter(None, causes):
        for rank, share in cause.delays.items():
            total[rank] = total.get(rank, 0.0) + share
    return total


def lost_core_seconds(work: Workload, delays: Delays) -> float:
    """What all ranks would gain without the delays, since they go at the busiest one's pace."""
    peak = max((share - delays.get(id(rank), 0.0) for rank, share in work.useful), default=0.0)
    return (work.busiest_share - max(peak, 0.0)) * work.core_seconds


class CpuShortage(Cause, kw_only=True):
    """Ranks are ready to run, and have no CPU."""

    # By the `id` of a rank, the part of its time in the run queue that this accounts for.
    queued: Delays

    @staticmethod
    def costs(work: Workload, queued: Delays) -> tuple[Delays, float]:
        """The delays, and the wasted core seconds."""
        # A rank that is waiting for another loses nothing by having no CPU.
        useful = {id(rank): share for rank, share in work.useful}
        delays = {rank: share * useful.get(rank, 1.0) for rank, share in queued.items()}
        own = sum(delays.get(id(rank), 0.0) * rank.observed_seconds for rank in work.everyone)
        return delays, max(own, lost_core_seconds(work, delays))
