"""The flows of the functions that ranks are in, worked out once for all who map the file."""

import contextlib
from collections.abc import Callable, Hashable
from typing import TypeVar, cast

from mpitrace.stacks.arguments.flow import Flow, Point, before_call
from mpitrace.target.code import Code
from mpitrace.target.elf import ElfError, ElfFile
from mpitrace.target.image import LoadedFile

_T = TypeVar("_T")

# About 300 bytes each.
_MAX_KEPT_INSTRUCTIONS = 300_000
_MAX_KEPT = 4096


class Files:
    """Takes a file's own addresses. None is for code that cannot be read or followed."""

    def __init__(self) -> None:
        self._known: dict[Hashable, object] = {}
        self._instructions = 0

    def bias(self, pid: int, file: LoadedFile) -> int | None:
        """What the process has added to the file's addresses."""
        mapping = file.mapping
        shift = self.learn(
            pid, file, ("shift", mapping.offset), lambda elf: elf.code_shift(mapping.offset)
        )
        return None if shift is None else mapping.start - mapping.offset - shift

    def flow(self, pid: int, file: LoadedFile, entry: int) -> Flow | None:
        return self.learn(pid, file, ("flow", entry), lambda elf: Flow(Code(elf), entry))

    def before_call(self, pid: int, file: LoadedFile, return_address: int) -> Point | None:
        return self.learn(
            pid, file, ("call", return_address), lambda elf: before_call(Code(elf), return_address)
        )

    def learn(
        self, pid: int, file: LoadedFile, topic: Hashable, work: Callable[[ElfFile], _T]
    ) -> _T | None:
        """Raises OSError if the file cannot be opened."""
        key = (file.key, topic)
        with contextlib.suppress(KeyError):
            return cast("_T | None", self._known[key])
        result = None
        with file.opened(pid) as (fd, _), contextlib.suppress(ElfError):
            elf = ElfFile(fd)
            result = None if elf.is_aarch64 else work(elf)
        self._instructions += len(result) if isinstance(result, Flow) else 0
        if self._instructions > _MAX_KEPT_INSTRUCTIONS or len(self._known) >= _MAX_KEPT:
            self._known, self._instructions = {}, 0
        self._known[key] = result
        return result
