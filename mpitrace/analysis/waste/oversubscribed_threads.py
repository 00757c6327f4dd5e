"""The ranks' own threads outnumber the CPUs that they may use."""

import re
from collections import defaultdict
from statistics import fmean
from typing import Literal

from mpitrace.analysis.call_tree import evenly_chosen
from mpitrace.analysis.finding import Unknown
from mpitrace.analysis.resources import (
    CpuGroup,
    cpus_of,
    run_queue_share,
    surroundings,
    unused_cpus,
)
from mpitrace.analysis.system_calls import stacks_outside_mpi
from mpitrace.analysis.waste.cause import CpuShortage, Delays
from mpitrace.analysis.workload import CONTENDED_SHARE, Workload
from mpitrace.profile.model import Rank
from mpitrace.profile.values import Stack

Pool = Literal["OpenMP", "OpenBLAS", "MKL", "BLIS", "own"]

# The first that a stack matches is its pool: a BLAS that runs under OpenMP obeys that.
_POOLS: dict[Pool, tuple[re.Pattern[str], str]] = {
    "OpenMP": (re.compile(r"lib(g|i|nv)?omp|[._]omp_(fn|outlined)"), "OMP_NUM_THREADS"),
    "OpenBLAS": (re.compile(r"lib\w*openblas"), "OPENBLAS_NUM_THREADS"),
    "MKL": (re.compile(r"libmkl_"), "MKL_NUM_THREADS"),
    "BLIS": (re.compile(r"libblis"), "BLIS_NUM_THREADS"),
}
# The mean number of runnable threads must be this many times what there is room for.
_OVERLOAD = 1.25
_POOL_SHARE = 0.25
_ENOUGH_RANKS = 16


class OversubscribedThreads(CpuShortage):
    kind = "oversubscribed_threads"
    run_queue_share: float
    # The worst first.
    crowded: list[CpuGroup]
    # None if no stack shows whose they are.
    pool: Pool | None
    # The rest is of the first group's node: the CPUs that no rank may use, the mean number of them
    # that were idle, and how many CPUs each rank could have.
    unused_cpus: int
    idle_cpus: float
    cpus_for_each: int

    @property
    def variable(self) -> str | None:
        """Every BLAS obeys OpenMP's too, unless its own is set."""
        return None if self.pool == "own" else _POOLS[self.pool or "OpenMP"][1]


def thread_count(ranks: list[Rank]) -> int:
    return sum(surroundings(rank).working_threads or 1 for rank in ranks)


def has_too_many_threads(group: CpuGroup) -> bool:
    """Threads that take turns, or mostly sleep, need no CPU of their own."""
    room = max(group.cpu_count, len(group.ranks))
    runnable = sum(surroundings(rank).runnable_threads or 0.0 for rank in group.ranks)
    return thread_count(group.ranks) > room and runnable >= _OVERLOAD * room


def find(
    work: Workload, unexplained: Delays, groups: list[CpuGroup]
) -> OversubscribedThreads | None:
    crowded = [
        group
        for group in groups
        if has_too_many_threads(group)
        and any(run_queue_share(rank) >= CONTENDED_SHARE for rank in group.ranks)
    ]
    queued = {id(rank): unexplained[id(rank)] for group in crowded for rank in group.ranks}
    if not any(queued.values()):
        return None
    crowded.sort(key=lambda group: group.cpu_count / thread_count(group.ranks))
    culprits = [rank for rank in work.everyone if id(rank) in queued]
    on_node = [group for group in groups if group.host == crowded[0].host]
    unused, idle = unused_cpus(crowded[0].ranks[0], on_node)
    pool = _pool([rank for rank in culprits if thread_count([rank]) > 1])
    unknowns: list[Unknown] = [] if pool else ["thread_pool"]
    unknowns += [] if unused else ["thread_cost"]
    delays, wasted = CpuShortage.costs(work, queued)
    return OversubscribedThreads(
        fmean(map(run_queue_share, culprits)),
        crowded,
        pool,
        unused,
        idle,
        max((len(cpus_of(on_node)) + unused) // sum(len(group.ranks) for group in on_node), 1),
        confidence="high",
        culprits=culprits,
        unknowns=unknowns,
        queued=queued,
        delays=delays,
        wasted_core_seconds=wasted,
    )


def _pool(ranks: list[Rank]) -> Pool | None:
    seconds: defaultdict[Pool, float] = defaultdict(float)
    for stack, spent in stacks_outside_mpi(evenly_chosen(ranks, _ENOUGH_RANKS)):
        seconds[_pool_of(stack)] += spent
    if not (whole := sum(seconds.values())):
        return None
    variables = ranks[0].invocation.variables if ranks[0].invocation else {}
    # A library that is told to use one thread is only being called by the program's.
    pools = [pool for pool, (_, variable) in _POOLS.items() if variables.get(variable) != "1"]
    busy = [pool for pool in pools if seconds[pool] >= _POOL_SHARE * whole]
    return max(busy, key=seconds.__getitem__) if busy else "own"


def _pool_of(stack: Stack) -> Pool:
    names = " ".join(f"{frame.module} {frame.function}" for frame in stack.frames)
    return next((pool for pool, (pattern, _) in _POOLS.items() if pattern.search(names)), "own")
