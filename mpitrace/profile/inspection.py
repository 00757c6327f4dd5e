"""What a rank was seen doing: the part of a profile that comes from its stacks and /proc."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from msgspec import Meta

from mpitrace.profile.values import Count, Location, Seconds

ThreadState = Literal["running", "sleeping", "uninterruptible", "stopped", "debugged"]
# `thread`: the wait has none, but a thread that could end it is in a wait that has one.
Timeout = Literal["set", "thread", "unknown"]
# `thread` is one that is being joined.
Held = Literal["pipe", "socket", "file_lock", "mutex", "thread", "child"]

_GPU_DRIVERS = ("libcuda", "libhsa-runtime", "libamdhip", "libze_", "libOpenCL")


def is_gpu_driver(location: Location) -> bool:
    return (location.module or "").startswith(_GPU_DRIVERS)


@dataclass(frozen=True, slots=True)
class Holder:
    """Who holds the lock, or the other end, that a rank waits on outside MPI."""

    holds: Held
    # A process on the rank's node, perhaps the rank itself. None if it is known that none is left.
    pid: Count | None = None
    name: str | None = None
    # One of the rank's own threads.
    thread: Count | None = None
    state: ThreadState | None = None
    system_call: str | None = None
    file: str | None = None


@dataclass(frozen=True, slots=True)
class Mount:
    path: str
    file_system: str
    source: str


@dataclass(frozen=True, slots=True)
class Snapshot:
    """What a rank was doing at one moment, judged by its representative thread."""

    at: Seconds
    state: ThreadState
    # The MPI function that it was in. With neither this nor `outside_mpi`, the stack was unread.
    function: str | None = None
    outside_mpi: bool = False
    # The call's site or, outside MPI, the innermost place in the program's own code.
    location: Location = field(default_factory=Location)
    # Inside MPI, it was copying or reducing data or running a callback, and so not merely waiting.
    moving_data: bool = False
    system_call: str | None = None
    # What the system call waits on, such as `FIFO /scratch/input`.
    file: str | None = None
    # In a timed sleep, the most that was left of it.
    sleep_seconds: Seconds | None = None
    # Equal in two snapshots if the registers and the top of the stack were.
    fingerprint: Count | None = None
    # Running totals, of the rank and its child processes.
    cpu_seconds: Seconds = 0.0
    io_bytes: Count = 0
    # The running total of Test and Iprobe calls, where they are counted.
    polls: Count = 0
    # Whether its wait can end by itself. None if it cannot, or if it was not waiting.
    timeout: Timeout | None = None
    # The name of the living child process that it waited for.
    child: str | None = None
    holder: Holder | None = None
    # Where it waited for a file server or a device.
    mount: Mount | None = None
    # The program's other threads that were running, or in a wait that can end without this one.
    active_threads: Count = 0
    # A running total, of the rank alone.
    page_faults: Count = 0


@dataclass(frozen=True, slots=True)
class Inspection:
    """The evidence that `diagnose` gathers besides the figures."""

    # Oldest first.
    snapshots: tuple[Snapshot, ...] = ()
    # Of the last snapshot, innermost first.
    stack: tuple[Location, ...] = ()
    # The CPUs that it may run on, as Linux lists them: `0-3,8`.
    cpus: str | None = None
    # The share of the time that its busiest thread was ready to run and had no CPU.
    run_queue_share: Annotated[float, Meta(ge=0, le=1)] | None = None
    # How many of the ranks that its launcher placed on this node have no process.
    absent_ranks: Count = 0
    # Its MPI library cannot talk to its launcher, and shares no memory with another rank.
    unconnected: bool = False
