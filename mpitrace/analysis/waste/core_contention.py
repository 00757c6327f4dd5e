"""Something other than the job runs on its CPUs."""

from collections import defaultdict
from dataclasses import replace
from operator import attrgetter
from statistics import fmean

from mpitrace.analysis.resources import (
    CpuGroup,
    is_tracer,
    per_second,
    run_queue_share,
    surroundings,
    tracer_share,
    unused_cpus,
)
from mpitrace.analysis.waste.cause import CpuShortage, Delays
from mpitrace.analysis.workload import CONTENDED_SHARE, Workload
from mpitrace.profile.model import Rank
from mpitrace.profile.surroundings import Neighbour


class CoreContention(CpuShortage):
    kind = "core_contention"
    run_queue_share: float
    # The rank that waits the most, and its CPUs if they are known.
    worst: Rank
    cpus: str | None
    # On its node, those that no rank may use, and the mean number of them that were idle.
    unused_cpus: int
    idle_cpus: float
    # On that node too, the dearest first. Like processes of one job or parent go together.
    neighbours: list[list[Neighbour]]


def neighbours_share(group: CpuGroup) -> float:
    """Of its CPUs' time, what other processes were seen to take, if that is enough to matter."""
    taken = max(
        per_second(rank, surroundings(rank).neighbour_seconds) - tracer_share(rank)
        for rank in group.ranks
    )
    share = min(taken / group.cpu_count, 1.0)
    return share if share >= CONTENDED_SHARE else 0.0


def find(work: Workload, unexplained: Delays, groups: list[CpuGroup]) -> CoreContention | None:
    """`unexplained` is each rank's time in the run queue that no other cause accounts for."""
    shares = {id(rank): unexplained[id(rank)] - tracer_share(rank) for rank in work.everyone}
    queued = {rank: share for rank, share in shares.items() if share >= CONTENDED_SHARE}
    culprits = [rank for rank in work.everyone if id(rank) in queued]
    if not culprits:
        return None
    worst = max(culprits, key=lambda rank: queued[id(rank)])
    cpus = next((each.cpus for each in groups if any(r is worst for r in each.ranks)), None)
    neighbours = _neighbours(work, [rank for rank in culprits if rank.host == worst.host])
    delays, wasted = CpuShortage.costs(work, queued)
    return CoreContention(
        fmean(map(run_queue_share, culprits)),
        worst,
        cpus,
        *unused_cpus(worst, groups),
        neighbours,
        confidence="high" if neighbours else "medium",
        culprits=culprits,
        unknowns=[] if neighbours else ["neighbour"],
        queued=queued,
        delays=delays,
        wasted_core_seconds=wasted,
    )


def _neighbours(work: Workload, ranks: list[Rank]) -> list[list[Neighbour]]:
    own = {rank.pid for rank in work.everyone if rank.host == ranks[0].host}
    processes: dict[int | None, Neighbour] = {}
    for rank in ranks:
        seen = [e for e in surroundings(rank).neighbours if e.pid not in own and not is_tracer(e)]
        if unnamed := [each for each in seen if each.pid is None]:
            seen.append(replace(unnamed[0], cpu_seconds=_cpu_seconds(unnamed)))
        for each in seen:
            known = processes.get(each.pid, each)
            processes[each.pid] = max(known, each, key=attrgetter("cpu_seconds"))
    families: defaultdict[object, list[Neighbour]] = defaultdict(list)
    for each in processes.values():
        families[each.job_id or each.parent_pid, each.name, each.user].append(each)
    # One that ran for a small part of the ranks' wait does not explain it.
    least = max(run_queue_share(r) * surroundings(r).usage.seconds for r in ranks) / 10
    notable = (family for family in families.values() if _cpu_seconds(family) >= least)
    return sorted(notable, key=_cpu_seconds, reverse=True)


def _cpu_seconds(processes: list[Neighbour]) -> float:
    return sum(each.cpu_seconds for each in processes)
