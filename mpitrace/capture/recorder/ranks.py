"""Reads ranks from tables alone: a run's live ones on this node, and those that were saved."""

import contextlib
import os
from collections.abc import Container, Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mpitrace.capture.history import History
from mpitrace.capture.recorder import shm
from mpitrace.capture.recorder.container import container_of
from mpitrace.capture.recorder.ending import await_outcome
from mpitrace.capture.recorder.invocation import read_invocation
from mpitrace.capture.recorder.modules import Modules
from mpitrace.capture.recorder.reader import TableReader
from mpitrace.capture.recorder.saved import SavedTable, find_tables, left_out
from mpitrace.capture.recorder.stacks import SampledStacks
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


class OpenTable(NamedTuple):
    key: Path
    id: int
    pid: int
    identity: Identity
    reader: TableReader


class TableBackend:
    """A session follows the live tables. Saved ones are read once, for `saved_profile`.

    Reading an image runs a program of its own, so `opens_images` is only for the user's own run.
    """

    def __init__(self, patterns: Sequence[str] = (), opens_images: bool = False) -> None:
        self._opens_images = opens_images
        self.warnings: list[Note] = []
        self._patterns = patterns
        self._has_live_paths = False
        self._modules = Modules()
        self._worlds = Worlds()
        self._live: dict[Path, OpenTable] = {}
        # These are by the id of the rank's table.
        self._identities: dict[int, Identity] = {}
        self._seen_ending: set[int] = set()
        self._saved: dict[int, Job] = {}
        self._saved_ended: set[int] = set()

    def open_live(self, paths: Iterable[Path], alive_at: Mapping[Path, float]) -> list[OpenTable]:
        """Leaves out those that are not yet filled in. `alive_at` holds Unix times."""
        readers = [(path, self._open_live(path, alive_at.get(path))) for path in paths]
        opened = self._identify((path, reader) for path, reader in readers if reader)
        self._live |= {table.key: table for table in opened}
        return opened

    def tick(self) -> None:
        for table in self._live.values():
            if shm.is_held(table.reader.table.fd):
                table.reader.saw_alive()

    def read(self, keys: Container[Path], ended: Mapping[Path, int]) -> dict[Path, Rank]:
        for key in ended.keys() & self._live.keys():
            with contextlib.suppress(TableError):
                await_outcome(Table.read(self._live[key].reader.table.fd))
        ranks = {k: v.reader.read(k in ended) for k, v in self._live.items() if k in keys}
        self._seen_ending.update(self._live[key].id for key in ranks if key in ended)
        return ranks

    def remove(self, key: Path) -> None:
        table = self._live.pop(key)
        os.close(table.reader.table.fd)
        if table.id in self._seen_ending:
            shm.remove(key)

    def await_symbols(self) -> None:
        self._modules.symbolizer.settle(_SYMBOL_WAIT_SECONDS)

    def close(self) -> None:
        while self._live:
            os.close(self._live.popitem()[1].reader.table.fd)
        self._modules.close()

    def add_saved(self, paths: Iterable[Path]) -> list[Path]:
        """Returns the files whose ranks have all ended, and have been read to their end."""
        # Metrics and history need no call paths of a running rank, but a profile to be saved does.
        self._has_live_paths = True
        for stacks in filter(None, (table.reader.stacks for table in self._live.values())):
            stacks.has_live_paths = True
        found = find_tables(paths)
        self.warnings += found.warnings
        known = self._followed() | self._saved_ended
        fresh = [table for table in found.tables.values() if table.id not in known]
        for has_ended in (True, False):
            tables = [table for table in fresh if table.is_running != has_ended]
            for first in range(0, len(tables), _BATCH):
                self._add_batch(tables[first : first + _BATCH], has_ended)
        ended = self._seen_ending | self._saved_ended
        return [path for path, ids in found.files.items() if ended.issuperset(ids)]

    def has_saved_running_ranks(self) -> bool:
        """Whether some rank is known only as it was last saved, while it ran."""
        return bool(self._saved.keys() - self._saved_ended - self._followed())

    def saved_profile(self) -> Profile:
        """Without the ranks that a session follows, which knows more of them."""
        jobs = tuple(self._saved[each] for each in self._saved.keys() - self._followed())
        return merge([Profile(jobs, tuple(self.warnings))])

    def _followed(self) -> set[int]:
        return self._seen_ending | {table.id for table in self._live.copy().values()}

    def _add_batch(self, tables: Sequence[SavedTable], has_ended: bool) -> None:
        with contextlib.ExitStack() as files:
            readers = []
            for table in tables:
                try:
                    fd = table.open()
                    files.callback(os.close, fd)
                    # One that its rank still holds is read as it is now.
                    is_saved = has_ended or table.packed is not None
                    self._note_container(fd, table.path)
                    readers.append((table.path, self._start_reading(fd, has_ended, is_saved)))
                except FileNotFoundError:
                    continue
                except (OSError, TableError) as error:
                    self.warnings.append(left_out(table.path, error))
            self.await_symbols()
            for opened in self._identify(readers):
                who, rank = opened.identity, opened.reader.read(has_ended)
                rank = History().add_to(rank)
                self._saved[opened.id] = Job(who.job_id, who.launch, who.size, (rank,))
                if has_ended:
                    self._saved_ended.add(opened.id)

    def _identify(self, readers: Iterable[tuple[Path, TableReader]]) -> list[OpenTable]:
        opened = []
        # Worlds tells launches of one name apart by the order in which their ranks began.
        for path, reader in sorted(readers, key=lambda each: each[1].latest.started_at or 0):
            table = reader.table
            table_id, pid, uid = map(table.number, ("id", "pid", "uid"))
            if table_id not in self._identities:
                self._identities[table_id] = self._worlds.admit(table.identity(), uid)
            opened.append(OpenTable(path, table_id, pid, self._identities[table_id], reader))
        return opened

    def _open_live(self, path: Path, alive_at: float | None) -> TableReader | None:
        fd = shm.open_own(path)
        if fd is None:
            return None
        has_ended = not shm.is_held(fd)
        with contextlib.ExitStack() as unless_kept:
            unless_kept.callback(os.close, fd)
            try:
                self._note_container(fd, path)
                reader = self._start_reading(fd, has_ended, is_saved=False, alive_at=alive_at)
            except TableError as error:
                if has_ended:
                    self.warnings.append(left_out(path, error))
                    shm.remove(path)
                return None
            unless_kept.pop_all()
        return reader

    def _note_container(self, fd: int, path: Path) -> None:
        container = container_of(Table.read(fd)) if self._opens_images else None
        known = self._modules.containers
        with contextlib.suppress(OSError):
            if container and container not in known and path.lstat().st_uid == os.geteuid():
                known.append(container)

    def _start_reading(
        self, fd: int, has_ended: bool, is_saved: bool, alive_at: float | None = None
    ) -> TableReader:
        table = Table.read(fd)
        libraries = table.modules(0)
        # A rank lists its MPI library just after it has filled in the header.
        if not (libraries or has_ended or is_saved):
            raise UnfinishedTableError("is not yet filled in")
        blank = _blank_rank(table, self._modules.product(libraries[0]) if libraries else None)
        stacks = SampledStacks(self._modules.frames, self._has_live_paths)
        reader = TableReader(table, blank, self._modules.locate, self._patterns, is_saved, stacks)
        if alive_at:
            reader.was_alive_at(alive_at)
        reader.read_or_raise(has_ended)
        return reader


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
        invocation=read_invocation(table),
        started_at=int(table.header["started"]["unix_ns"]) / 1e9,
    )
