"""What the kernel says of a rank: its CPUs, memory and I/O, its cgroup's limits, its neighbours.

Totals run from the first reading, and cover `Usage.seconds`. `None` means that it was unreadable.
"""

import re
from dataclasses import dataclass
from functools import lru_cache

from mpitrace.profile.values import Count, Rate, Seconds, Stack

# The most that Linux can be built for.
_MAX_CPUS = 8192


@dataclass(frozen=True, slots=True)
class Usage:
    """At one moment: the running totals of all the rank's threads, and then its memory."""

    at: Seconds
    seconds: Seconds
    user_seconds: Seconds | None = None
    kernel_seconds: Seconds | None = None
    # For which its busiest thread was ready to run and had no CPU.
    run_queue_seconds: Seconds | None = None
    # Of the quota's whole cgroup, summed over CPUs. 0 if there is no quota.
    throttled_seconds: Seconds | None = None
    minor_faults: Count | None = None
    major_faults: Count | None = None
    # Through read, write and their kin, so with pipes and some sockets.
    read_bytes: Count | None = None
    written_bytes: Count | None = None
    resident_bytes: Count | None = None
    swap_bytes: Count | None = None
    # What counts towards `MemoryLimit` and cannot be dropped, of all the processes under it.
    charged_bytes: Count | None = None


@dataclass(frozen=True, slots=True)
class CpuQuota:
    """Of the rank's cgroup, or of the ancestor that was throttled the most."""

    cgroup: str
    cgroup_version: Count
    cpus: Rate
    period_seconds: Seconds
    throttled_periods: Count


@dataclass(frozen=True, slots=True)
class MemoryLimit:
    """The one with the least room left: a cgroup's or, if `cgroup` is None, the node's memory."""

    limit_bytes: Count
    cgroup: str | None = None
    cgroup_version: Count | None = None
    # How often the cgroup reached it, and had to reclaim.
    hits: Count | None = None
    # For which some process under it waited for memory.
    stall_seconds: Seconds | None = None


@dataclass(frozen=True, slots=True)
class Neighbour:
    """Another process that ran on the rank's CPUs while the rank waited for one."""

    # An estimate.
    cpu_seconds: Seconds
    # All None if the rank's user is not to be told who it is.
    pid: Count | None = None
    name: str | None = None
    user: str | None = None
    job_id: str | None = None
    parent_pid: Count | None = None
    parent_name: str | None = None


@dataclass(frozen=True, slots=True)
class OpenFile:
    """A file that the rank had open while it read or wrote much."""

    path: str
    is_writable: bool
    # How far its offset was seen to move: a lower bound, and 0 under pread and pwrite.
    moved_bytes: Count


@dataclass(frozen=True, slots=True)
class FaultPath:
    """The main thread's estimated page faults under one chain of callers, outside MPI."""

    stack: Stack
    faults: Count


@dataclass(frozen=True, slots=True)
class Surroundings:
    # The latest.
    usage: Usage
    # Earlier ones, oldest first, thinned to a bounded number.
    history: tuple[Usage, ...] = ()
    # As Linux lists them, `0-3,8`: what its working threads may use, and what its cpuset has.
    cpus: str | None = None
    cpuset: str | None = None
    numa_nodes: str | None = None
    # The mean number of idle CPUs among those of `cpuset` that are not in `cpus`.
    free_cpus: Rate | None = None
    threads: Count | None = None
    # Those that share its work, as against helpers that mostly sleep.
    working_threads: Count | None = None
    # The mean number of those that ran or were ready to.
    runnable_threads: Rate | None = None
    main_thread_kernel_seconds: Seconds | None = None
    # Since the process started.
    peak_resident_bytes: Count | None = None
    # Calls of read, write and their kin.
    io_calls: Count | None = None
    # The main thread's wait for block devices. Known only with the kernel's delay accounting.
    io_wait_seconds: Seconds | None = None
    quota: CpuQuota | None = None
    memory_limit: MemoryLimit | None = None
    # The CPU time of all the neighbours that were seen, listed or not.
    neighbour_seconds: Seconds = 0.0
    # Each with the most telling first.
    neighbours: tuple[Neighbour, ...] = ()
    files: tuple[OpenFile, ...] = ()


@lru_cache(maxsize=1024)
def cpu_set(cpus: str) -> frozenset[int]:
    """The numbers in a list such as `0-3,8`."""
    runs = re.findall(r"([0-9]{1,6})(?:-([0-9]{1,6}))?", cpus)[:_MAX_CPUS]
    numbers: set[int] = set()
    end = 0
    # In order, so that runs which overlap take no longer than others.
    for first, last in sorted((int(first), int(last or first)) for first, last in runs):
        numbers.update(range(max(first, end), min(last + 1, _MAX_CPUS)))
        end = max(end, last + 1)
    return frozenset(numbers)
