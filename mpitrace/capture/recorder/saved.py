"""Finds the ranks in files: a rank's saved table, a node's file, or a table left in /dev/shm."""

import contextlib
import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mpitrace.capture.recorder import shm
from mpitrace.capture.recorder.table import LAYOUT, Table, TableError, read_array
from mpitrace.profile import limits
from mpitrace.profile.notes import Code, Note

_COPY = LAYOUT.structures["mpitrace_table_copy"]
_COPY_MAGIC = LAYOUT.constants["MPITRACE_COPY_MAGIC"]
_WORD = np.dtype([("word", "<u8")])
_MOST_WORDS = LAYOUT.constants["MPITRACE_MAX_TABLE_BYTES"] // _WORD.itemsize


@dataclass(frozen=True, slots=True)
class SavedTable:
    path: Path
    id: int
    timestamp: int
    is_running: bool = False
    # For a copy in a node's file, which may be replaced at any time: a bit for each of the table's
    # words, and the words that are not zero.
    packed: tuple[bytes, bytes] | None = None

    def open(self) -> int:
        if self.packed is None:
            return shm.open_regular(self.path)
        bits = np.unpackbits(np.frombuffer(self.packed[0], np.uint8), bitorder="little")
        words = np.zeros(len(bits), "<u8")
        words[bits.view(bool)] = np.frombuffer(self.packed[1], "<u8")
        with open(os.memfd_create("mpitrace-table"), "wb") as memory:
            memory.write(words.data)
            memory.flush()
            return os.dup(memory.fileno())


@dataclass(slots=True)
class Found:
    # The latest table of each rank, by its id.
    tables: dict[int, SavedTable] = field(default_factory=dict)
    # The ids in each file that could be read to its end.
    files: dict[Path, list[int]] = field(default_factory=dict)
    warnings: list[Note] = field(default_factory=list)


def find_tables(paths: Iterable[Path]) -> Found:
    found = Found()
    for path in paths:
        try:
            ids = []
            for table in _tables_in(path):
                ids.append(table.id)
                found.tables[table.id] = max(
                    found.tables.get(table.id, table), table, key=_lateness
                )
                limits.check_rank_count(max(len(found.tables), len(ids)), "the folder")
            found.files[path] = ids
        except FileNotFoundError:
            continue  # A collector or a saver has finished with it.
        except (OSError, TableError) as error:
            found.warnings.append(left_out(path, error))
    return found


def left_out(path: Path, error: OSError | TableError) -> Note:
    code: Code = "node_tables_left_out" if path.suffix == shm.NODE_SUFFIX else "table_left_out"
    if isinstance(error, OSError):
        return Note(code, cause=f"cannot read {path}: {error.strerror}.")
    return Note(code, cause=f"the table {path} {error}.")


def _lateness(table: SavedTable) -> tuple[int, bool]:
    return table.timestamp, not table.is_running


def _tables_in(path: Path) -> Iterator[SavedTable]:
    with open(fd := shm.open_regular(path), "rb"):
        if int.from_bytes(os.pread(fd, 8, 0), "little") == _COPY_MAGIC:
            yield from _copies(path, fd)
            return
        table, is_running = Table.read(fd), False
        table.check_size()
        # Some shared file systems have no locks.
        with contextlib.suppress(OSError):
            is_running = path.suffix != shm.SAVED_SUFFIX and shm.is_held(fd)
        timestamp = int(table.header["saved"]["timestamp"])
        yield SavedTable(path, table.number("id"), timestamp, is_running)


def _copies(path: Path, fd: int) -> Iterator[SavedTable]:
    offset, size = 0, os.fstat(fd).st_size
    while offset < size:
        [(magic, table_id, timestamp, is_running, words, nonzero)] = read_array(
            fd, _COPY, offset, 1
        ).tolist()
        if magic != _COPY_MAGIC or not 0 < nonzero <= words <= _MOST_WORDS:
            raise TableError("is damaged")
        bit_words = (words + 63) // 64
        data = read_array(fd, _WORD, offset + _COPY.itemsize, bit_words + nonzero)
        bits, kept = data[:bit_words].tobytes(), data[bit_words:].tobytes()
        if int.from_bytes(bits, "little").bit_count() != nonzero:
            raise TableError("is damaged")
        yield SavedTable(path, table_id, timestamp, bool(is_running), (bits, kept))
        offset += _COPY.itemsize + data.nbytes
