"""The nodes and edges of the wait graph. Ranks go by their numbers in MPI_COMM_WORLD."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Literal

from mpitrace.analysis.activity import Activity
from mpitrace.analysis.communicators import Shared
from mpitrace.analysis.places import UserPlace
from mpitrace.profile.model import Rank
from mpitrace.profile.operations import Operation
from mpitrace.profile.values import Location, Stack

Frames = Stack | Location

# Stands for all the ranks that were not seen. Ranks with no known number count down from it.
UNSEEN = -1


class Certainty(IntEnum):
    """How sure it is that a call cannot return before another rank acts."""

    # What it waits for may be done already, or be on its way.
    POSSIBLE = 0
    # No counterpart is to be seen, though an earlier message could still be in the network.
    EVIDENT = 1
    # Counts since the job's start show that no counterpart was begun.
    COUNTED = 2
    # Besides, the rank was seen idle, with no other thread that could act.
    PROVED = 3


@dataclass(slots=True, eq=False)
class Action:
    """One rank's operation, with its communicator and its peer as the whole job knows them."""

    number: int
    activity: Activity
    operation: Operation
    communicator: Shared | None
    peer: int | Literal["any"] | None
    frames: Frames
    # The call that waits for it. None if the rank has gone on.
    call: str | None = None

    @property
    def rank(self) -> Rank:
        return self.activity.rank

    @property
    def place(self) -> UserPlace:
        activity, function = self.activity, self.operation.function or self.call
        if self.frames is activity.frames and function == activity.function:
            return activity.place
        return activity.places.of(self.frames, function)

    @property
    def root(self) -> int | None:
        root, members = self.operation.root, self.communicator and self.communicator.members
        return members[root] if members and root is not None and root < len(members) else None


@dataclass(slots=True, eq=False)
class Group:
    """Ranks that are waited for. Waiters share one, so that the graph grows linearly."""

    ranks: Sequence[int]
    # Otherwise any one of them will do.
    needs_all: bool = True


@dataclass(slots=True, eq=False)
class Need:
    """An edge: the action cannot complete until the awaited ranks act."""

    action: Action
    awaited: Group
    certainty: Certainty
    # False for one of several requests, which MPI may have completed without a sign.
    is_pending: bool = True

    @property
    def peer(self) -> int | None:
        """The one rank that a transfer or an epoch waits for."""
        peer = self.action.peer
        return peer if isinstance(peer, int) and self.is_pairwise else None

    @property
    def is_pairwise(self) -> bool:
        return self.action.operation.kind not in ("collective", "lock")


@dataclass(slots=True, eq=False)
class Wait:
    """A node: a thread in an MPI call. With no needs, the call may yet return by itself."""

    number: int
    activity: Activity
    function: str
    actions: list[Action]
    # False if it may wait for more than those.
    has_all_actions: bool
    # Otherwise one completed action ends it, as in MPI_Waitany.
    needs_all: bool
    # A helper thread that listens for messages. It can release its rank, but is no cause.
    is_idle: bool = False
    needs: list[Need] = field(default_factory=list)
