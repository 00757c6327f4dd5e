"""Gathers ranks from tables: a run's live ones on this node, and those that ranks have saved."""

import contextlib
import os
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from mpitrace.capture.history import History
from mpitrace.capture.recorder import shm
from mpitrace.capture.recorder.modules import Modules
from mpitrace.capture.recorder.reader import TableReader
from mpitrace.capture.recorder.saved import SavedTable, find_tables, left_out
from mpitrace.capture.recorder.table import Table, TableError, UnfinishedTableError
from mpitrace.profile.coverage import Coverage
from mpitrace.profile.merge import merge
from mpitrace.profile.model import Job, Profile, Rank
from mpitrace.profile.notes import Note
from mpitrace.target.identity import Identity, Worlds
from mpitrace.target.process import user_name

_SYMBOL_WAIT_SECONDS = 5.0
# Tables that are read together, while their call sites are being named.
_BATCH = 128

_Key = TypeVar("_Key")


@dataclass(slots=True)
class _Live:
    identity: Identity
    reader: TableReader
    history: History = field(default_factory=History)


class Collector:
    """Any thread may call it. `seen_alive` says when tables were last known to have a rank."""

    def __init__(
        self,
        run: str | None,
        patterns: Sequence[str] = (),
        seen_alive: Mapping[Path, float] | None = None,
    ) -> None:
        self._seen_alive = seen_alive or {}
        self._run = run
        self._patterns = patterns
        self._modules = Modules()
        self._worlds = Worlds()
        self._seen: set[str] = set()
        self._identities: dict[int, Identity] = {}
        self._live: dict[Path, _Live] = {}
        # By the id of the rank's table.
        self._ended: dict[int, tuple[Identity, Rank]] = {}
        self._running_copies: dict[int, tuple[Identity, Rank]] = {}
        self._warnings: list[Note] = []
        self._lock = threading.RLock()
        self._latest = Profile(())
        self._latest_at = float("-inf")

    @property
    def has_live_ranks(self) -> bool:
        with self._lock:
            return any(shm.is_held(live.reader.table.fd) for live in self._live.values())

    @property
    def has_running_copies(self) -> bool:
        """Whether some rank is known only as it was last saved, while it ran."""
        return bool(self._running_copies)

    def poll(self) -> None:
        """Picks up new tables, and collects and removes those whose rank has gone."""
        with self._lock:
            paths = shm.tables_of(self._run) if self._run else []
            fresh = {path: self._open_live(path) for path in paths if path.name not in self._seen}
            self._live |= self._admit({path: each for path, each in fresh.items() if each})
            gone = {}
            for path, live in self._live.items():
                if shm.is_held(live.reader.table.fd):
                    live.reader.saw_alive()
                else:
                    gone[path] = live
            self._finish(list(gone.values()), has_ended=True)
            for path in gone:
                os.close(self._live.pop(path).reader.table.fd)
                shm.remove(path)

    def has_seen(self, saved: Path) -> bool:
        """Whether the file is named after a table in this node's /dev/shm."""
        return saved.stem in self._seen

    def add_saved(self, paths: Iterable[Path]) -> list[Path]:
        """Returns the files whose ranks have all ended, and are in every snapshot from now on."""
        found = find_tables(paths)
        with self._lock:
            self._warnings += found.warnings
            known = {
                *self._ended,
                *(each.reader.table.number("id") for each in self._live.values()),
            }
            for has_ended in (True, False):
                fresh = [
                    table
                    for table in found.tables.values()
                    if table.id not in known and table.is_running != has_ended
                ]
                for first in range(0, len(fresh), _BATCH):
                    self._add_batch(fresh[first : first + _BATCH], has_ended)
            return [path for path, ids in found.files.items() if self._ended.keys() >= set(ids)]

    def snapshot(self, max_age: float = 0.0) -> Profile:
        with self._lock:
            if time.monotonic() - self._latest_at > max_age:
                if self._run:
                    self.poll()
                running = [_read(live, has_ended=False) for live in self._live.values()]
                members = [*self._ended.values(), *self._running_copies.values(), *running]
                jobs = (
                    Job(identity.job_id, identity.launch, identity.size, (rank,))
                    for identity, rank in members
                )
                self._latest = merge([Profile(tuple(jobs), tuple(self._warnings))])
                self._latest_at = time.monotonic()
            return self._latest

    def close(self) -> None:
        with self._lock:
            while self._live:
                os.close(self._live.popitem()[1].reader.table.fd)
            self._modules.close()

    def _add_batch(self, tables: Sequence[SavedTable], has_ended: bool) -> None:
        with contextlib.ExitStack() as files:
            readers = {}
            for table in tables:
                try:
                    fd = table.open()
                    files.callback(os.close, fd)
                    # One that its rank still holds is read as it is now.
                    is_saved = has_ended or table.packed is not None
                    readers[table.id] = self._start_reading(fd, table.path, has_ended, is_saved)
                except FileNotFoundError:
                    continue
                except (OSError, TableError) as error:
                    self._warnings.append(left_out(table.path, error))
            self._finish(list(self._admit(readers).values()), has_ended)

    def _admit(self, readers: Mapping[_Key, TableReader]) -> dict[_Key, _Live]:
        opened = {}
        # Worlds tells launches of one name apart by the order in which their ranks began.
        for key, reader in sorted(readers.items(), key=lambda item: item[1].latest.started_at or 0):
            table = reader.table
            if (table_id := table.number("id")) not in self._identities:
                self._identities[table_id] = self._worlds.admit(
                    table.identity(), table.number("uid")
                )
            opened[key] = _Live(self._identities[table_id], reader)
        return opened

    def _open_live(self, path: Path) -> TableReader | None:
        fd = shm.open_own(path)
        if fd is None:
            return None
        has_ended = not shm.is_held(fd)
        with contextlib.ExitStack() as unless_kept:
            unless_kept.callback(os.close, fd)
            try:
                reader = self._start_reading(fd, path, has_ended, is_saved=False)
            except TableError as error:
                if has_ended:
                    self._warnings.append(left_out(path, error))
                    shm.remove(path)
                return None
            unless_kept.pop_all()
        self._seen.add(path.name)
        return reader

    def _start_reading(self, fd: int, path: Path, has_ended: bool, is_saved: bool) -> TableReader:
        table = Table.read(fd)
        libraries = table.modules(0)
        # A rank lists its MPI library just after it has filled in the header.
        if not (libraries or has_ended or is_saved):
            raise UnfinishedTableError("is not yet filled in")
        blank = _blank_rank(table, self._modules.product(libraries[0]) if libraries else None)
        reader = TableReader(table, blank, self._modules.locate, self._patterns, is_saved)
        if path in self._seen_alive:
            reader.was_alive_at(self._seen_alive[path])
        reader.read_or_raise(has_ended)
        return reader

    def _finish(self, ranks: Sequence[_Live], has_ended: bool) -> None:
        """The last reading of these tables, which waits for the names of their call sites."""
        if not ranks:
            return
        for live in ranks:
            live.reader.read(has_ended)
        self._modules.symbolizer.settle(_SYMBOL_WAIT_SECONDS)
        for live in ranks:
            table_id = live.reader.table.number("id")
            self._running_copies.pop(table_id, None)
            (self._ended if has_ended else self._running_copies)[table_id] = _read(live, has_ended)
        self._latest_at = float("-inf")


def _read(live: _Live, has_ended: bool) -> tuple[Identity, Rank]:
    rank = live.reader.read(has_ended)
    return live.identity, replace(rank, history=live.history.add(rank))


def _blank_rank(table: Table, mpi: str | None) -> Rank:
    return Rank(
        rank=table.identity().rank,
        host=table.text("host"),
        pid=table.number("pid"),
        backend="native",
        coverage=Coverage.of("native"),
        observed_seconds=0.0,
        mpi_seconds=0.0,
        unobserved_seconds=0.0,
        user=user_name(table.number("uid") % 2**32),
        command=table.text("command"),
        mpi=mpi,
        started_at=int(table.header["started"]["unix_ns"]) / 1e9,
    )
