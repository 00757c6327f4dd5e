"""All the ranks of a node take longer than those of the other nodes."""

from collections import defaultdict
from statistics import fmean

from mpitrace.analysis.efficiency import node_peaks
from mpitrace.analysis.phrases import numbers, whereabouts
from mpitrace.analysis.result import Finding
from mpitrace.analysis.sites import costliest_call, hottest_functions
from mpitrace.analysis.workload import NOTABLE_SHARE, Workload, hidden_share, run_queue_share
from mpitrace.output.wording import rank_list

_SLOWER = 1.2


def find(work: Workload) -> Finding | None:
    nodes: defaultdict[str, list[float]] = defaultdict(list)
    for rank, share in zip(work.ranks, work.shares, strict=True):
        nodes[rank.host].append(share * (1 - hidden_share(rank)) * (1 - run_queue_share(rank)))
    peaks = node_peaks(work.ranks, work.shares)
    usual = sorted(peaks.values())[(len(peaks) - 1) // 2] if peaks else 0.0
    # One rank alone cannot tell its node from its work.
    slow = {host for host, each in nodes.items() if len(each) > 1 and min(each) > _SLOWER * usual}
    pairs = list(zip(work.ranks, work.shares, strict=True))
    culprits = [rank for rank, _ in pairs if rank.host in slow]
    waiting = [rank for rank, _ in pairs if rank.host not in slow]
    if not slow or max(peaks, key=peaks.__getitem__) not in slow:
        return None
    wasted = max(work.shares) - fmean(peaks[rank.host] for rank in work.ranks)
    if wasted < NOTABLE_SHARE:
        return None
    busy = fmean(share for rank, share in pairs if rank.host in slow)
    rest = fmean(share for rank, share in pairs if rank.host not in slow)
    names = ", ".join(sorted(slow)[:3]) + (f" and {len(slow) - 3:,} more" if len(slow) > 3 else "")
    return Finding(
        kind="slow_node",
        verdict="inefficient",
        confidence="medium" if len(nodes) > 2 * len(slow) else "low",
        summary=f"every rank on {names} is slow, and the other nodes wait",
        evidence=(
            ("Culprit", f"{whereabouts(culprits)}: busy {busy:.0%} of the time"),
            *hottest_functions(culprits),
            ("Waiting", f"{rank_list(waiting)}: busy {rest:.0%}{costliest_call(waiting)}"),
        ),
        advice=f"run the job without {names}; if that helps, check its clock, cooling and memory",
        culprits=numbers(culprits),
        waiting=numbers(waiting),
        wasted_core_seconds=wasted * work.core_seconds,
        unknowns=("whether the node is slow or its ranks were given more work",),
    )
