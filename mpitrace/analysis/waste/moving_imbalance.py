"""The totals are even, but at each moment some other rank is the one that is waited for."""

from mpitrace.analysis.sites import costliest_site
from mpitrace.analysis.workload import NOTABLE_SHARE, Waste, Workload


class MovingImbalance(Waste):
    kind = "moving_imbalance"
    # The useful shares of the busiest rank of each moment, and of the busiest overall.
    momentary_peak: float
    overall_peak: float


def find(work: Workload) -> Waste | None:
    figures = work.efficiency
    if figures.transfer is None or figures.communication is None:
        return None
    wasted = figures.transfer - figures.communication
    # The largest of many noisy figures is well above their mean, even when all are equal.
    is_clear = figures.exact and not work.contended
    threshold = NOTABLE_SHARE if is_clear else 2.5 * NOTABLE_SHARE
    if wasted < threshold:
        return None
    return MovingImbalance(
        momentary_peak=figures.transfer,
        overall_peak=figures.communication,
        site=costliest_site(work.ranks),
        confidence="medium" if is_clear else "low",
        waiting=work.ranks,
        wasted_core_seconds=wasted * work.core_seconds,
        unknowns=work.contention_unknowns,
    )
