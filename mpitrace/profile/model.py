"""The one data model that every backend fills and every output reads.

Durations are seconds and timestamps are Unix time. `None` means unknown, never zero.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal

Backend = Literal["bpf", "native", "sample"]
RankState = Literal["running", "finalized", "died"]
FunctionState = Literal["timed", "counted", "sampled"]


@dataclass(frozen=True, slots=True)
class Location:
    """A place in the program's code. `module` is a file name; `offset` is an address in it."""

    module: str | None = None
    offset: int | None = None
    function: str | None = None
    file: str | None = None
    line: int | None = None


@dataclass(frozen=True, slots=True)
class CallSite:
    """The calls to one MPI function from one place. Exact where the function's figures are."""

    location: Location
    calls: int | None
    seconds: float | None
    min_seconds: float | None = None
    max_seconds: float | None = None


@dataclass(frozen=True, slots=True)
class FunctionStats:
    """One rank's calls to one MPI function. `seconds` includes calls in flight.

    An inexact `calls` is a count of the calls that were seen; an inexact `seconds` is an estimate.
    The minimum, the maximum, `timed_seconds` and the histogram cover completed, timed calls.
    """

    calls: int | None
    seconds: float | None
    calls_exact: bool = True
    seconds_exact: bool = True
    state: FunctionState = "timed"
    min_seconds: float | None = None
    max_seconds: float | None = None
    timed_seconds: float = 0.0
    # Pairs (b, n), ascending: n calls took from 2**b up to 2**(b + 1) nanoseconds.
    histogram: tuple[tuple[int, int], ...] = ()
    sites: tuple[CallSite, ...] = ()


@dataclass(frozen=True, slots=True)
class Call:
    """One MPI call. `seconds` is how long it has been in flight, a lower bound if not exact."""

    function: str
    location: Location
    seconds: float | None = None
    seconds_exact: bool = True


@dataclass(frozen=True, slots=True)
class HotFunction:
    """Time in one of the application's own functions, outside MPI, estimated from samples."""

    location: Location
    seconds: float


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A rank's running totals at one moment."""

    at: float
    observed_seconds: float
    mpi_seconds: float | None
    unobserved_seconds: float = 0.0


@dataclass(frozen=True, slots=True)
class Rank:
    """One MPI process.

    Observed time leaves out Init and Finalize; it is MPI time plus useful time plus unobserved
    time. Init and Finalize still appear in `functions`. A function that is absent was not called.
    """

    rank: int | None
    host: str
    pid: int
    backend: Backend
    state: RankState
    observed_seconds: float
    mpi_seconds: float | None
    unobserved_seconds: float
    functions: Mapping[str, FunctionStats] = field(default_factory=dict)
    mpi_seconds_exact: bool = True
    user: str | None = None
    command: str | None = None
    mpi: str | None = None
    # The first and last moments that the figures cover.
    started_at: float | None = None
    ended_at: float | None = None
    # In flight at `ended_at`; for a rank that died, the call that it died in.
    current_call: Call | None = None
    last_call: Call | None = None
    last_progress_at: float | None = None
    # An estimate of the time that tracing took from the rank.
    overhead_seconds: float | None = None
    dropped_records: int = 0
    # Sentences on how the figures were taken, shown in reports.
    notes: tuple[str, ...] = ()
    hot_functions: tuple[HotFunction, ...] = ()
    # Oldest first, thinned to a bounded number.
    history: tuple[Checkpoint, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.host}:{self.pid}" if self.rank is None else str(self.rank)


@dataclass(frozen=True, slots=True)
class Job:
    """One launch: one MPI world, of which `ranks` may be only a part."""

    job_id: str
    launch: str
    size: int | None
    ranks: tuple[Rank, ...]


@dataclass(frozen=True, slots=True)
class Profile:
    jobs: tuple[Job, ...]

    def each_rank(self) -> Iterator[tuple[Job, Rank]]:
        return ((job, rank) for job in self.jobs for rank in job.ranks)
