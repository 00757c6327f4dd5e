"""Reads the surroundings of ranks that have no saver beside them, with the saver's own code."""

import ctypes
import os
import time
from collections.abc import Callable, Container, Hashable
from ctypes import c_bool, c_char_p, c_int, c_int64, c_void_p
from functools import cache

from mpitrace.bundle import bundle_root
from mpitrace.capture.surroundings.record import SURROUNDINGS, RecordDecoder
from mpitrace.profile.surroundings import Surroundings


class SurroundingsReader:
    """For one thread at a time. `root` is the folder that holds proc/ and sys/."""

    def __init__(self, root: str = "/", clock: Callable[[], int] = time.monotonic_ns) -> None:
        self._clock = clock
        self._library = _library()
        self._node = _allocated(self._library.surroundings_open(os.fsencode(root)))
        self._ranks: dict[Hashable, tuple[int, RecordDecoder]] = {}

    def add(self, key: Hashable, pid: int, launch: str, only_of: int | None = None) -> None:
        """With `only_of`, a user's ID, other users' processes stay unnamed."""
        if not self._node:
            return  # It was closed while a rank was being attached to.
        self.remove(key)
        rank = self._library.surroundings_add(self._node, pid, hash(launch), self._clock())
        self._ranks[key] = _allocated(rank), RecordDecoder(only_of)

    def remove(self, key: Hashable) -> None:
        if known := self._ranks.pop(key, None):
            self._library.surroundings_remove(self._node, known[0])

    def keep_only(self, keys: Container[Hashable]) -> None:
        for key in [key for key in self._ranks if key not in keys]:
            self.remove(key)

    def update(self, is_wanted: bool = False) -> None:
        """The library keeps its own pace and budget, so this may be called at any rate."""
        if self._ranks:
            self._library.surroundings_update(self._node, self._clock(), is_wanted)

    def of(self, key: Hashable) -> Surroundings | None:
        return self._ranks[key][1].decode(self.record_of(key)) if key in self._ranks else None

    def record_of(self, key: Hashable) -> bytes:
        record = self._library.surroundings_of(self._ranks[key][0])
        return ctypes.string_at(record, SURROUNDINGS.itemsize)

    def close(self) -> None:
        self._ranks.clear()
        if node := self._node:
            self._node = 0
            self._library.surroundings_close(node)


def _allocated(pointer: int | None) -> int:
    if not pointer:
        raise MemoryError
    return pointer


@cache
def _library() -> ctypes.CDLL:
    library = ctypes.CDLL(str(bundle_root() / "libexec/libmpitrace-surroundings.so"))
    for name, result, arguments in (
        ("open", c_void_p, [c_char_p]),
        ("close", None, [c_void_p]),
        ("add", c_void_p, [c_void_p, c_int, c_int64, c_int64]),
        ("remove", None, [c_void_p, c_void_p]),
        ("update", c_bool, [c_void_p, c_int64, c_bool]),
        ("of", c_void_p, [c_void_p]),
    ):
        function = getattr(library, f"surroundings_{name}")
        function.restype, function.argtypes = result, arguments
    return library
