"""Reads the tables of running ranks that have the recorder in them. It needs no privilege."""

from __future__ import annotations

import contextlib
import ctypes
import os
import re
import time
from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from mpitrace.bundle import GATE_VARIABLE, RECORDER_NAME
from mpitrace.capture.backend import CaptureOptions, blank_rank
from mpitrace.capture.callers import Callers
from mpitrace.capture.recorder import shm
from mpitrace.capture.recorder.table import Table, TableError, UnfinishedTableError
from mpitrace.errors import BackendUnavailableError, UnusableTableError
from mpitrace.profile.model import Rank
from mpitrace.profile.notes import Note
from mpitrace.profile.values import Location
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target import procfs
from mpitrace.target.background import ReaderThreads, UnansweredError
from mpitrace.target.process import ProcessKey, RankProcess

if TYPE_CHECKING:
    from mpitrace.capture.recorder.reader import TableReader

_TABLE_MAPPING = re.compile(
    r"^(\w+)-(\w+) rw-s 0+ \S+ (\d+) +(/dev/shm/mpitrace\.\d+\.\w+\.\w+)(?: \(deleted\))?$", re.M
)
_LIBC = ctypes.CDLL(None)
_STATFS_WORDS = 15
_FUSE_SUPER_MAGIC = 0x65735546
# Of CPU time, in one reading. A table can be made a hundred times as large as any real one.
_READING_SECONDS_FOR_A_USER = 10.0
_REMEDY = "Start the job with `mpitrace run -- mpirun ...`."
_NO_TABLE = Note("no_table")


@dataclass(slots=True)
class _Followed:
    process: RankProcess
    callers: Callers
    path: Path | None = None
    reader: TableReader | None = None
    # The process's size when its memory map was last searched.
    virtual_bytes: int = -1
    problem: Note = _NO_TABLE

    def locate(self, return_address: int, _: object) -> Location:
        # By the kernel's map, and not by the table's paths, which root must not trust.
        caller = self.callers.find(return_address, nested=False)
        return caller.location if caller else Location()

    def frames(self, address: int, _: object) -> tuple[Location, ...]:
        return self.callers.frames(address)


class NativeBackend:
    def __init__(self, options: CaptureOptions, symbolizer: Symbolizer) -> None:
        self._options = options
        self._symbolizer = symbolizer
        self._ranks: dict[ProcessKey, _Followed] = {}
        self._readers = ReaderThreads()

    def add(self, process: RankProcess) -> None:
        mapping = _find_table(process.pid)
        if not mapping and not self._will_record(process):
            raise BackendUnavailableError(f"process {process.pid} has no recorder.", _REMEDY)
        followed = self._ranks[process.key] = _Followed(
            process, Callers(process.image, self._symbolizer)
        )
        try:
            self._open(followed, mapping)
        except (TableError, OSError) as error:
            self.remove(process.key)
            cause = error if isinstance(error, TableError) else "cannot be opened"
            raise UnusableTableError(
                f"the table of process {process.pid} {cause}.", _REMEDY
            ) from None

    def tick(self) -> None:
        for followed in self._ranks.values():
            if followed.reader is None:
                self._look_for_table(followed)
            elif shm.is_held(followed.reader.table.fd):
                followed.reader.saw_alive()

    def read(
        self, keys: Container[ProcessKey], ended: Mapping[ProcessKey, int]
    ) -> Mapping[ProcessKey, Rank]:
        ranks = {}
        spent: defaultdict[int, float] = defaultdict(float)
        for key in [key for key in self._ranks if key in keys]:
            followed, began = self._ranks[key], time.thread_time()
            if followed.reader and spent[followed.process.uid] > _READING_SECONDS_FOR_A_USER:
                ranks[key] = followed.reader.stop_early(key in ended, "takes too long to read")
                continue
            ranks[key] = _read(followed, key in ended)
            spent[followed.process.uid] += time.thread_time() - began
            # Those that were left out come first the next time.
            self._ranks[key] = self._ranks.pop(key)
        return ranks

    def remove(self, key: ProcessKey) -> None:
        followed = self._ranks.pop(key)
        followed.callers.close()
        if followed.reader is None or followed.path is None:
            return
        fd, path = followed.reader.table.fd, followed.path
        # The tables of a `mpitrace run` are its to remove, and a kept one is its owner's.
        with contextlib.suppress(OSError):
            is_ours = f".{shm.SITE}." in path.name and os.path.samestat(path.lstat(), os.fstat(fd))
            if is_ours and not followed.reader.table.has_flag("KEPT") and not shm.is_held(fd):
                shm.remove(path)
        os.close(fd)

    def close(self) -> None:
        for key in list(self._ranks):
            self.remove(key)

    def _look_for_table(self, followed: _Followed) -> None:
        try:
            virtual_bytes = procfs.read_stat(followed.process.pid).virtual_bytes
            if virtual_bytes != followed.virtual_bytes:
                followed.virtual_bytes = virtual_bytes
                self._open(followed, _find_table(followed.process.pid))
        except TableError as error:
            followed.problem = Note("table_unusable", cause=str(error))
        except OSError:
            return

    def _open(self, followed: _Followed, mapping: procfs.Mapping | None) -> None:
        if mapping is None:
            return
        # Not sooner: every attach tries this backend first, and most jobs have no table.
        from mpitrace.capture.recorder.reader import TableReader
        from mpitrace.capture.recorder.stacks import SampledStacks

        with contextlib.ExitStack() as unless_kept:
            try:
                fd = self._open_table(followed.process, mapping)
                unless_kept.callback(os.close, fd)
                table = Table.read(fd)
            except (UnfinishedTableError, UnansweredError):
                followed.virtual_bytes = -1
                return
            unless_kept.pop_all()
        notes = [Note("recorded_from_start")]
        if self._options.messages and not table.has_flag("MESSAGES"):
            notes.append(Note("recorded_without_messages"))
        blank = replace(blank_rank(followed.process, "native"), notes=tuple(notes))
        followed.path = Path(mapping.path)
        stacks = SampledStacks(followed.frames, self._options.live_sites)
        followed.reader = TableReader(
            table, blank, followed.locate, self._options.functions, stacks=stacks
        )

    def _open_table(self, process: RankProcess, mapping: procfs.Mapping) -> int:
        with procfs.closing(procfs.open_mapping(process.pid, mapping)) as handle:
            self._readers.start(process.uid, lambda: _check_file(handle, process.uid)).result()
            return procfs.open_to_read(handle)

    def _will_record(self, process: RankProcess) -> bool:
        """Whether the first MPI call will create a table. A static MPI is not reached."""
        image = process.image
        has_recorder = any(file.mapping.name == RECORDER_NAME for file in image.files)
        if not has_recorder or any(file.is_program for file in image.libraries):
            return False
        try:
            pending = self._readers.start(process.uid, lambda: procfs.read_environment(process.pid))
            return GATE_VARIABLE not in pending.result()
        except UnansweredError:
            return True


def _check_file(handle: int, uid: int) -> None:
    """A user can mount anything on a /dev/shm of their own, and a table is read directly."""
    file_system = (ctypes.c_long * _STATFS_WORDS)()
    if _LIBC.fstatfs(handle, file_system) != 0 or file_system[0] == _FUSE_SUPER_MAGIC:
        raise TableError("is on a file system that may hang")
    if os.fstat(handle).st_uid != uid:
        raise TableError("belongs to another user")


def _read(followed: _Followed, has_ended: bool) -> Rank:
    if followed.reader:
        return followed.reader.read(has_ended)
    blank = blank_rank(followed.process, "native")
    rank = replace(blank, mpi_seconds=None, notes=(followed.problem,))
    return rank.in_state("died" if has_ended else "running")


def _find_table(pid: int) -> procfs.Mapping | None:
    maps = procfs.read_text(pid, "maps")
    found = "/dev/shm/mpitrace." in maps and _TABLE_MAPPING.search(maps)
    if not found:
        return None
    return procfs.Mapping(int(found[1], 16), int(found[2], 16), 0, int(found[3]), found[4])
