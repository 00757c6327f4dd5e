"""A cgroup's quota stops the ranks for a part of each period."""

from collections import defaultdict

from mpitrace.analysis.resources import (
    cpu_groups,
    cpus_of,
    per_second,
    run_queue_share,
    surroundings,
)
from mpitrace.analysis.waste.cause import CpuShortage
from mpitrace.analysis.workload import NOTABLE_SHARE, Workload
from mpitrace.profile.model import Rank
from mpitrace.profile.surroundings import CpuQuota


class Throttling(CpuShortage):
    kind = "cpu_quota"
    # These are of the cgroup that lost the most.
    quota: CpuQuota
    host: str
    throttled_seconds: float
    periods_share: float
    # How many CPUs its ranks would keep busy.
    wanted_cpus: int


def find(work: Workload) -> Throttling | None:
    cgroups: defaultdict[tuple[str, str], list[Rank]] = defaultdict(list)
    for rank in work.everyone:
        if (quota := surroundings(rank).quota) and quota.throttled_periods:
            cgroups[rank.host, quota.cgroup].append(rank)
    queued = {}
    for ranks in cgroups.values():
        wanted = _wanted_cpus(ranks)
        for rank in ranks:
            if (share := _throttled_share(rank, wanted)) >= NOTABLE_SHARE:
                queued[id(rank)] = share
    if not queued:
        return None
    worst = max(cgroups.values(), key=lambda ranks: sum(queued.get(id(r), 0.0) for r in ranks))
    seen = surroundings(worst[0])
    assert seen.quota
    delays, wasted = CpuShortage.costs(work, queued)
    return Throttling(
        seen.quota,
        worst[0].host,
        seen.usage.throttled_seconds or 0.0,
        _periods_share(worst[0]),
        _wanted_cpus(worst),
        confidence="high",
        culprits=[rank for rank in work.everyone if id(rank) in queued],
        queued=queued,
        delays=delays,
        wasted_core_seconds=wasted,
    )


def _wanted_cpus(ranks: list[Rank]) -> int:
    threads = sum(surroundings(rank).working_threads or 1 for rank in ranks)
    return min(threads, len(cpus_of(cpu_groups(ranks))) or threads)


def _periods_share(rank: Rank) -> float:
    quota = surroundings(rank).quota
    seconds = quota.throttled_periods * quota.period_seconds if quota else 0.0
    return min(per_second(rank, seconds), 1.0)


def _throttled_share(rank: Rank, cpus: int) -> float:
    """The kernel's figure is summed over CPUs, and covers the cgroup's other processes too."""
    usage = surroundings(rank).usage
    share = min(per_second(rank, usage.throttled_seconds) / cpus, _periods_share(rank))
    return share if usage.run_queue_seconds is None else min(share, run_queue_share(rank))
