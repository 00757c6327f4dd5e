"""The data of `mpitrace trace`: single calls, in arrays, since there are millions."""

from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpitrace.profile.coverage import Backend
from mpitrace.profile.notes import Note
from mpitrace.profile.values import Location

# Times are Unix nanoseconds. `site` indexes the track's sites; `track` is set by the Sequencer.
CALL = np.dtype(
    [
        ("entered_at", np.int64),
        ("ended_at", np.int64),
        ("result", np.int64),
        ("track", np.uint32),
        ("site", np.uint32),
        ("tid", np.uint32),
        ("outcome", np.uint32),
    ]
)
Calls = NDArray[np.void]
NO_CALLS: Calls = np.zeros(0, CALL)
END_OF_TIME = 2**63 - 1


class CallOutcome(IntEnum):
    """Those up to ABANDONED are described in mpitrace_trace.h."""

    RETURNED = 0
    UNWOUND = 1
    UNTIMED = 2
    ABANDONED = 3
    # Still in flight at `ended_at`, where the rank or the trace ended.
    UNFINISHED = 4
    # The same, and older than the trace: `entered_at` is when the trace began, and its return
    # cannot be seen.
    EARLIER = 5
    # A notice of a call that has been in flight for long. Its proper record is still to come.
    WAITING = 6
    # No call, but a notice that `result` calls found no room, some time before `ended_at`.
    LOST = 7


class Site(NamedTuple):
    function: str
    location: Location
    # MPI_Wtime and a few others return something else.
    has_error_code: bool


@dataclass(eq=False, slots=True)
class Track:
    """One rank. Its sites only grow, though one may be replaced by a better named one."""

    launch: str
    rank: int | None
    size: int | None
    host: str
    pid: int
    command: str
    backend: Backend
    sites: list[Site] = field(default_factory=list)
    # What the track lacks.
    gaps: list[Note] = field(default_factory=list)


@dataclass(slots=True)
class Tally:
    """How many calls of one rank a trace holds, and lacks."""

    track: Track
    calls: int = 0
    errors: int = 0
    # Only their entry was seen, so they may have returned an error too.
    untimed: int = 0
    unfinished: int = 0
    lost: int = 0


@dataclass(frozen=True, slots=True)
class Batch:
    """What is new of one rank. Its later batches hold only calls that ended after `until`."""

    track: Track
    until: int
    calls: Calls = field(default_factory=lambda: NO_CALLS)
    # All its calls in flight, looked at before `calls` were taken. None if there was no look.
    in_flight: Calls | None = None
    # The calls since the last batch that found no room.
    lost: int = 0
    is_last: bool = False
