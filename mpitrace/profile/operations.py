"""What MPI calls were given: from the flight recorder, or from the frame of a call that hangs.

Nothing here is guessed. None is unknown, or does not apply to the function.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

from mpitrace.profile.values import Count, Location, Seconds, Stack

WORLD = "MPI_COMM_WORLD"
SELF = "MPI_COMM_SELF"

OperationKind = Literal["send", "receive", "probe", "collective", "lock", "epoch", "other"]


@dataclass(frozen=True, slots=True)
class Origin:
    """What the call that made a communicator was given. Its members follow from all ranks' ones."""

    # Indices into the rank's `communicators`: what it was made from, and a group besides.
    parent: Count | None = None
    group: Count | None = None
    # Its place among all that the parent's ranks have made together.
    ordinal: Count | None = None
    # Of a split: the colour, or the type, and the key.
    colour: int | None = None
    order: int | None = None
    # The ranks of a group, a grid's dimensions, or which of those remain: (first, count, step).
    numbers: tuple[tuple[int, Count, int], ...] | None = None


@dataclass(frozen=True, slots=True)
class Communicator:
    """One rank's view of a communicator, or of a window or file, which has a group as well."""

    kind: Literal["communicator", "window", "file", "group"] = "communicator"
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
    origin: Origin | None = None
    # For ordinals below this, a communicator that was made from it is listed if it has this rank.
    children_cover: Count = 0
    # Its collectives in order, as pairs of a sequence number and an index into the flight record's
    # `channels`. One that is not listed has the channel that last followed the one before it.
    turns: tuple[tuple[Count, Count], ...] = ()
    # How many collectives, from the first, `turns` accounts for.
    turns_cover: Count = 0


@dataclass(frozen=True, slots=True)
class Operation:
    """A call's arguments, or those of the call that began a request. Sendrecv is two."""

    function: str
    kind: OperationKind
    location: Location = field(default_factory=Location)
    # Where `location` was inlined, the frames that share its address.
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
    # Of an epoch that Win_post or Win_start began: its group, in the rank's `communicators`.
    group: Count | None = None
    # Of a collective: how many this rank had begun on the communicator before.
    sequence: Count | None = None
    # Of a request. MPI may have completed one that the program has not yet waited for.
    is_complete: bool | None = None
    at: Seconds | None = None


@dataclass(frozen=True, slots=True)
class Channel:
    """The sends, receives or collectives from one place with one communicator, peer, tag and root.

    They count as they begin, and a persistent one at each start.
    """

    # The first of them. Its tag, or root, is None if the place has used too many to keep apart.
    operation: Operation
    calls: Count
    last_at: Seconds | None = None
    # If the tag is None, the sum of the tags, from which a single odd one can be worked out.
    tag_sum: Count | None = None
    # False if some may have had no effect, as after MPI_Cancel or an error.
    is_exact: bool = True


@dataclass(frozen=True, slots=True)
class FlightRecord:
    """What the recorder has kept of a rank's calls, besides each thread's `recent` ones."""

    # Requests that were begun and not completed, and the locks and epochs that are open.
    open: tuple[Operation, ...] = ()
    # False if some found no room.
    has_all_open: bool = True
    # Since the rank began, but for communicators that were freed long ago.
    channels: tuple[Channel, ...] = ()
    # False if some found no room, or were left out because the rank has finalized.
    has_all_channels: bool = False


def as_runs(numbers: Iterable[int]) -> tuple[tuple[int, int, int], ...]:
    """In their order, as runs of (first, count, step)."""
    runs: list[tuple[int, int, int]] = []
    for number in numbers:
        first, count, step = runs[-1] if runs else (0, 0, 0)
        if count == 1:
            runs[-1] = (first, 2, number - first)
        elif count and number == first + count * step:
            runs[-1] = (first, count + 1, step)
        else:
            runs.append((number, 1, 1))
    return tuple(runs)
