"""Drops the findings about waiting in MPI that only follow from a cause outside it."""

from collections.abc import Sequence
from statistics import fmean

from mpitrace.analysis.waste.cause import Cause, CpuShortage, total_delays
from mpitrace.analysis.workload import NOTABLE_SHARE, Waste, Workload


def imbalance_left(
    imbalance: Waste | None, work: Workload, causes: Sequence[Cause]
) -> Waste | None:
    """It stands if its culprits would still be the busiest without the causes."""
    if not (imbalance and causes):
        return imbalance
    busy, mean = _shares(imbalance, work, [])
    own_busy, own_mean = _shares(imbalance, work, causes)
    if own_busy <= own_mean or busy <= mean:
        return None
    # A want of CPUs stretches all of the work, and so changes only the proportions.
    added = _shares(imbalance, work, [each for each in causes if not isinstance(each, CpuShortage)])
    lead = 1 - own_mean / own_busy
    left = min(lead / (1 - mean / busy), (added[0] - added[1]) / (busy - mean), 1.0)
    imbalance.wasted_core_seconds *= left
    is_notable = imbalance.wasted_core_seconds >= 2 * NOTABLE_SHARE * work.core_seconds
    return imbalance if left >= 0.5 or is_notable else None


def unless_explained(waiting: Waste | None, causes: Sequence[Cause]) -> Waste | None:
    """Delays fall on each rank at other moments, so the others wait for about as long again."""
    caused = sum(cause.wasted_core_seconds for cause in causes if cause.is_erratic)
    return waiting if waiting and waiting.wasted_core_seconds > 2 * caused else None


def _shares(imbalance: Waste, work: Workload, causes: Sequence[Cause]) -> tuple[float, float]:
    """The mean useful shares of its culprits and of all ranks, less what the causes take."""
    delays = total_delays(causes)
    shares = {id(rank): max(share - delays.get(id(rank), 0.0), 0.0) for rank, share in work.useful}
    return fmean(shares[id(rank)] for rank in imbalance.culprits), fmean(shares.values())
