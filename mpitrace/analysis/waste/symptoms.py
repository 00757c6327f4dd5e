"""Drops the findings about waiting in MPI that only follow from a cause outside it."""

from collections.abc import Sequence
from statistics import fmean

from mpitrace.analysis.efficiency import ACCEPTABLE_EFFICIENCY
from mpitrace.analysis.waste.cause import Cause, Delays
from mpitrace.analysis.workload import Waste, Workload


def imbalance_left(imbalance: Waste | None, work: Workload, delays: Delays) -> Waste | None:
    """It stands if its culprits would still be the busiest without the delays."""
    if not (imbalance and delays):
        return imbalance
    before, after = _lead(imbalance, work, {}), _lead(imbalance, work, delays)
    if after < min(1 - ACCEPTABLE_EFFICIENCY, before / 2):
        return None
    if after < before:
        imbalance.wasted_core_seconds *= after / before
    return imbalance


def unless_explained(waiting: Waste | None, causes: Sequence[Cause]) -> Waste | None:
    """Delays fall on each rank at other moments, so the others wait for about as long again."""
    caused = sum(cause.wasted_core_seconds for cause in causes if cause.is_erratic)
    return waiting if waiting and waiting.wasted_core_seconds > 2 * caused else None


def _lead(imbalance: Waste, work: Workload, delays: Delays) -> float:
    """The part of the culprits' work by which it exceeds the mean."""
    shares = {id(rank): max(share - delays.get(id(rank), 0.0), 0.0) for rank, share in work.useful}
    busy = fmean(shares.get(id(rank), 0.0) for rank in imbalance.culprits)
    return 1 - fmean(shares.values()) / busy if busy else 0.0
