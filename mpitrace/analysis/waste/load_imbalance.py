"""Some ranks have more to do than the others, which wait for them."""

from statistics import fmean

from mpitrace.analysis.efficiency import ACCEPTABLE_EFFICIENCY, Shares
from mpitrace.analysis.excess import Excess, excess
from mpitrace.analysis.finding import Confidence
from mpitrace.analysis.places import UserPlace
from mpitrace.analysis.sites import costliest_site, hottest_functions
from mpitrace.analysis.waiting import Waiting
from mpitrace.analysis.waste.serial_io import Output, lone_output
from mpitrace.analysis.workload import NOTABLE_SHARE, Waste, Workload, hidden_share, run_queue_share
from mpitrace.profile.model import Rank


class Imbalance(Waste):
    kind = "load_imbalance"
    # The mean shares of useful time.
    culprits_share: float
    waiting_share: float
    hottest: list[tuple[UserPlace, float]]
    excess: list[Excess]
    # Of the waiting in synchronising collectives: how much, and the share that the culprits cause.
    came_last: tuple[float, float] | None = None
    # What a single culprit writes, and the others do not.
    output: Output | None = None

    @classmethod
    def of(cls, busy: Shares, rest: Shares, confidence: Confidence, wasted: float) -> "Imbalance":
        culprits, waiting = [rank for rank, _ in busy], [rank for rank, _ in rest]
        return cls(
            culprits_share=fmean(share for _, share in busy),
            waiting_share=fmean(share for _, share in rest),
            hottest=hottest_functions(culprits),
            excess=excess(culprits, waiting),
            site=costliest_site(waiting),
            confidence=confidence,
            culprits=culprits,
            waiting=waiting,
            wasted_core_seconds=wasted,
        )


def find(work: Workload) -> Waste | None:
    if work.efficiency.load_balance is None:
        return None
    mean, peak = fmean(share for _, share in work.useful), work.busiest_share
    busy = [(rank, share) for rank, share in work.useful if share > (mean + peak) / 2]
    rest = [(rank, share) for rank, share in work.useful if share <= (mean + peak) / 2]
    if not busy or not rest:
        return None
    # The imbalance must remain with every doubt resolved in the busy ranks' favour.
    least = [least_share(rank, share) for rank, share in busy]
    most = [share + (1 - share) * hidden_share(rank) for rank, share in rest]
    certain_waste = max(least) - fmean(least + most)
    is_lopsided = certain_waste > (1 - ACCEPTABLE_EFFICIENCY) * max(least)
    if peak - mean < NOTABLE_SHARE or not (is_lopsided or certain_waste >= NOTABLE_SHARE):
        return None
    confidence: Confidence = "high" if is_lopsided and not work.contended else "medium"
    finding = Imbalance.of(busy, rest, confidence, (peak - mean) * work.core_seconds)
    finding.came_last = _came_last(work, finding)
    if len(busy) == 1:
        finding.output = lone_output(finding.culprits[0], finding.waiting)
    return finding


def _came_last(work: Workload, finding: Imbalance) -> tuple[float, float] | None:
    total = work.collectives.total if work.collectives else Waiting()
    if total.waiting_seconds < NOTABLE_SHARE * finding.wasted_core_seconds:
        return None
    culprits = set(finding.culprit_numbers)
    caused = sum(each.caused_seconds for number, each in total.last.items() if number in culprits)
    return total.waiting_seconds, min(caused / total.waiting_seconds, 1.0)


def least_share(rank: Rank, share: float) -> float:
    """Its useful share, without the time that no sample saw or in which it had no CPU."""
    return share * (1 - hidden_share(rank)) * (1 - run_queue_share(rank))
