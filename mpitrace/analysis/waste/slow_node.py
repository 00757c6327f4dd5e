"""All the ranks of a node take longer than those of the other nodes."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from mpitrace.analysis.efficiency import node_peaks
from mpitrace.analysis.finding import Confidence, Unknown
from mpitrace.analysis.waste.load_imbalance import Imbalance, least_share
from mpitrace.analysis.workload import NOTABLE_SHARE, Waste, Workload

_SLOWER = 1.2


class SlowNode(Imbalance, kw_only=True):
    kind = "slow_node"
    unknowns: Sequence[Unknown] = ("node_or_work",)


def find(work: Workload) -> Waste | None:
    nodes: defaultdict[str, list[float]] = defaultdict(list)
    for rank, share in work.useful:
        nodes[rank.host].append(least_share(rank, share))
    peaks = node_peaks(work.useful)
    usual = sorted(peaks.values())[(len(peaks) - 1) // 2] if peaks else 0.0
    # With one rank on a node, a slow node cannot be told from a rank with more work.
    slow = {host for host, each in nodes.items() if len(each) > 1 and min(each) > _SLOWER * usual}
    if not slow or max(peaks, key=peaks.__getitem__) not in slow:
        return None
    wasted = work.busiest_share - fmean(peaks[rank.host] for rank in work.ranks)
    if wasted < NOTABLE_SHARE:
        return None
    busy = [(rank, share) for rank, share in work.useful if rank.host in slow]
    rest = [(rank, share) for rank, share in work.useful if rank.host not in slow]
    confidence: Confidence = "medium" if len(nodes) > 2 * len(slow) else "low"
    return SlowNode.of(busy, rest, confidence, wasted * work.core_seconds)
