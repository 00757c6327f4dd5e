"""Ranks are ready to run and have no CPU: they share one, or something else takes it."""

import re
from collections import defaultdict
from statistics import fmean

from mpitrace.analysis.workload import Waste, Workload, run_queue_share
from mpitrace.profile.model import Rank


class CoreContention(Waste):
    kind = "core_contention"
    run_queue_share: float
    # By host and list of CPUs, the ranks that are bound to fewer CPUs than they need.
    crowded: dict[tuple[str, str], list[Rank]]


class SharedCores(CoreContention):
    kind = "shared_cores"


def find(work: Workload) -> Waste | None:
    if not work.contended:
        return None
    contended = {id(rank) for rank in work.contended}
    sets: defaultdict[tuple[str, str], list[Rank]] = defaultdict(list)
    for rank in work.everyone:
        if rank.inspection and rank.inspection.cpus:
            sets[rank.host, rank.inspection.cpus].append(rank)
    crowded = {
        place: ranks
        for place, ranks in sets.items()
        if len(ranks) > _cpu_count(place[1]) > 0 and not contended.isdisjoint(map(id, ranks))
    }
    culprits = [rank for ranks in crowded.values() for rank in ranks] or list(work.contended)
    # A rank that is waiting for another loses nothing by having no CPU.
    useful = {id(rank): share for rank, share in work.useful}
    wasted = sum(
        run_queue_share(rank) * useful.get(id(rank), 1.0) * rank.observed_seconds
        for rank in work.contended
    )
    finding = SharedCores if crowded else CoreContention
    delay = fmean(map(run_queue_share, culprits))
    return finding(delay, crowded, confidence="high", culprits=culprits, wasted_core_seconds=wasted)


def _cpu_count(cpus: str) -> int:
    runs = re.findall(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", cpus)
    return sum(int(last or first) - int(first) + 1 for first, last in runs)
