"""The requests of MPICH's family, and the unexpected messages, which are requests too."""

from collections.abc import Callable

from mpitrace.target.objects.library import (
    MAX_UNEXPECTED,
    Constants,
    Message,
    Unexpected,
    unless_unreadable,
)
from mpitrace.target.objects.mpich_builds import Build, Queued, build_of
from mpitrace.target.objects.mpich_layout import CONTEXT_SHIFT, DATATYPE, REQUEST, kind_of
from mpitrace.target.objects.mpich_objects import Objects
from mpitrace.target.objects.mpich_ucx import MpichUcx
from mpitrace.target.objects.ucx import Receive

_SEND, _RECEIVE, _PERSISTENT_SEND, _PERSISTENT_RECEIVE, _PERSISTENT_COLLECTIVE = range(1, 6)
_KIND_AT, _COUNTER_AT = 8, 16
_IS_UNEXPECTED = 4
_MAX_SEARCHED = 1 << 14


class Requests:
    """Takes the addresses of live requests. Its methods may raise OSError."""

    def __init__(
        self,
        objects: Objects,
        on_ucx: MpichUcx,
        constants: Constants,
        size_of: Callable[[int, int], int | None],
    ) -> None:
        self._objects, self._memory, self._ucx = objects, objects.memory, on_ucx
        self._constants, self._size_of = constants, size_of
        self._build = build_of(objects.layout)

    def is_idle(self, address: int) -> bool:
        kinds = (_PERSISTENT_SEND, _PERSISTENT_RECEIVE, _PERSISTENT_COLLECTIVE)
        if not self._build or self._memory.integer(address + _KIND_AT) not in kinds:
            return False
        return not self._memory.pointer(address + self._build.started_at)

    def read(self, address: int) -> Message:
        memory, build = self._memory, self._build
        kind = memory.integer(address + _KIND_AT)
        is_complete = self._is_complete(address)
        message = Message("other", is_complete=is_complete)
        if kind in (_SEND, _PERSISTENT_SEND, _RECEIVE, _PERSISTENT_RECEIVE):
            message = message._replace(kind="send" if kind % 2 else "receive")
        if not build:
            return message
        owner = self._objects.communicator_at(memory.pointer(address + build.communicator_at))
        message = message._replace(communicator=owner)
        if kind in (build.collective, _PERSISTENT_COLLECTIVE):
            return message._replace(kind="collective")
        if kind in (_PERSISTENT_SEND, _PERSISTENT_RECEIVE):
            peer, tag = memory.array(address + build.peer_at, 2, "i")
            return message._replace(peer=self._constants.peer(peer), tag=self._constants.tag(tag))
        details = unless_unreadable(self._details, address, build, message)
        return details._replace(is_complete=is_complete) if details else message

    def has_open_send(self) -> bool:
        """True also if that is not known."""
        for address in self._objects.live(REQUEST, _MAX_SEARCHED):
            if address is None:
                return True
            if self._memory.integer(address + _KIND_AT) == _SEND and not self._is_complete(address):
                return True
        return False

    def unexpected(self) -> Unexpected | None:
        build, worker = self._build, self._ucx.worker()
        if not (build and build.queued):
            return self._ucx.unexpected(worker) if worker else None
        messages: list[Message] = []
        uses_queues = False
        for address in self._objects.live(REQUEST, _MAX_SEARCHED):
            if address is None or len(messages) == MAX_UNEXPECTED:
                return Unexpected(tuple(messages), "nothing")
            if self._memory.integer(address + _KIND_AT) != _RECEIVE:
                continue
            if self._memory.integer(address + build.queued.marker_at) == 1:
                uses_queues = True
                messages += filter(None, [self._arrival(address, build, build.queued)])
            elif not worker and (request := self._ucx_request(address, build)):
                receive = unless_unreadable(self._ucx.ucx.request, request)
                worker = receive.worker if isinstance(receive, Receive) else None
        if worker:
            arrived, covers = self._ucx.unexpected(worker)
            return Unexpected((*messages, *arrived), covers)
        # Without such a request, the library may be sending everything through the network.
        return Unexpected(tuple(messages), "node" if uses_queues else "nothing")

    def _is_complete(self, address: int) -> bool:
        return self._memory.integer(self._memory.pointer(address + _COUNTER_AT)) == 0

    def _details(self, address: int, build: Build, message: Message) -> Message | None:
        if message.kind == "other":
            return None
        if build.queued and self._memory.integer(address + build.queued.marker_at) == 1:
            # A send keeps neither its tag nor, unless it is large, its destination.
            is_receive = message.kind == "receive"
            return self._queued_receive(address, build.queued, message) if is_receive else None
        request = self._ucx_request(address, build)
        found = self._ucx.request(request, message.communicator) if request else None
        return found if found and found.kind == message.kind else None

    def _ucx_request(self, address: int, build: Build) -> int | None:
        """UCX takes its request back as soon as it is complete."""
        if build.ucx_at is None or self._is_complete(address):
            return None
        return self._memory.pointer(address + build.ucx_at)

    def _queued_receive(self, address: int, queued: Queued, message: Message) -> Message | None:
        context = self._memory.integer(address + queued.context_at) & 0xFFFF
        datatype = self._memory.array(address + queued.datatype_at, 1, "I")[0]
        if context % (1 << CONTEXT_SHIFT) or kind_of(datatype) != DATATYPE:
            return None
        source, tag = self._memory.array(address + queued.source_at, 2, "i")
        count = self._memory.pointer(address + queued.count_at)
        return Message(
            "receive",
            message.communicator or self._objects.with_context(context),
            # The ABIs differ in their wildcards, and a receive from no rank is never queued.
            "any" if source < 0 else source,
            "any" if tag < 0 else tag,
            # A match may replace the count by the message's bytes.
            None if message.is_complete else self._size_of(count, datatype),
        )

    def _arrival(self, address: int, build: Build, queued: Queued) -> Message | None:
        """A receive that the library has made for a message, and that the program has not."""
        if queued.flags_at is None:
            is_unexpected = not self._memory.pointer(address + build.communicator_at)
        else:
            is_unexpected = bool(self._memory.integer(address + queued.flags_at) & _IS_UNEXPECTED)
        found = is_unexpected and self._queued_receive(address, queued, Message("receive"))
        return found._replace(kind="send") if found else None
