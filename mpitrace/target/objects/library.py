"""What every family of MPI library is asked."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from typing import Literal, NamedTuple, TypeVar

from mpitrace.profile.operations import Communicator, OperationKind

_T = TypeVar("_T")

MAX_MEMBERS = 1 << 20
MAX_COMMUNICATORS = 4096
MAX_UNEXPECTED = 256
MAX_EPOCHS = 1024
_MAX_RUNS = 4096

Runs = tuple[tuple[int, int, int], ...]
Wildcard = int | Literal["any"] | None


class Message(NamedTuple):
    """A request, or a send that has arrived. `peer` is a rank in the communicator."""

    kind: OperationKind
    communicator: Communicator | None = None
    peer: Wildcard = None
    tag: Wildcard = None
    size_bytes: int | None = None
    is_complete: bool | None = None


class Unexpected(NamedTuple):
    messages: tuple[Message, ...]
    # From where every message that the library has taken in is listed.
    covers: Literal["all", "node", "nothing"]


class Epoch(NamedTuple):
    """A lock that the rank has, or an epoch that it has begun with a group."""

    function: str
    window: Communicator
    target: int | None = None
    is_exclusive: bool | None = None
    group: Communicator | None = None


class Constants(NamedTuple):
    """Those of mpi.h."""

    handle_bytes: int
    any_source: int
    any_tag: int
    proc_null: int
    lock_exclusive: int

    def peer(self, number: int | None) -> Wildcard:
        return "any" if number == self.any_source else natural(number)

    def tag(self, number: int | None) -> Wildcard:
        return "any" if number == self.any_tag else natural(number)


class Library(ABC):
    """One rank's MPI at one moment. Its objects are private, so each is checked before it is used.

    None is unknown. Every method may also raise OSError, for a pointer that leads nowhere.
    """

    constants: Constants

    @abstractmethod
    def communicator(self, handle: int) -> Communicator | None: ...

    @abstractmethod
    def window(self, handle: int) -> Communicator | None: ...

    @abstractmethod
    def file(self, handle: int) -> Communicator | None: ...

    @abstractmethod
    def group(self, handle: int) -> Communicator | None: ...

    @abstractmethod
    def is_idle(self, request: int) -> bool:
        """Whether a wait ignores the handle: it is null, or persistent and not started."""

    @abstractmethod
    def request(self, handle: int) -> Message | None: ...

    @abstractmethod
    def request_at(self, address: int) -> Message | None:
        """The request that lies there, if one does. A blocking call's own has no handle."""

    @abstractmethod
    def type_size(self, handle: int) -> int | None: ...

    @abstractmethod
    def operator(self, handle: int) -> str | None:
        """The name of a predefined one."""

    @abstractmethod
    def unexpected(self) -> Unexpected | None: ...

    @abstractmethod
    def epochs(self) -> list[Epoch] | None:
        """Those of all windows. A lock that is still awaited may be among them."""

    @abstractmethod
    def has_sent(self, callees: Collection[str | None]) -> bool:
        """Whether a Sendrecv that is in those functions is known to wait only for its receive."""

    def of_kind(self, kind: str, handle: int) -> Communicator | None:
        readers = {"communicator": self.communicator, "window": self.window, "file": self.file}
        return readers[kind](handle) if kind in readers else None

    def size_of(self, count: int | None, datatype: int | None) -> int | None:
        if count is None or count < 0 or datatype is None:
            return None
        size = unless_unreadable(self.type_size, datatype)
        return count * size if size is not None and 0 <= count * size < 1 << 63 else None


def checked(members: Runs | None) -> Runs | None:
    """None unless they can be ranks of this world. Another world's have its number in high bits."""
    if not members or len(members) > _MAX_RUNS:
        return None
    for first, count, step in members:
        ends = (first, first + (count - 1) * step)
        if not 0 <= min(ends) <= max(ends) < MAX_MEMBERS or (count > 1 and not step):
            return None
    return tuple((first, count, step if count > 1 else 1) for first, count, step in members)


def natural(number: int | None) -> int | None:
    return number if number is not None and number >= 0 else None


def unless_unreadable(read: Callable[..., _T], *arguments: object) -> _T | None:
    try:
        return read(*arguments)
    except OSError:
        return None


def opened_on(
    kind: Literal["window", "file"], handle: int, own: Communicator | None, name: str | None
) -> Communicator:
    """A window or a file. It has a communicator of its `own`, a copy of the one it was made on."""
    context = own.key.partition(":")[2] if own and own.key else None
    key = f"{kind}:{context}" if context else None
    return Communicator(kind, key, name or None, own.members if own else None, handle=handle)
