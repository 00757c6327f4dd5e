"""Asks the symbols helper about one file. See native/unwind/symbols_main.c."""

import os
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import groupby
from typing import TypeVar

from mpitrace.profile.values import Location, Owner
from mpitrace.stacks.debug_files import DebugFiles
from mpitrace.stacks.helper import Helper, HelperDiedError
from mpitrace.stacks.names import readable_name
from mpitrace.stacks.ownership import frame_owner, module_owner
from mpitrace.stacks.tail_calls import AddressFrames
from mpitrace.target import procfs
from mpitrace.target.background import ReaderThreads

_T = TypeVar("_T")

_OPEN_SECONDS = 5.0


class ModuleFile:
    """Its methods raise HelperDiedError, or OSError if the file does not answer."""

    def __init__(
        self, number: int, name: str, fd: int, pid: int | None, readers: ReaderThreads
    ) -> None:
        self.name = name
        self._number = number
        self._handle = procfs.handle_of(fd)
        self._pid = pid
        self._readers = readers
        self._owner: Owner = "user"
        self._main_has_lines = False

    def frames(
        self, helper: Helper, offsets: list[int], with_lines: bool
    ) -> dict[int, tuple[Location, ...]]:
        request = " ".join(map(str, ("find", self._number, *offsets)))
        helper.send(request)
        if (reply := helper.reply()) == [["closed"]]:
            self._open(helper, with_lines)
            helper.send(request)
            reply = helper.reply()
        return {
            offset: self._address(lines)
            for offset, lines in groupby(reply, key=lambda line: int(line[1]))
        }

    def close(self, helper: Helper | None) -> None:
        os.close(self._handle)
        if helper:
            # The next request finds out that it has died.
            with suppress(HelperDiedError):
                helper.send(f"drop {self._number}")
                helper.reply()

    def _open(self, helper: Helper, with_lines: bool) -> None:
        """The helper has given up root, so files are opened here."""
        path = os.readlink(f"/proc/thread-self/fd/{self._handle}").removesuffix(" (deleted)")
        # A copy in memory bears its original's path.
        path = path.removeprefix("/memfd:")
        # After a failure, only the file itself is touched.
        roots = [*([f"/proc/{self._pid}/root"] if self._pid else []), "/"] if with_lines else []

        def send_module() -> DebugFiles:
            self._owner = module_owner(self.name, path, roots)
            with procfs.closing(procfs.open_to_read(self._handle)) as fd:
                helper.send(f"open {self._number} {with_lines:d}", fd)
                return DebugFiles(path, os.fstat(fd).st_uid, roots)

        def send_debug_file() -> None:
            fd = debug_files.open_next(*fields)
            helper.send("file", fd)
            if fd is not None:
                os.close(fd)

        debug_files = self._in_background(send_module)
        [[kind, *fields]] = helper.reply()
        while kind == "need":
            self._in_background(send_debug_file)
            [[kind, *fields]] = helper.reply()
        self._main_has_lines = fields == ["1"]

    def _in_background(self, work: Callable[[], _T]) -> _T:
        # Keyed by mount, so that one that hangs cannot take all the reader threads.
        return self._readers.start(procfs.mount_of(self._handle), work).result(_OPEN_SECONDS)

    def _address(self, lines: Iterator[list[str]]) -> AddressFrames:
        own, *jumps = (
            tuple(self._frames(place, list(its_lines)))
            for place, its_lines in groupby(lines, key=lambda line: int(line[2]))
        )
        frames = AddressFrames(own)
        if jumps and self._owner in ("user", "library"):
            frames.jumps = jumps
        return frames

    def _frames(self, offset: int, lines: list[list[str]]) -> Iterator[Location]:
        # Nobody looks for what the C library or MPI has inlined.
        for fields in lines if self._owner in ("user", "library") else lines[-1:]:
            _, _, _, line, is_wrapper, symbol, file = fields
            function = readable_name(symbol, file) if symbol else None
            owner = frame_owner(self._owner, function or "", file, self._main_has_lines)
            yield Location(
                self.name,
                offset,
                function,
                file or None,
                int(line) if file and int(line) > 0 else None,
                owner,
                inlined=fields is not lines[-1],
                wrapper=is_wrapper == "1" and owner in ("user", "library"),
            )
