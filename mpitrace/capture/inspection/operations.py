"""Says what a call in progress was given, from the words that its frames hold."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from mpitrace.capture.roles import Roles
from mpitrace.profile.operations import Communicator, OperationKind
from mpitrace.stacks.arguments.search import Search
from mpitrace.target.objects.library import Epoch, Library, Message, natural, unless_unreadable

_MAX_REQUESTS = 1024
_KINDS: Mapping[str, OperationKind] = {
    "SEND": "send",
    "SENDRECV": "send",
    "RECEIVE": "receive",
    "PROBE": "probe",
    "COLLECTIVE": "collective",
    "LOCK": "lock",
    "ACCESS": "epoch",
    "EXPOSE": "epoch",
}
_OBJECTS = {
    prefix + role: kind
    for role, kind in (("comm", "communicator"), ("win", "window"), ("file", "file"))
    for prefix in ("", "free")
}
_USED = (*_OBJECTS, "peer", "tag", "source", "recvtag", "root", "count", "type", "op", "with")


class Given(NamedTuple):
    """One operation of a call."""

    message: Message
    is_request: bool = False
    root: int | None = None
    operator: str | None = None
    is_exclusive: bool | None = None
    group: Communicator | None = None


class Arguments:
    """Of one call. Its methods may raise OSError."""

    def __init__(self, function: str, roles: Roles, search: Search, library: Library) -> None:
        self._function, self._roles = function, roles
        self._search, self._library = search, library

    def read(
        self, callees: Collection[str | None], epochs: Iterable[Epoch]
    ) -> tuple[tuple[Given, ...], bool]:
        """Its operations, and whether it waits for no others. `epochs` are the rank's open ones."""
        action, positions = self._roles
        used = _USED + (("length", "requests", "other") if action in ("AWAIT", "LOCK") else ())
        self._search.run(self._function, [at for role, at in positions.items() if role in used])
        if action == "AWAIT":
            return self._requests()
        if action == "SENDRECV":
            return tuple(map(Given, filter(None, self._both_halves(callees)))), True
        message = self._own(_KINDS.get(action, "other"))
        if message is None:
            return (), True
        library, operator, lock = self._library, self._handle("op"), self._integer("other")
        is_lock = self._function == "MPI_Win_lock" and lock is not None
        given = Given(
            message,
            root=natural(self._integer("root")),
            operator=unless_unreadable(library.operator, operator) if operator else None,
            is_exclusive=lock == library.constants.lock_exclusive if is_lock else None,
            group=self._group(message.communicator, epochs) if message.kind == "epoch" else None,
        )
        return (given,), True

    def _both_halves(self, callees: Collection[str | None]) -> tuple[Message | None, ...]:
        send = self._own("send")
        receive = self._message("receive", "source", "recvtag")._replace(size_bytes=None)
        if send and unless_unreadable(self._library.has_sent, callees):
            send = send._replace(is_complete=True)
        return send, self._unless_null(receive, "source")

    def _group(self, window: Communicator | None, epochs: Iterable[Epoch]) -> Communicator | None:
        """The one that the call was given, or else that of the epoch which it is to end."""
        if handle := self._handle("with"):
            return unless_unreadable(self._library.group, handle)
        began = "MPI_Win_start" if self._roles.action == "ACCESS" else "MPI_Win_post"
        return next((each.group for each in epochs if each[:2] == (began, window)), None)

    def _own(self, kind: OperationKind) -> Message | None:
        message = self._message(kind, "peer", "tag")
        if kind in ("send", "receive", "probe") and None in message[:4]:
            message = self._with_inner_request(message)
        return self._unless_null(message, "peer")

    def _unless_null(self, message: Message, peer: str) -> Message | None:
        return None if self._integer(peer) == self._library.constants.proc_null else message

    def _message(self, kind: OperationKind, peer: str, tag: str) -> Message:
        constants = self._library.constants
        count = self._word("count", 8 if self._function.endswith("_c") else 4, is_signed=True)
        return Message(
            kind,
            unless_unreadable(self._communicator),
            constants.peer(self._integer(peer)),
            constants.tag(self._integer(tag)),
            self._library.size_of(count, self._handle("type")),
        )

    def _with_inner_request(self, message: Message) -> Message:
        """A blocking call makes a request, and some libraries keep its arguments only there."""
        found = {
            unless_unreadable(self._library.request_at, word) for word in self._search.inner_words()
        }
        fitting = [
            request
            for request in found
            if request and request.kind == message.kind and not request.is_complete
            if all(
                None in pair or pair[0] == pair[1] for pair in zip(request, message, strict=True)
            )
        ]
        if len(fitting) != 1:
            return message
        pairs = zip(message[:-1], fitting[0][:-1], strict=True)
        return Message._make((*(theirs if ours is None else ours for ours, theirs in pairs), None))

    def _communicator(self) -> Communicator | None:
        role = next((role for role in _OBJECTS if role in self._roles.positions), "")
        library = self._library
        width = 8 if role.endswith("file") else library.constants.handle_bytes
        if role.startswith("free"):
            address = self._word(role, 8)
            handle = address and int.from_bytes(self._search.read(address, width), "little")
        else:
            handle = self._word(role, width)
        return library.of_kind(_OBJECTS[role], handle) if handle else None

    def _requests(self) -> tuple[tuple[Given, ...], bool]:
        width, positions = self._library.constants.handle_bytes, self._roles.positions
        if "requests" in positions:
            count = self._integer("length") if "length" in positions else 1
            address = self._word("requests", 8)
            if address is None or count is None or count < 0:
                return (), False
            data = self._search.read(address, width * min(count, _MAX_REQUESTS))
            handles = [
                int.from_bytes(data[at : at + width], "little") for at in range(0, len(data), width)
            ]
        elif handle := self._handle("other"):
            count, handles = 1, [handle]
        else:
            return (), False
        active = (each for each in handles if not unless_unreadable(self._library.is_idle, each))
        messages = [unless_unreadable(self._library.request, each) for each in active]
        given = tuple(Given(message, is_request=True) for message in messages if message)
        return given, len(given) == len(messages) and count <= _MAX_REQUESTS

    def _handle(self, role: str) -> int | None:
        return self._word(role, self._library.constants.handle_bytes)

    def _integer(self, role: str) -> int | None:
        return self._word(role, 4, is_signed=True)

    def _word(self, role: str, width: int, is_signed: bool = False) -> int | None:
        word = self._search.words.get(self._roles.positions.get(role, -1))
        if word is None or word.width < width:
            return None
        return int.from_bytes(word.number.to_bytes(8, "little")[:width], "little", signed=is_signed)
