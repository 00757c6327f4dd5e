"""The totals are even, but at each moment some other rank is the one that is waited for."""

from mpitrace.analysis.lateness import Latecomers, latecomers
from mpitrace.analysis.sites import costliest_site
from mpitrace.analysis.workload import NOTABLE_SHARE, Waste, Workload

# The share of the loss that the history shows, which collectives must account for to be its cause.
_MOST = 0.7


class MovingImbalance(Waste):
    kind = "moving_imbalance"
    # The useful shares of the busiest rank of each moment, and of the busiest overall.
    momentary_peak: float
    overall_peak: float
    # Where the evidence is from single collectives, and not from the history.
    late: Latecomers | None = None


def find(work: Workload) -> Waste | None:
    figures = work.efficiency
    if figures.communication is None:
        return None
    by_history = 0.0 if figures.transfer is None else figures.transfer - figures.communication
    by_collectives = _in_collectives(work)
    wasted = max(by_history, by_collectives)
    # The largest of many noisy figures is well above their mean, even when all are equal.
    is_clear = figures.exact and not work.contended
    threshold = NOTABLE_SHARE if is_clear else 2.5 * NOTABLE_SHARE
    if wasted < threshold:
        return None
    split = work.collectives if by_collectives >= _MOST * by_history else None
    return MovingImbalance(
        momentary_peak=figures.communication + wasted,
        overall_peak=figures.communication,
        late=latecomers(split) if split else None,
        site=next(iter(split.sites)) if split else costliest_site(work.ranks),
        confidence="medium" if is_clear else "low",
        waiting=work.ranks,
        wasted_core_seconds=wasted * work.core_seconds,
        unknowns=work.contention_unknowns,
    )


def _in_collectives(work: Workload) -> float:
    """The share of the time that is waiting for a rank's work, less what uneven totals explain."""
    if work.collectives is None or work.efficiency.load_balance is None:
        return 0.0
    waiting = sum(each.own_seconds for each in work.collectives.total.last.values())
    uneven = work.busiest_share - (work.efficiency.parallel or 0.0)
    return min(max(waiting / work.core_seconds - uneven, 0.0), 1 - work.busiest_share)
