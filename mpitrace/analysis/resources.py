"""Shares and rates from a rank's surroundings. Each is 0 where nothing is known."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.model import Rank
from mpitrace.profile.surroundings import Neighbour, Surroundings, Usage, cpu_set

# A shorter watch shows little but the job's start.
_SHORTEST_SECONDS = 0.8
_UNREAD = Surroundings(Usage(0.0, 0.0))


class CpuGroup(NamedTuple):
    """The ranks of one node that may use the same CPUs."""

    host: str
    cpus: str
    ranks: list[Rank]

    @property
    def cpu_count(self) -> int:
        return len(cpu_set(self.cpus))


def surroundings(rank: Rank) -> Surroundings:
    read = rank.surroundings
    return read if read and read.usage.seconds >= _SHORTEST_SECONDS else _UNREAD


def per_second(rank: Rank, total: float | None) -> float:
    """For one of its surroundings' totals. Of a time, that is its share."""
    seconds = surroundings(rank).usage.seconds
    return total / seconds if total and seconds else 0.0


def run_queue_share(rank: Rank) -> float:
    """An inspection covers only the last seconds, and so shows a delay that has just begun."""
    overall = per_second(rank, surroundings(rank).usage.run_queue_seconds)
    return min(max(overall, (rank.inspection and rank.inspection.run_queue_share) or 0.0), 1.0)


def is_tracer(neighbour: Neighbour) -> bool:
    """One of mpitrace's own processes."""
    return (neighbour.name or "").startswith("mpitrace")


def tracer_share(rank: Rank) -> float:
    """The most of its time in the run queue that is due to being watched."""
    seconds = sum(each.cpu_seconds for each in surroundings(rank).neighbours if is_tracer(each))
    return per_second(rank, seconds)


def cpu_share(rank: Rank) -> float:
    """Above 1 for several threads."""
    usage = surroundings(rank).usage
    return per_second(rank, (usage.user_seconds or 0.0) + (usage.kernel_seconds or 0.0))


def kernel_share(rank: Rank, useful: float) -> float:
    """Its main thread's time in the kernel outside MPI, at the least.

    A rank that waits in MPI may yield or poll, so all of that time is taken for the kernel's.
    Probes run there too.
    """
    lifecycle = sum(rank.functions[n].seconds or 0 for n in LIFECYCLE_FUNCTIONS & {*rank.functions})
    in_mpi = 1 - useful + (per_second(rank, lifecycle) if rank.coverage.from_start else 0.0)
    cpu, queued = min(cpu_share(rank), 1.0), run_queue_share(rank)
    on_cpu = cpu / (cpu + queued) if cpu else 0.0
    probes = (rank.overhead_seconds or 0.0) / (rank.observed_seconds or 1.0)
    kernel = per_second(rank, surroundings(rank).main_thread_kernel_seconds)
    return min(max(kernel - in_mpi * on_cpu - probes, 0.0), useful)


def cpus_of(groups: Iterable[CpuGroup]) -> frozenset[int]:
    return frozenset[int]().union(*(cpu_set(group.cpus) for group in groups))


def unused_cpus(rank: Rank, groups: Iterable[CpuGroup]) -> tuple[int, float]:
    """How many CPUs of its cpuset none of the ranks may use, and how many of those stood idle."""
    seen = surroundings(rank)
    used = cpus_of(group for group in groups if group.host == rank.host)
    unused = len(cpu_set(seen.cpuset or "") - used)
    return unused, min(seen.free_cpus or 0.0, unused)


def cpu_groups(ranks: Iterable[Rank]) -> list[CpuGroup]:
    groups: defaultdict[tuple[str, str], list[Rank]] = defaultdict(list)
    for rank in ranks:
        cpus = surroundings(rank).cpus or (rank.inspection and rank.inspection.cpus)
        if cpus and cpu_set(cpus):
            groups[rank.host, cpus].append(rank)
    return [CpuGroup(*place, members) for place, members in groups.items()]
