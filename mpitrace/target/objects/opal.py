"""Open MPI's objects, each of which points to a class that has a name, a parent and a size."""

from collections.abc import Iterator

from mpitrace.target.memory import Memory
from mpitrace.target.objects.library import unless_unreadable

_CLASS_PARENT_AT, _CLASS_SIZE_AT = 8, 56
_MAX_GENERATIONS = 8
_MAX_OBJECT_BYTES = 1 << 16
_NAME_BYTES = 40
_ITEM_NEXT_AT = _LIST_SENTINEL_AT = 16
_ARRAY_SIZE_AT, _ARRAY_ITEMS_AT = 88, 112


class Classes:
    """Its methods may raise OSError."""

    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._sizes: dict[int, dict[str, int]] = {}

    def size(self, address: int, name: str) -> int | None:
        """The size of the class `name`, if the object at `address` is of it or derives from it."""
        own = unless_unreadable(self._memory.pointer, address) if address % 8 == 0 else None
        if own and own not in self._sizes:
            self._sizes[own] = unless_unreadable(self._ancestry, own) or {}
        return self._sizes[own].get(name) if own else None

    def items(self, address: int, limit: int) -> Iterator[int]:
        """The first items of an opal_list_t."""
        item = sentinel = address + _LIST_SENTINEL_AT
        for _ in range(limit):
            item = self._memory.pointer(item + _ITEM_NEXT_AT)
            if item == sentinel:
                return
            yield item

    def pointers(self, address: int, limit: int) -> tuple[int, ...] | None:
        """The slots of an opal_pointer_array_t. None if there are more than `limit`."""
        size = self._memory.integer(address + _ARRAY_SIZE_AT)
        if not (self.size(address, "opal_pointer_array_t") and 0 <= size <= limit):
            return None
        return self._memory.array(self._memory.pointer(address + _ARRAY_ITEMS_AT), size, "Q")

    def _ancestry(self, address: int) -> dict[str, int]:
        sizes: dict[str, int] = {}
        for _ in range(_MAX_GENERATIONS):
            size = self._memory.pointer(address + _CLASS_SIZE_AT)
            if size <= _MAX_OBJECT_BYTES:
                sizes[self._memory.text(self._memory.pointer(address), _NAME_BYTES)] = size
            address = self._memory.pointer(address + _CLASS_PARENT_AT)
            if not address:
                break
        return sizes
