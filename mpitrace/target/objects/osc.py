"""The locks and epochs that are open on a window of Open MPI's `sm` and `rdma` components."""

import struct
from collections.abc import Callable

from mpitrace.profile.operations import Communicator
from mpitrace.target.memory import Memory
from mpitrace.target.objects.library import MAX_EPOCHS, Epoch
from mpitrace.target.objects.opal import Classes

# Of `sm`, from its communicator on: the shared file's name, two groups, and a lock for each rank.
_SM_NAME_AT, _SM_NAME_BYTES = 48, 512
_SM_AT, _SM = 4192, struct.Struct("<QQ8xQ")
_SM_UNCHECKED, _SM_EXCLUSIVE, _SM_SHARED = 1, 2, 3
# Of `rdma`'s ompi_osc_rdma_sync_t: its module and type, and then a target and a type, or a group.
_SYNC_CLASS = "ompi_osc_rdma_sync_t"
_SYNC_AT, _SYNC, _SYNC_GROUP_AT = 16, struct.Struct("<Qi4xih"), 32
_SYNC_LOCK, _SYNC_START = 1, 3
_EXCLUSIVE = 1
_SEARCHED_WORDS = 160


class Window:
    """Its methods may raise OSError."""

    def __init__(
        self,
        memory: Memory,
        classes: Classes,
        window: Communicator,
        group: Callable[[int], Communicator | None],
    ) -> None:
        self._memory, self._classes, self._window, self._group = memory, classes, window, group
        self._size = sum(count for _, count, _ in window.members or ())

    def epochs(self, module: int, own_at: int) -> list[Epoch] | None:
        """`own_at` is where the module has its communicator. None for another component."""
        if not self._size:
            return None
        words = self._memory.array(own_at, _SEARCHED_WORDS, "Q")
        if module in words[2:]:
            return self._of_rdma(module, own_at + 8 * words.index(module, 2) - _SYNC_AT)
        is_sm = "osc_sm" in self._memory.text(own_at + _SM_NAME_AT, _SM_NAME_BYTES)
        return self._of_sm(own_at) if is_sm else None

    def _of_sm(self, own_at: int) -> list[Epoch] | None:
        targets, origins, table = _SM.unpack(self._memory.read(own_at + _SM_AT, _SM.size))
        locks = self._memory.array(table, self._size, "I")
        if max(locks) > _SM_SHARED:
            return None
        if self._size > 1 and min(locks) == _SM_SHARED:
            held = [Epoch("MPI_Win_lock_all", self._window, is_exclusive=False)]
        else:
            held = [
                Epoch("MPI_Win_lock", self._window, rank, lock == _SM_EXCLUSIVE)
                for rank, lock in enumerate(locks)
                if lock > _SM_UNCHECKED
            ]
        return self._with_groups(held, targets, origins)

    def _of_rdma(self, module: int, sync: int) -> list[Epoch] | None:
        size = self._classes.size(sync, _SYNC_CLASS)
        table = size and self._after_table(sync + size)
        if not (size and table):
            return None
        kind = self._sync(sync)[1]
        held = [Epoch("MPI_Win_lock_all", self._window, is_exclusive=False)] * (kind == _SYNC_LOCK)
        for rank, lock in enumerate(self._memory.array(table, self._size, "Q")):
            if lock:
                owner, _, target, lock_type = self._sync(lock)
                if (owner, target) != (module, rank):
                    return None
                held.append(Epoch("MPI_Win_lock", self._window, rank, lock_type == _EXCLUSIVE))
        targets = self._memory.pointer(sync + _SYNC_GROUP_AT) if kind == _SYNC_START else 0
        return self._with_groups(held, targets, self._memory.pointer(sync + size))

    def _after_table(self, start: int) -> int | None:
        """The array of locks follows a hash table, which large windows use instead."""
        for address in range(start, start + 8 * 16, 8):
            if size := self._classes.size(address, "opal_hash_table_t"):
                return self._memory.pointer(address + size)
        return None

    def _sync(self, address: int) -> tuple[int, ...]:
        return _SYNC.unpack(self._memory.read(address + _SYNC_AT, _SYNC.size))

    def _with_groups(self, held: list[Epoch], targets: int, origins: int) -> list[Epoch] | None:
        for function, group in (("MPI_Win_start", targets), ("MPI_Win_post", origins)):
            if group:
                held.append(Epoch(function, self._window, group=self._group(group)))
        return held if len(held) <= MAX_EPOCHS else None
