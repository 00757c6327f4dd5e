"""Divides the ranks' time in the run queue among its causes."""

from mpitrace.analysis.resources import cpu_groups, run_queue_share
from mpitrace.analysis.waste import core_contention, cpu_quota, oversubscribed_threads, shared_cores
from mpitrace.analysis.waste.cause import CpuShortage, Delays
from mpitrace.analysis.workload import Workload


def find(work: Workload) -> list[CpuShortage]:
    groups = cpu_groups(work.everyone)
    quota = cpu_quota.find(work)
    left = _without({id(rank): run_queue_share(rank) for rank in work.everyone}, quota)
    # What neighbours were seen to take is set aside, so that a job which also crowds itself gets
    # both findings.
    taken: dict[int, float] = {}
    for group in groups:
        share = core_contention.neighbours_share(group)
        taken |= {id(rank): left[id(rank)] * share for rank in group.ranks}
    own = {rank: share - taken.get(rank, 0.0) for rank, share in left.items()}
    shared = shared_cores.find(work, own, groups)
    threads = oversubscribed_threads.find(work, _without(own, shared), groups)
    contention = core_contention.find(work, _without(_without(left, shared), threads), groups)
    return [cause for cause in (quota, shared, threads, contention) if cause]


def _without(queued: Delays, cause: CpuShortage | None) -> Delays:
    if cause is None:
        return queued
    return {rank: max(share - cause.queued.get(rank, 0.0), 0.0) for rank, share in queued.items()}
