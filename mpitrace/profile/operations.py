"""What MPI calls were given: from the flight recorder, or from the frame of a call that hangs.

Nothing here is guessed. None is unknown, or does not apply to the function.
"""

from dataclasses import dataclass, field
from typing import Literal

from mpitrace.profile.values import Count, Location, Seconds, Stack

WORLD = "MPI_COMM_WORLD"

OperationKind = Literal["send", "receive", "probe", "collective", "lock", "epoch", "other"]


@dataclass(frozen=True, slots=True)
class Communicator:
    """One rank's view of a communicator, or of a window or file, which has a group as well."""

    kind: Literal["communicator", "window", "file"] = "communicator"
    # Equal on all its members, and on no other that they share. Disjoint groups may have one key.
    key: str | None = None
    # Its predefined name, or the one that the program gave it.
    name: str | None = None
    # World ranks in the order of their ranks in it, as runs of (first, count, step).
    members: tuple[tuple[Count, Count, int], ...] | None = None
    # The call that made it.
    made_by: str | None = None
    made_at: Location | None = None
    # The collectives that this rank has begun on it, the one in flight included.
    collectives: Count | None = None
    # The rank's own handle for it, while that is valid.
    handle: Count | None = None


@dataclass(frozen=True, slots=True)
class Operation:
    """A call's arguments, or those of the call that began a request. Sendrecv is two."""

    function: str
    kind: OperationKind
    location: Location = field(default_factory=Location)
    # From `location` outwards.
    stack: Stack | None = None
    # An index into the rank's `communicators`.
    communicator: Count | None = None
    # The destination, source or target, and the root, as ranks in the communicator.
    peer: Count | Literal["any"] | None = None
    root: Count | None = None
    tag: Count | Literal["any"] | None = None
    # The count times the datatype's size.
    size_bytes: Count | None = None
    # A predefined reduction operator, such as `MPI_SUM`.
    operator: str | None = None
    # Of a lock.
    is_exclusive: bool | None = None
    # Of a collective: how many this rank had begun on the communicator before.
    sequence: Count | None = None
    # Of a request. MPI may have completed one that the program has not yet waited for.
    is_complete: bool | None = None
    at: Seconds | None = None


@dataclass(frozen=True, slots=True)
class FlightRecord:
    """What the recorder has kept of a rank's calls, besides each thread's `recent` ones."""

    # Requests that were begun and not completed, and the locks and epochs that are open.
    open: tuple[Operation, ...] = ()
    # False if some found no room.
    has_all_open: bool = True
