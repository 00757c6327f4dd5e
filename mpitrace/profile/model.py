"""The one data model that every backend fills and every output reads.

Durations are seconds and timestamps are Unix time. `None` means unknown, never zero.
These fields are also the file format, but for the few that `profile.decoding` lists: a new one
needs a default, and none may be renamed.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from mpitrace.profile.classes import FINALIZE_FUNCTIONS
from mpitrace.profile.collectives import CollectiveSample
from mpitrace.profile.coverage import Backend, Coverage
from mpitrace.profile.ending import Ending
from mpitrace.profile.inspection import Inspection
from mpitrace.profile.invocation import Invocation
from mpitrace.profile.notes import Note
from mpitrace.profile.operations import Communicator, FlightRecord, Operation
from mpitrace.profile.surroundings import FaultPath, Surroundings
from mpitrace.profile.values import (
    Accuracy,
    Count,
    Exponent,
    Location,
    Rate,
    Seconds,
    Stack,
    ToolCalls,
)

FORMAT_VERSION = 1

RankState = Literal["running", "finalized", "died"]
FunctionState = Literal["timed", "counted", "sampled"]


@dataclass(frozen=True, slots=True)
class Payload:
    """The data that some calls moved, from their arguments. The bytes cover `sized_calls` only."""

    sent_bytes: Count = 0
    # By gets, file reads, and Bcast and Scatter away from the root. Not by receives, whose count
    # is only their buffer's room.
    fetched_bytes: Count = 0
    sized_calls: Count = 0
    unsized_calls: Count = 0
    # Pairs (b, n), ascending: n calls moved from 2**(b - 1) up to 2**b bytes; for b = 0, none.
    histogram: tuple[tuple[Exponent, Count], ...] = ()


@dataclass(frozen=True, slots=True)
class CallSite:
    """The calls to one MPI function from one place. Exact where the function's figures are."""

    location: Location
    calls: Count | None
    seconds: Seconds | None
    min_seconds: Seconds | None = None
    max_seconds: Seconds | None = None
    payload: Payload | None = None
    in_flight_seconds: Seconds | None = None


@dataclass(frozen=True, slots=True)
class FunctionStats:
    """One rank's calls to one MPI function. `seconds` includes calls in flight.

    An inexact `calls` is a count of the calls that were seen; an inexact `seconds` is an estimate.
    The minimum, the maximum, `timed_seconds` and the histogram cover completed, timed calls.
    """

    calls: Count | None
    seconds: Seconds | None
    calls_exact: bool = True
    seconds_exact: bool = True
    state: FunctionState = "timed"
    min_seconds: Seconds | None = None
    max_seconds: Seconds | None = None
    timed_seconds: Seconds = 0.0
    # Pairs (b, n), ascending: n calls took from 2**b up to 2**(b + 1) nanoseconds.
    histogram: tuple[tuple[Exponent, Count], ...] = ()
    sites: tuple[CallSite, ...] = ()
    # Known only if every call was sized; `payload` has the part that was.
    bytes_sent: Count | None = None
    # None without `--messages`, and for a function that moves no data.
    payload: Payload | None = None
    # The calls that returned an error. Known only if every return was seen.
    errors: Count | None = None
    # For a function that has no probe now: an estimate, from the latest brief count of its calls.
    calls_per_second: Rate | None = None
    # The age of the oldest call in flight.
    in_flight_seconds: Seconds | None = None
    # The count is no lower bound, as when it may include calls that the library made itself.
    calls_may_be_high: bool = False
    # Follows from the fields above. It is a field so that readers of the JSON need not derive it.
    calls_lower_bound: bool = field(default=False, init=False)

    def __post_init__(self) -> None:
        is_bound = not (self.calls_exact or self.calls_may_be_high or self.calls is None)
        object.__setattr__(self, "calls_lower_bound", is_bound)

    @property
    def calls_accuracy(self) -> Accuracy:
        """As a term of a sum, which an unknown count turns into a lower bound."""
        if self.calls is None or self.calls_lower_bound:
            return "lower_bound"
        if self.calls_exact:
            return "exact"
        return "unknown" if self.state == "sampled" else "estimated"


@dataclass(frozen=True, slots=True)
class Peer:
    """What a rank sent to one other, by point-to-point and one-sided calls."""

    # A world rank, unless `communicator` is set.
    rank: Count
    messages: Count
    # Of the messages whose size is known.
    sent_bytes: Count
    unsized_messages: Count = 0
    # The handle, in hexadecimal, of a communicator or window whose ranks could not be translated.
    communicator: str | None = None


@dataclass(frozen=True, slots=True)
class Transfer:
    """A send or a receive that a call in flight waits for. None is unknown."""

    direction: Literal["send", "receive"]
    # A world rank.
    peer: Count | Literal["any"] | None = None
    tag: Count | Literal["any"] | None = None


@dataclass(frozen=True, slots=True)
class Call:
    """One MPI call. `seconds` is how long it has been in flight, a lower bound if not exact."""

    function: str
    location: Location
    seconds: Seconds | None = None
    seconds_exact: bool = True
    # With `--messages`. Some may have completed: MPI does not say which until the call returns.
    waits_for: tuple[Transfer, ...] = ()
    # Its own arguments or, for a wait or a poll, those of its requests.
    operations: tuple[Operation, ...] = ()
    # False if it may wait for more than those.
    has_all_operations: bool = False


@dataclass(frozen=True, slots=True)
class Thread:
    id: Count
    # As against a thread of the MPI library, or an OpenMP worker with nothing to do.
    is_programs_own: bool = True
    # The outermost call in flight.
    call: Call | None = None
    stack: Stack | None = None
    # From the flight recorder, oldest first. A run of polls is one.
    recent: tuple[Operation, ...] = ()


@dataclass(frozen=True, slots=True)
class PythonException:
    """One that nothing caught, and that so ended the rank's Python program."""

    type: str
    text: str
    # From the line that raised it outwards.
    stack: Stack


@dataclass(frozen=True, slots=True)
class HotFunction:
    """Time in one of the application's own functions, outside MPI, estimated from samples."""

    location: Location
    seconds: Seconds


@dataclass(frozen=True, slots=True)
class CallPath:
    """The estimated time that a rank spent under one chain of callers."""

    # The MPI function at its end. None for time outside MPI.
    function: str | None
    # From the call's site, or from the code that ran, outwards. None for the paths that found no
    # room, and for time whose path is not known.
    stack: Stack | None
    seconds: Seconds


@dataclass(frozen=True, slots=True)
class Checkpoint:
    """A rank's running totals at one moment."""

    at: Seconds
    observed_seconds: Seconds
    mpi_seconds: Seconds | None
    unobserved_seconds: Seconds = 0.0


@dataclass(frozen=True, slots=True)
class Figures:
    """The fields of a `Rank` that depend on whether its pauses are left out."""

    observed_seconds: Seconds
    mpi_seconds: Seconds | None
    unobserved_seconds: Seconds
    functions: dict[str, FunctionStats]
    mpi_seconds_exact: bool = True
    history: tuple[Checkpoint, ...] = ()
    peers: tuple[Peer, ...] = ()
    unplaced_messages: Count = 0


@dataclass(frozen=True, slots=True)
class Pauses:
    """The time for which the program paused its profile with MPI_Pcontrol."""

    count: Count
    seconds: Seconds
    # At the rank's `ended_at`.
    is_paused: bool
    # Whether the rank's own figures are those of the resumed time. Its paths always are.
    are_left_out: bool
    # If so, those of the whole time, and otherwise those of the resumed time.
    other: Figures


@dataclass(frozen=True, slots=True)
class Rank:
    """One MPI process.

    Observed time leaves out Init and Finalize; it is MPI time plus useful time plus unobserved
    time. Init and Finalize still appear in `functions`. A function that is absent was not called,
    or not watched: `coverage` tells which.
    """

    rank: Count | None
    host: str
    pid: int
    # Only to be shown. For what the figures can tell, ask `coverage`.
    backend: Backend
    coverage: Coverage
    observed_seconds: Seconds
    mpi_seconds: Seconds | None
    unobserved_seconds: Seconds
    functions: Mapping[str, FunctionStats] = field(default_factory=dict)
    mpi_seconds_exact: bool = True
    user: str | None = None
    command: str | None = None
    mpi: str | None = None
    # The first and last moments that the figures cover.
    started_at: Seconds | None = None
    ended_at: Seconds | None = None
    # None while it runs.
    ending: Ending | None = None
    # Those that were seen in an MPI call or, once it was inspected, all.
    threads: tuple[Thread, ...] = ()
    # The oldest call in flight at `ended_at`, also where its thread is not known.
    current_call: Call | None = None
    last_call: Call | None = None
    last_progress_at: Seconds | None = None
    # How long, up to `ended_at`, it is certain that no progress was made. A rank that was stuck
    # before the attach has this and no `last_progress_at`.
    stalled_seconds: Seconds | None = None
    # An estimate of the time that tracing took from the rank.
    overhead_seconds: Seconds | None = None
    dropped_records: Count = 0
    notes: tuple[Note, ...] = ()
    hot_functions: tuple[HotFunction, ...] = ()
    # Those of one MPI function add up to its `seconds`.
    paths: Sequence[CallPath] = ()
    # Oldest first, thinned to a bounded number.
    history: tuple[Checkpoint, ...] = ()
    inspection: Inspection | None = None
    # Known only if the coverage `has_arguments`.
    peers: tuple[Peer, ...] = ()
    # Messages that `peers` lacks, because their destination is unknown or found no room.
    unplaced_messages: Count = 0
    # Those that its operations refer to.
    communicators: tuple[Communicator, ...] = ()
    # None without the flight recorder.
    flight: FlightRecord | None = None
    # The sends that have arrived and match no receive. `peer` is the sender. None if not read.
    unexpected: tuple[Operation, ...] | None = None
    # False if more may have arrived than those.
    has_all_unexpected: bool = False
    # The locks and epochs that are open, by the MPI's own windows. None if not all were read.
    epochs: tuple[Operation, ...] | None = None
    # Only the recorder sees one. The rank then goes on to MPI_Finalize, and may wait there.
    exception: PythonException | None = None
    surroundings: Surroundings | None = None
    # Only while it faults often. The most first.
    fault_paths: tuple[FaultPath, ...] = ()
    # Its command line, its launcher, and the variables that matter for speed.
    invocation: Invocation | None = None
    # None without the flight recorder.
    collective_sample: CollectiveSample | None = None
    # None if it never paused.
    pauses: Pauses | None = None
    # Only the recorder tells them from the program's. They are in no other figure.
    tool_calls: tuple[ToolCalls, ...] = ()

    @property
    def label(self) -> str:
        return f"{self.host}:{self.pid}" if self.rank is None else str(self.rank)

    @property
    def state(self) -> RankState:
        if self.ending is None:
            return "running"
        return "finalized" if self.ending.how == "finalized" else "died"

    def in_state(self, state: RankState) -> "Rank":
        """With the ending that follows from `state`, `ended_at` and its last calls."""
        if state == "running":
            return replace(self, ending=None) if self.ending else self
        call = self.current_call or self.last_call
        name, place = (call.function, call.location) if call else (None, None)
        if state == "finalized":
            ending = Ending(state, self.ended_at, place if name in FINALIZE_FUNCTIONS else None)
        elif name == "MPI_Abort":
            ending = Ending("aborted", self.ended_at, place)
        else:
            ending = Ending("unknown", self.ended_at, place if self.current_call else None)
        if self.ending:
            ending = replace(self.ending, how=ending.how, at=ending.at, location=ending.location)
        return replace(self, ending=ending)


@dataclass(frozen=True, slots=True)
class Job:
    """One launch: one MPI world, of which `ranks` may be only a part."""

    job_id: str
    launch: str
    size: Count | None
    ranks: tuple[Rank, ...]


@dataclass(frozen=True, slots=True)
class Profile:
    jobs: tuple[Job, ...]
    # What the profile lacks, such as a file that could not be read.
    warnings: tuple[Note, ...] = ()
    # Ranks that were found but could not be traced.
    attach_failures: Count = 0
    # Nodes of the job that were asked and did not answer.
    silent_nodes: tuple[str, ...] = ()

    def each_rank(self) -> Iterator[tuple[Job, Rank]]:
        return ((job, rank) for job in self.jobs for rank in job.ranks)
