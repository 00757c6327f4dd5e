"""MPICH's messages where UCX carries them. Its tag holds the context, the sender and MPI's tag."""

from functools import cached_property

from mpitrace.profile.operations import Communicator
from mpitrace.target.objects import ucx
from mpitrace.target.objects.library import (
    MAX_MEMBERS,
    MAX_UNEXPECTED,
    Message,
    Unexpected,
    unless_unreadable,
)
from mpitrace.target.objects.mpich_layout import CONTEXT_SHIFT
from mpitrace.target.objects.mpich_objects import Objects

_CONTEXT_AT, _SENDER_AT = 48, 32
_FIELD, _TAG = 0xFFFF, (1 << 28) - 1
_SIZE_AT, _ENTRIES_AT = 8, 16
_MAX_ENTRY_WORDS = 4097
_MAX_CANDIDATES = 8192
_MAX_SEARCHED_BYTES = 1 << 20


def find_address_table(objects: Objects, data: range) -> int | None:
    """The variable that points to the world's table of endpoints, in the file's addresses."""
    memory, start = objects.memory, data[-_MAX_SEARCHED_BYTES:].start // 8 * 8
    words = memory.array(objects.bias + start, (data.stop - start) // 8, "Q")
    pointers = [(n, word) for n, word in enumerate(words) if 1 << 16 < word < 1 << 47]
    elsewhere = [(n, word) for n, word in pointers if not 0 <= word - objects.bias < data.stop]
    for index, word in elsewhere[:_MAX_CANDIDATES]:
        if unless_unreadable(_unexpected_list, objects, word):
            return start + 8 * index
    return None


class Ucx:
    """Its methods may raise OSError."""

    def __init__(self, objects: Objects, table_at: int | None) -> None:
        self._objects, self._memory, self._table_at = objects, objects.memory, table_at

    def receive(self, request: int) -> Message | None:
        found = [pair for pair in ucx.tags_and_masks(self._memory, request) if _is_mask(pair[1])]
        if len(found) != 1:
            return None
        ((tag, mask),) = found
        context, sender, number = _fields(tag)
        communicator = self._objects.with_context(context)
        if context % (1 << CONTEXT_SHIFT) or not communicator:
            return None
        _, is_one_sender, is_one_tag = _fields(mask)
        peer, wanted = sender if is_one_sender else "any", number if is_one_tag else "any"
        return Message("receive", communicator, peer, wanted)

    def send(self, request: int) -> Message | None:
        send = ucx.send_of(self._memory, request)
        if send.endpoint not in self._ranks:
            return None
        context, sender, number = _fields(send.tag)
        communicator = self._objects.with_context(context)
        members = _members(communicator)
        if members[sender : sender + 1] != _members(self._objects.with_context(1 << CONTEXT_SHIFT)):
            return None
        if context % (1 << CONTEXT_SHIFT) or self._ranks[send.endpoint] not in members:
            return None
        peer = members.index(self._ranks[send.endpoint])
        return Message("send", communicator, peer, number, send.size_bytes)

    def unexpected(self) -> Unexpected | None:
        head = _unexpected_list(self._objects, self._table) if self._table else None
        if head is None:
            return None
        arrivals, messages = ucx.unexpected(self._memory, head), []
        is_whole = len(arrivals) <= MAX_UNEXPECTED
        for arrival in arrivals[:MAX_UNEXPECTED]:
            context, sender, number = _fields(arrival.tag)
            if context % (1 << CONTEXT_SHIFT) == 0:
                communicator = self._objects.with_context(context)
                messages.append(Message("send", communicator, sender, number, arrival.size_bytes))
        return Unexpected(tuple(messages), "all" if is_whole else "nothing")

    @cached_property
    def _table(self) -> int | None:
        return self._table_at and self._memory.pointer(self._objects.bias + self._table_at)

    @cached_property
    def _ranks(self) -> dict[int, int]:
        """The world rank of each endpoint. An entry's size depends on the build."""
        memory, size = self._memory, _world_size(self._objects)
        if not self._table or size < 2:
            return {}
        entries = self._table + _ENTRIES_AT
        worker = ucx.worker_of(memory, memory.pointer(entries))

        def is_endpoint(address: int) -> bool:
            return unless_unreadable(ucx.worker_of, memory, memory.pointer(address)) == worker

        step = next(
            (8 * n for n in range(1, _MAX_ENTRY_WORDS + 1) if is_endpoint(entries + 8 * n)), 0
        )
        if not step or not is_endpoint(entries + step * (size - 1)):
            return {}
        return {memory.pointer(entries + step * rank): rank for rank in range(size)}


def _unexpected_list(objects: Objects, table: int) -> int | None:
    memory = objects.memory
    if memory.integer(table + _SIZE_AT) != _world_size(objects):
        return None
    return ucx.unexpected_list(memory, ucx.worker_of(memory, memory.pointer(table + _ENTRIES_AT)))


def _world_size(objects: Objects) -> int:
    world = objects.with_context(0)
    return world.members[0][1] if world and world.members else MAX_MEMBERS


def _members(communicator: Communicator | None) -> list[int]:
    runs = communicator.members if communicator else None
    return [first + n * step for first, count, step in runs or () for n in range(count)]


def _fields(tag: int) -> tuple[int, int, int]:
    return tag >> _CONTEXT_AT, tag >> _SENDER_AT & _FIELD, tag & _TAG


def _is_mask(word: int) -> bool:
    context, sender, number = _fields(word)
    return context == _FIELD and sender in (0, _FIELD) and number in (0, _TAG) and word != 2**64 - 1
