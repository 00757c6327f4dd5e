"""Turns the flight recorder's copies of calls into operations."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from mpitrace.capture.recorder.table import LAYOUT
from mpitrace.capture.recorder.words import Words, signed
from mpitrace.profile.operations import Operation, OperationKind
from mpitrace.profile.values import Location, Stack

OTHER = LAYOUT.constants["MPITRACE_ACTION_OTHER"]
SEND = LAYOUT.constants["MPITRACE_ACTION_SEND"]
RECEIVE = LAYOUT.constants["MPITRACE_ACTION_RECEIVE"]
SENDRECV = LAYOUT.constants["MPITRACE_ACTION_SENDRECV"]
PROBE = LAYOUT.constants["MPITRACE_ACTION_PROBE"]
COLLECTIVE = LAYOUT.constants["MPITRACE_ACTION_COLLECTIVE"]
AWAIT = LAYOUT.constants["MPITRACE_ACTION_AWAIT"]
LOCK = LAYOUT.constants["MPITRACE_ACTION_LOCK"]
ACCESS = LAYOUT.constants["MPITRACE_ACTION_ACCESS"]
EXPOSE = LAYOUT.constants["MPITRACE_ACTION_EXPOSE"]
_PEER = LAYOUT.constants["MPITRACE_HAS_PEER"]
_TAG = LAYOUT.constants["MPITRACE_HAS_TAG"]
_ROOT = LAYOUT.constants["MPITRACE_HAS_ROOT"]
_SIZE = LAYOUT.constants["MPITRACE_HAS_SIZE"]
_LARGE_COUNT = LAYOUT.constants["MPITRACE_HAS_LARGE_COUNT"]
_OPERATOR = LAYOUT.constants["MPITRACE_HAS_OPERATOR"]
PERSISTENT = LAYOUT.constants["MPITRACE_IS_PERSISTENT"]
POLL = LAYOUT.constants["MPITRACE_IS_POLL"]

_KINDS: dict[int, OperationKind] = {
    SEND: "send",
    SENDRECV: "send",
    RECEIVE: "receive",
    PROBE: "probe",
    COLLECTIVE: "collective",
    LOCK: "lock",
    ACCESS: "epoch",
    EXPOSE: "epoch",
}
_WITH_GROUP = ("MPI_Win_start", "MPI_Win_post", "MPI_Comm_create_group")
_IN_PLACE = (1, 2**64 - 1)


class Copy(NamedTuple):
    """A struct mpitrace_operation."""

    at: int
    return_address: int
    function: int
    action: int
    traits: int
    object: int
    peer: int
    tag: int
    length: int
    type: int
    other: int
    sequence: int

    @classmethod
    def of(cls, fields: tuple[Any, ...]) -> "Copy":
        at, address, label, object_id, envelope, *rest = fields
        peer, tag = signed(envelope), signed(envelope >> 32)
        return cls._make((at, address, *label, object_id, peer, tag, *rest))

    def as_channel(self, is_folded: bool) -> "Copy":
        """Without what may differ among a channel's calls. A Sendrecv's receive has its own."""
        dropped = _SIZE | (_TAG | _ROOT if is_folded else 0)
        action = SEND if self.action == SENDRECV else self.action
        return self._replace(action=action, traits=self.traits & ~dropped)


@dataclass(frozen=True, slots=True)
class Decoder:
    words: Words
    names: Sequence[str]
    # From an object's id to its place among the rank's communicators.
    objects: Mapping[int, int]
    locate: Callable[[int], Location]
    # The functions that are inlined at a return address, and then their host.
    inlined: Callable[[int], Stack | None]
    unix_time: Callable[[int], float]

    def name(self, copy: Copy) -> str | None:
        return self.names[copy.function] if copy.function < len(self.names) else None

    def operations(self, copy: Copy) -> Iterator[Operation]:
        """Two for a Sendrecv, and none for a message to or from MPI_PROC_NULL."""
        name, traits, words = self.name(copy), copy.traits, self.words
        if name and not (traits & _PEER and words.is_constant("PROC_NULL", copy.peer)):
            is_lock = name in ("MPI_Win_lock", "MPI_Win_lock_all")
            is_exclusive = name == "MPI_Win_lock" and words.is_constant(
                "LOCK_EXCLUSIVE", copy.other
            )
            is_numbered = copy.action == COLLECTIVE and copy.object and copy.sequence < 2**63
            yield Operation(
                function=name,
                kind=_KINDS.get(copy.action, "other"),
                location=(at := self.locate(copy.return_address)),
                stack=self.inlined(copy.return_address) if at.inlined else None,
                communicator=self.objects.get(copy.object),
                peer=words.peer(copy.peer) if traits & _PEER else None,
                root=copy.tag if traits & _ROOT and copy.tag >= 0 else None,
                tag=None if not traits & _TAG else copy.tag if copy.tag >= 0 else "any",
                size_bytes=self._size(copy) if traits & _SIZE else None,
                operator=words.name(copy.other) if traits & _OPERATOR else None,
                is_exclusive=is_exclusive if is_lock and words.family else None,
                group=self.objects.get(copy.other) if name in _WITH_GROUP else None,
                sequence=copy.sequence if is_numbered else None,
                at=self.unix_time(copy.at),
            )
        if copy.action == SENDRECV:
            source, tag = signed(copy.other), signed(copy.other >> 32)
            yield from self.operations(
                copy._replace(action=RECEIVE, traits=traits & ~_SIZE, peer=source, tag=tag)
            )

    def _size(self, copy: Copy) -> int | None:
        if copy.action == COLLECTIVE and not copy.traits & _OPERATOR and copy.other in _IN_PLACE:
            return None
        count = signed(copy.length, 64 if copy.traits & _LARGE_COUNT else 32)
        return self.words.size(count, copy.type)
