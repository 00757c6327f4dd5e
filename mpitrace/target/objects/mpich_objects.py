"""Finds the objects of MPICH's family by their handles, and reads its communicators."""

import struct
from collections.abc import Iterator
from functools import cached_property

from mpitrace.profile.operations import SELF, WORLD, Communicator, as_runs
from mpitrace.target.memory import Memory
from mpitrace.target.objects.library import (
    MAX_COMMUNICATORS,
    MAX_MEMBERS,
    Runs,
    checked,
    unless_unreadable,
)
from mpitrace.target.objects.mpich_layout import (
    BUILTIN,
    COMMUNICATOR,
    CONTEXT_SHIFT,
    DIRECT,
    GROUP,
    INDIRECT,
    NAME_BYTES,
    WINDOW,
    Layout,
    class_of,
    kind_of,
)

_INDEX_MASK, _BLOCK_SHIFT = 0x03FFFFFF, 12
_BLOCKS_AT, _BLOCK_COUNT_AT = 16, 24
_NEXT_FREE_AT, _MAX_FREE = 8, 4096
_CHUNK = 64
# The modes of MPIDI_rank_map_t, each of which is followed by its variant for one world.
_RANKS, _OFFSET, _STRIDE, _BLOCKS, _TABLE, _NO_MAP = 0, 2, 4, 6, 8, 11
_MAP = struct.Struct("<6i8xQi")
_GROUP_SIZE_AT, _GROUP_TABLE_AT = 8, 24
_GROUP = struct.Struct("<I4xi4x?7xqqxxxx")


class Objects:
    """Its methods may raise OSError."""

    def __init__(self, memory: Memory, bias: int, layout: Layout) -> None:
        self.memory, self.bias, self.layout = memory, bias, layout
        self._communicators: dict[int, Communicator | None] = {}

    def find(self, handle: int, kind: int) -> int | None:
        """The address of a live object. Each starts with its handle and a count of its users."""
        pool, index = self.layout.pools.get(kind), handle & _INDEX_MASK
        if pool is None or kind_of(handle) != kind:
            return None
        if class_of(handle) == BUILTIN and kind == COMMUNICATOR:
            start = self.bias + self.layout.builtin
        elif class_of(handle) == DIRECT:
            start = self.bias + pool.direct
        elif class_of(handle) == INDIRECT:
            block, index = divmod(index, 1 << _BLOCK_SHIFT)
            blocks = self.memory.pointer(self.bias + pool.address + _BLOCKS_AT)
            start = self.memory.pointer(blocks + 8 * block)
        else:
            return None
        address = start + index * pool.object_bytes
        own, users = self.memory.array(address, 2, "I")
        # A window's users are not counted.
        return address if own == handle and (kind == WINDOW or _is_used(users)) else None

    def handle_at(self, address: int, kind: int) -> int | None:
        handle = self.memory.array(address, 1, "I")[0]
        return handle if self.find(handle, kind) == address else None

    def live(self, kind: int, limit: int) -> Iterator[int | None]:
        """The addresses of those in use, but for predefined ones. Ends with None at the limit."""
        pool = self.layout.pools[kind]
        yield from self._live_in(
            self.bias + pool.direct, DIRECT << 30 | kind << 26, pool.direct_count
        )
        blocks = self.memory.pointer(self.bias + pool.address + _BLOCKS_AT)
        count = self.memory.integer(self.bias + pool.address + _BLOCK_COUNT_AT)
        for block in range(min(count, limit >> _BLOCK_SHIFT)):
            first = INDIRECT << 30 | kind << 26 | block << _BLOCK_SHIFT
            yield from self._live_in(
                self.memory.pointer(blocks + 8 * block), first, 1 << _BLOCK_SHIFT
            )
        if count > limit >> _BLOCK_SHIFT:
            yield None

    def communicator_at(self, address: int) -> Communicator | None:
        if address not in self._communicators:
            self._communicators[address] = unless_unreadable(self._read_communicator, address)
        return self._communicators[address]

    def with_context(self, context: int) -> Communicator | None:
        """The communicator on which messages of that context arrive."""
        number, size = context >> CONTEXT_SHIFT, self.layout.pools[COMMUNICATOR].object_bytes
        if number <= 1:
            return self.communicator_at(self.bias + self.layout.builtin + number * size)
        address = self._by_context.get(number << CONTEXT_SHIFT)
        return self.communicator_at(address) if address else None

    def group_at(self, address: int, member_bytes: int | None) -> Communicator | None:
        """Before MPICH 5, it has a table with entries of `member_bytes`, each with a link."""
        members = None
        if self.layout.group_at:
            members = self._grouped(address)
        elif member_bytes and self.handle_at(address, GROUP):
            size, words = self.memory.integer(address + _GROUP_SIZE_AT), member_bytes // 4
            table = self.memory.pointer(address + _GROUP_TABLE_AT)
            entries = self.memory.array(table, words * size, "i") if 0 < size <= MAX_MEMBERS else ()
            # The second word is the high half of a wide entry.
            is_plain = words == 2 or not any(entries[1::words])
            members = as_runs(entries[::words]) if entries and is_plain else None
        members = checked(members)
        return Communicator("group", members=members, handle=address) if members else None

    @cached_property
    def _by_context(self) -> dict[int, int]:
        addresses = filter(None, self.live(COMMUNICATOR, MAX_COMMUNICATORS))
        return {self._contexts(address)[1]: address for address in addresses}

    @cached_property
    def _free_windows(self) -> set[int]:
        """A window's users are not counted, so only the pool's list tells that one is free."""
        address = self.memory.pointer(self.bias + self.layout.pools[WINDOW].address)
        free: set[int] = set()
        while address and address not in free and len(free) < _MAX_FREE:
            free.add(address)
            address = self.memory.pointer(address + _NEXT_FREE_AT)
        return free

    def _live_in(self, start: int, first: int, count: int) -> Iterator[int]:
        """A block's length is not recorded. It ends where the handles stop counting up."""
        size = self.layout.pools[kind_of(first)].object_bytes
        for index in range(0, count, _CHUNK):
            chunk = min(_CHUNK, count - index)
            data = unless_unreadable(self.memory.read, start + index * size, chunk * size) or b""
            headers = struct.iter_unpack(f"<II{size - 8}x", data)
            for number, (handle, users) in enumerate(headers, index):
                if handle != first + number:
                    return
                if _is_used(users) or (
                    kind_of(first) == WINDOW and start + number * size not in self._free_windows
                ):
                    yield start + number * size

    def _contexts(self, address: int) -> tuple[int, ...]:
        """The one that it sends with, and the one that it receives with."""
        code = "H" if self.layout.context_bytes == 2 else "I"
        return self.memory.array(address + self.layout.context_at, 2, code)

    def _read_communicator(self, address: int) -> Communicator | None:
        handle, layout = self.handle_at(address, COMMUNICATOR), self.layout
        if handle is None:
            return None
        context, own_context = self._contexts(address)
        if own_context % (1 << CONTEXT_SHIFT):
            # The part of one that a collective uses within a node, or between nodes.
            return self.with_context(own_context)
        name = self.memory.text(address + layout.name_at, NAME_BYTES) if layout.name_at else None
        members, is_inter = None, context != own_context
        if layout.map_at:
            members, is_inter = self._mapped(address + layout.map_at)
        elif layout.group_at:
            members = self._grouped(self.memory.pointer(address + layout.group_at))
            is_inter = self.memory.integer(address + layout.group_at + 8) != 0
        if is_inter:
            # Its peers are ranks of the other group, which the model has no place for.
            return Communicator(name=name or None, handle=handle)
        number = context >> CONTEXT_SHIFT
        key = (WORLD, SELF)[number] if number <= 1 else f"context:{number}"
        return Communicator(key=key, name=name or None, members=checked(members), handle=handle)

    def _mapped(self, address: int) -> tuple[Runs | None, bool]:
        """The members, and whether the map of a second group is in use."""
        fields = _MAP.unpack(self.memory.read(address, _MAP.size))
        mode, world, size, first, stride, block, table, second_mode = fields
        members: Runs | None = None
        # A world other than 0 is that of spawned or connected processes.
        mode = mode & ~1 if world == 0 and 0 < size <= MAX_MEMBERS else _NO_MAP
        if mode in (_RANKS, _OFFSET, _STRIDE):
            members = ((0 if mode == _RANKS else first, size, stride if mode == _STRIDE else 1),)
        elif mode == _BLOCKS and block > 0:
            members = as_runs(first + n // block * stride + n % block for n in range(size))
        elif mode == _TABLE:
            members = as_runs(self.memory.array(table, size, "i"))
        return members, second_mode != _NO_MAP

    def _grouped(self, group: int) -> Runs | None:
        handle, size, has_table, first, step = _GROUP.unpack(self.memory.read(group, _GROUP.size))
        if kind_of(handle) != GROUP or not 0 < size <= MAX_MEMBERS:
            return None
        return as_runs(self.memory.array(first, size, "q")) if has_table else ((first, size, step),)


def _is_used(users: int) -> bool:
    return 0 < users < 1 << 24
