"""The source of ranks that lists the tables of a `mpitrace run` in /dev/shm."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, cast

from mpitrace.capture.recorder import shm
from mpitrace.capture.source import Source

if TYPE_CHECKING:
    from mpitrace.capture.recorder.ranks import OpenTable, TableBackend

# Loading the reader takes a fifth of a second, which only a job this long does not notice.
_LONGEST_SLEEP_SECONDS = 15.0
# The launcher leaves cores idle for a moment before the ranks take them.
_SHORTEST_SLEEP_SECONDS = 1.0


class RunTables(Source["OpenTable"]):
    """It stays dormant while loading its backend, and numpy, would take a core from a rank.

    Meanwhile it notes only when each rank was last alive. Asking for a profile wakes it.
    """

    is_searched_on_read = True

    def __init__(self, run: str, patterns: Sequence[str], notify: Callable[[str], None]) -> None:
        super().__init__(notify)
        # The names of the tables that have been found.
        self.names: set[str] = set()
        self._run = run
        self._patterns = patterns
        self._created_at = time.monotonic()
        self._seen_alive: dict[Path, float] = {}

    @property
    def backend(self) -> TableBackend:
        if not self.backends:
            from mpitrace.capture.recorder.ranks import TableBackend

            self.backends["native"] = TableBackend(self._patterns, opens_images=True)
        return cast("TableBackend", self.backends["native"])

    def find(self, is_urgent: bool) -> list[OpenTable]:
        if not (is_urgent or self.backends or self._can_afford_to_wake()):
            alive = filter(shm.holder_is_alive, shm.tables_of(self._run))
            self._seen_alive.update(dict.fromkeys(alive, time.time()))
            return []
        backend = self.backend
        fresh = [path for path in shm.tables_of(self._run) if path.name not in self.names]
        opened = backend.open_live(fresh, self._seen_alive)
        self.names.update(table.key.name for table in opened)
        return opened

    def attach(self, found: OpenTable, expected_ranks: int) -> str:
        return "native"

    def is_running(self, found: OpenTable, roughly: bool = False) -> bool:
        return shm.is_held(found.reader.table.fd)

    def await_symbols(self, is_last: bool = False) -> None:
        self.backend.await_symbols()

    def _can_afford_to_wake(self) -> bool:
        asleep = time.monotonic() - self._created_at
        if asleep > _LONGEST_SLEEP_SECONDS:
            return True
        if asleep < _SHORTEST_SLEEP_SECONDS or not self._seen_alive:
            return False
        running = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
        return running <= len(os.sched_getaffinity(0))
