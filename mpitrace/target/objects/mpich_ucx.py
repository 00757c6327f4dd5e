"""How MPICH fills UCX's tags, and where MPICH 4 keeps its endpoints."""

from functools import cached_property

from mpitrace.profile.operations import Communicator
from mpitrace.target.objects.library import unless_unreadable
from mpitrace.target.objects.mpich_layout import CONTEXT_SHIFT
from mpitrace.target.objects.mpich_objects import Objects
from mpitrace.target.objects.ucx import Ucx
from mpitrace.target.objects.ucx_messages import Envelope, UcxMessages

# Of MPIDI_av_table_t. An entry starts with an endpoint, and its size depends on the build.
_SIZE_AT, _ENTRIES_AT = 8, 16
_MAX_ENTRY_WORDS = 4097
_MAX_CANDIDATES = 8192
_MAX_SEARCHED_BYTES = 1 << 20


class MpichUcx(UcxMessages):
    def __init__(self, ucx: Ucx, objects: Objects, table_at: int | None = None) -> None:
        """`table_at` is what `find_table` gave."""
        super().__init__(ucx)
        self._objects, self._memory, self._table_at = objects, objects.memory, table_at

    def envelope(self, tag: int) -> Envelope:
        return Envelope(tag >> 48 & 0xFFFF, tag >> 32 & 0xFFFF, tag % (1 << 30))

    def is_programs(self, tag: int) -> bool:
        # The bits above a program's tags mark the library's own protocols.
        return self.envelope(tag).context % (1 << CONTEXT_SHIFT) == 0 and not tag >> 30 & 3

    def communicator(self, context: int) -> Communicator | None:
        return self._objects.with_context(context)

    def world_rank(self, endpoint: int) -> int | None:
        return self._ranks.get(endpoint)

    def worker(self) -> int | None:
        return self._worker_in(self._table) if self._table else None

    def find_table(self, data: range) -> int | None:
        """The variable that points to the world's endpoints. Both are the file's addresses."""
        bias, start = self._objects.bias, data[-_MAX_SEARCHED_BYTES:].start // 8 * 8
        words = enumerate(self._memory.array(bias + start, (data.stop - start) // 8, "Q"))
        pointers = [(n, word) for n, word in words if 1 << 16 < word < 1 << 47]
        elsewhere = [(n, word) for n, word in pointers if not 0 <= word - bias < data.stop]
        for index, word in elsewhere[:_MAX_CANDIDATES]:
            if unless_unreadable(self._worker_in, word):
                return start + 8 * index
        return None

    def _worker_in(self, table: int) -> int | None:
        if self._memory.integer(table + _SIZE_AT) != self._world_size:
            return None
        return self.ucx.worker_of(self._memory.pointer(table + _ENTRIES_AT))

    @cached_property
    def _world_size(self) -> int | None:
        world = self._objects.with_context(0)
        return world.members[0][1] if world and world.members else None

    @cached_property
    def _table(self) -> int | None:
        return self._table_at and self._memory.pointer(self._objects.bias + self._table_at)

    @cached_property
    def _ranks(self) -> dict[int, int]:
        memory, size, worker = self._memory, self._world_size, self.worker()
        if not (self._table and size and worker):
            return {}
        entries = self._table + _ENTRIES_AT

        def is_endpoint(address: int) -> bool:
            return unless_unreadable(memory.pointer, memory.pointer(address)) == worker

        steps = range(8, 8 * _MAX_ENTRY_WORDS + 1, 8)
        step = next((step for step in steps if is_endpoint(entries + step)), 0) if size > 1 else 8
        if not step or not is_endpoint(entries + step * (size - 1)):
            return {}
        return {memory.pointer(entries + step * rank): rank for rank in range(size)}
