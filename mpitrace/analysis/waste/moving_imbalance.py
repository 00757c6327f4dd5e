"""The totals are even, but at each moment some other rank is the one that is waited for."""

from mpitrace.analysis.phrases import numbers
from mpitrace.analysis.result import Finding
from mpitrace.analysis.sites import costliest_call
from mpitrace.analysis.workload import NOTABLE_SHARE, Workload


def find(work: Workload) -> Finding | None:
    figures = work.efficiency
    if figures.transfer is None or figures.communication is None:
        return None
    wasted = figures.transfer - figures.communication
    # The largest of many noisy figures is well above their mean, even when all are equal.
    is_clear = figures.exact and not work.contended
    threshold = NOTABLE_SHARE if is_clear else 2.5 * NOTABLE_SHARE
    if wasted < threshold:
        return None
    return Finding(
        kind="moving_imbalance",
        verdict="inefficient",
        confidence="medium" if is_clear else "low",
        summary="the ranks take turns at being the one that the others wait for",
        evidence=(
            (
                "Evidence",
                f"the busiest rank of each moment is busy {figures.transfer:.0%} of the time, "
                f"but no rank more than {figures.communication:.0%} overall",
            ),
            ("Waiting", f"all ranks in turn{costliest_call(work.ranks)}"),
        ),
        advice="rebalance as the work moves, or synchronize less often; it is not the network",
        waiting=numbers(work.ranks),
        wasted_core_seconds=wasted * work.core_seconds,
        unknowns=work.contention_doubts,
    )
