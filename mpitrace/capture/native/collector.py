"""Gathers ranks from tables: a run's live ones on this node, and those that ranks have saved."""

import os
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from mpitrace.capture.history import History
from mpitrace.capture.native import shm
from mpitrace.capture.native.modules import Modules
from mpitrace.capture.native.reader import TableReader
from mpitrace.capture.native.table import Table, TableError, UnfinishedTableError
from mpitrace.profile.merge import merge
from mpitrace.profile.model import Job, Profile, Rank
from mpitrace.target.identity import Identity, Worlds
from mpitrace.target.process import user_name

_SYMBOL_WAIT_SECONDS = 5.0
# Tables that are read together, while their call sites are being named.
_BATCH = 128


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
        self._live: dict[Path, _Live] = {}
        self._ended: list[tuple[Identity, Rank]] = []
        self._warnings: list[str] = []
        self._lock = threading.RLock()
        self._latest = Profile(())
        self._latest_at = float("-inf")

    @property
    def has_live_ranks(self) -> bool:
        return bool(self._live)

    def poll(self) -> None:
        """Picks up new tables, and collects and removes those whose rank has gone."""
        with self._lock:
            paths = shm.tables_of(self._run) if self._run else []
            self._live |= self._open(path for path in paths if path.name not in self._seen)
            gone = {}
            for path, live in list(self._live.items()):
                if shm.is_held(live.reader.table.fd):
                    live.reader.saw_alive()
                else:
                    gone[path] = self._live.pop(path)
            self._finish(gone.values())
            for path in gone:
                shm.remove(path)

    def add_saved(self, paths: Iterable[Path]) -> None:
        with self._lock:
            fresh = [path for path in paths if _live_name(path) not in self._seen]
            for first in range(0, len(fresh), _BATCH):
                self._finish(self._open(fresh[first : first + _BATCH]).values())

    def has_collected(self, saved: Path) -> bool:
        """Whether the saved table's rank has ended and is in every snapshot."""
        name = _live_name(saved)
        return name in self._seen and shm.FOLDER / name not in self._live

    def snapshot(self, max_age: float = 0.0) -> Profile:
        with self._lock:
            if time.monotonic() - self._latest_at > max_age:
                self.poll()
                running = [_read(live, has_ended=False) for live in self._live.values()]
                jobs = (
                    Job(identity.job_id, identity.launch, identity.size, (rank,))
                    for identity, rank in [*self._ended, *running]
                )
                self._latest = merge([Profile(tuple(jobs), tuple(self._warnings))])
                self._latest_at = time.monotonic()
            return self._latest

    def close(self) -> None:
        with self._lock:
            while self._live:
                os.close(self._live.popitem()[1].reader.table.fd)
            self._modules.close()

    def _open(self, paths: Iterable[Path]) -> dict[Path, _Live]:
        readers = {path: reader for path in paths if (reader := self._start_reading(path))}
        opened = {}
        # Worlds tells launches of one name apart by the order in which their ranks began.
        for path, reader in sorted(
            readers.items(), key=lambda item: item[1].latest.started_at or 0
        ):
            identity = self._worlds.admit(reader.table.identity(), reader.table.number("uid"))
            opened[path] = _Live(identity, reader)
        return opened

    def _start_reading(self, path: Path) -> TableReader | None:
        is_saved = path.suffix == shm.SAVED_SUFFIX
        try:
            fd = shm.open_regular(path) if is_saved else shm.open_own(path)
        except FileNotFoundError:
            return None
        except OSError as error:
            self._warnings.append(f"A rank was left out: cannot read {path}: {error.strerror}.")
            return None
        if fd is None:
            return None
        has_ended = is_saved or not shm.is_held(fd)
        try:
            table = Table.read(fd)
            libraries = table.modules(0)
            # A rank lists its MPI library just after it has filled in the header.
            if not libraries and not has_ended:
                raise UnfinishedTableError
            blank = _blank_rank(table, self._modules.product(libraries[0]) if libraries else None)
            reader = TableReader(table, blank, self._modules.locate, self._patterns)
            if path in self._seen_alive:
                reader.was_alive_at(self._seen_alive[path])
            reader.read_or_raise(has_ended)
        except TableError as error:
            os.close(fd)
            if has_ended:
                self._warnings.append(f"A rank was left out: the table {path} {error}.")
            if has_ended and not is_saved:
                shm.remove(path)
            return None
        self._seen.add(_live_name(path))
        return reader

    def _finish(self, ranks: Iterable[_Live]) -> None:
        ranks = list(ranks)
        if not ranks:
            return
        for live in ranks:
            live.reader.read(has_ended=True)
        self._modules.symbolizer.settle(_SYMBOL_WAIT_SECONDS)
        for live in ranks:
            self._ended.append(_read(live, has_ended=True))
            os.close(live.reader.table.fd)
        self._latest_at = float("-inf")


def _live_name(path: Path) -> str:
    return path.name.removesuffix(shm.SAVED_SUFFIX)


def _read(live: _Live, has_ended: bool) -> tuple[Identity, Rank]:
    rank = live.reader.read(has_ended)
    return live.identity, replace(rank, history=live.history.add(rank))


def _blank_rank(table: Table, mpi: str | None) -> Rank:
    return Rank(
        rank=table.identity().rank,
        host=table.text("host"),
        pid=table.number("pid"),
        backend="native",
        state="running",
        observed_seconds=0.0,
        mpi_seconds=0.0,
        unobserved_seconds=0.0,
        user=user_name(table.number("uid") % 2**32),
        command=table.text("command"),
        mpi=mpi,
        started_at=int(table.header["started"]["unix_ns"]) / 1e9,
    )
