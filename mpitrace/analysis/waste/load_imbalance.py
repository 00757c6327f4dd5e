"""Some ranks have more to do than the others, which wait for them."""

from statistics import fmean

from mpitrace.analysis.phrases import numbers, subject, whereabouts
from mpitrace.analysis.result import ACCEPTABLE_EFFICIENCY, Finding
from mpitrace.analysis.sites import costliest_call, hottest_functions
from mpitrace.analysis.workload import NOTABLE_SHARE, Workload, hidden_share, run_queue_share
from mpitrace.output.wording import plural, rank_list


def find(work: Workload) -> Finding | None:
    if work.efficiency.load_balance is None:
        return None
    mean, peak = fmean(work.shares), max(work.shares)
    pairs = list(zip(work.ranks, work.shares, strict=True))
    busy = [(rank, share) for rank, share in pairs if share > (mean + peak) / 2]
    rest = [(rank, share) for rank, share in pairs if share <= (mean + peak) / 2]
    if not busy or not rest:
        return None
    # It must hold with every doubt resolved in the busy ranks' favour.
    least = [share * (1 - hidden_share(rank)) * (1 - run_queue_share(rank)) for rank, share in busy]
    most = [share + (1 - share) * hidden_share(rank) for rank, share in rest]
    certain_waste = max(least) - fmean(least + most)
    is_lopsided = certain_waste > (1 - ACCEPTABLE_EFFICIENCY) * max(least)
    if peak - mean < NOTABLE_SHARE or not (is_lopsided or certain_waste >= NOTABLE_SHARE):
        return None
    culprits, waiting = [rank for rank, _ in busy], [rank for rank, _ in rest]
    busy_share, rest_share = fmean(share for _, share in busy), fmean(share for _, share in rest)
    if len(culprits) > len(waiting):
        summary = f"{subject(waiting, 'has', 'have')} too little work, and must wait for the rest"
    else:
        others = f"{plural(len(waiting), 'rank')} wait{'s' * (len(waiting) == 1)}"
        summary = f"{subject(culprits, 'has', 'have')} the most work and {others} in MPI"
    facts = [
        ("Culprit", f"{whereabouts(culprits)}: busy {busy_share:.0%} of the time"),
        *hottest_functions(culprits),
        ("Waiting", f"{rank_list(waiting)}: busy {rest_share:.0%}{costliest_call(waiting)}"),
    ]
    return Finding(
        kind="load_imbalance",
        verdict="inefficient",
        confidence="high" if is_lopsided and not work.contended else "medium",
        summary=summary,
        evidence=tuple(facts),
        advice="spread the work more evenly; tuning MPI or the network will not help",
        culprits=numbers(culprits),
        waiting=numbers(waiting),
        wasted_core_seconds=(peak - mean) * work.core_seconds,
    )
