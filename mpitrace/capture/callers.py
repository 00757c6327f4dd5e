"""Tells the program's calls from the library's own, by return address, and names their places."""

import contextlib
import os
import time
from typing import NamedTuple

from mpitrace.profile.values import Location
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target import procfs
from mpitrace.target.image import FileKey, Image, LoadedFile

_PAGE_BYTES = 4096
_FRESH_SECONDS = 0.05


class Caller(NamedTuple):
    location: Location
    # False where it cannot be ruled out that the library made the call.
    is_certain: bool = True


class _Origin(NamedTuple):
    file: FileKey | None
    offset: int
    is_certain: bool


class Callers:
    """For one process. What it has learnt stays valid once the process has gone."""

    def __init__(self, image: Image, symbolizer: Symbolizer) -> None:
        self._image = image
        self._symbolizer = symbolizer
        self._origins: dict[int, _Origin | None] = {}
        self._held: set[FileKey] = set()
        self._fresh_until = 0.0
        self.hold_likely_files()

    def hold_likely_files(self) -> None:
        """Opens the files that calls will come from, since a rank may exit right after them."""
        for file in self._image.files:
            if file.is_program or (file.contents.calls_mpi and not file.catalogue):
                self._hold(file)

    def find(self, return_address: int, nested: bool) -> Caller | None:
        """None for a call that the library made itself."""
        if return_address not in self._origins:
            self._origins[return_address] = self._trace(return_address, nested)
        origin = self._origins[return_address]
        if origin is None:
            return None
        if origin.file is None:
            return Caller(Location(), origin.is_certain)
        return Caller(self._symbolizer.locate(origin.file, origin.offset), origin.is_certain)

    def frames(self, address: int) -> tuple[Location, ...]:
        """For an address inside any instruction, whoever's code it is."""
        if self._image.file_at(address) is None:
            self._refresh()
        file = self._image.file_at(address)
        if file is None:
            return (Location(),)
        self._hold(file)
        return self._symbolizer.frames(file.key, file.offset_of(address))

    def is_programs(self, return_address: int) -> bool:
        file = self._image.file_at(return_address - 1)
        return not (file and file.is_library_code(return_address - 1))

    def close(self) -> None:
        for key in self._held:
            self._symbolizer.drop_module(key)
        self._held.clear()

    def _trace(self, return_address: int, nested: bool) -> _Origin | None:
        if not return_address:
            return _Origin(None, 0, is_certain=False)
        in_call = return_address - 1
        map_is_current = self._image.file_at(in_call) is not None or self._refresh()
        file = self._image.file_at(in_call)
        if file is None:
            # A return probe's trampoline starts a page, and shows a jump from another MPI call.
            if return_address % _PAGE_BYTES == 0 or (nested and not map_is_current):
                return None
            return _Origin(None, 0, is_certain=map_is_current)
        if file.catalogue and not file.catalogue.own_code_is_certain:
            if nested:
                return None
        elif file.is_library_code(in_call):
            return None
        self._hold(file)
        is_certain = not file.catalogue or file.catalogue.own_code_is_certain
        return _Origin(file.key, file.offset_of(in_call), is_certain)

    def _refresh(self) -> bool:
        """Thousands of calls from generated code must not each have the map read."""
        try:
            if time.monotonic() > self._fresh_until or self._image.may_have_changed():
                self._image.refresh()
                self._fresh_until = time.monotonic() + _FRESH_SECONDS
        except OSError:
            return False
        return True

    def _hold(self, file: LoadedFile) -> None:
        if file.key in self._held:
            return
        with contextlib.suppress(OSError), procfs.closing(self._handle(file)) as fd:
            self._symbolizer.add_module(file.key, file.mapping.name, fd, self._image.pid)
            self._held.add(file.key)

    def _handle(self, file: LoadedFile) -> int:
        pid = self._image.pid
        if not file.key.is_of_copy:
            return procfs.open_mapping(pid, file.mapping)
        with file.whole_copy(pid) as copy:
            return os.dup(copy.fileno())
