"""Keeps a run's collector asleep while waking it would take a core from a rank."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mpitrace.capture.recorder import shm
from mpitrace.profile.model import Profile

if TYPE_CHECKING:
    from mpitrace.capture.recorder.collector import Collector

# Loading the reader takes a fifth of a second, which only a job this long does not notice.
_LONGEST_SLEEP_SECONDS = 15.0
# The launcher leaves cores idle for a moment before the ranks take them.
_SHORTEST_SLEEP_SECONDS = 1.0


class DormantCollector:
    """Asleep, it notes only when each rank was last alive. A snapshot wakes it."""

    def __init__(self, run: str, patterns: Sequence[str]) -> None:
        self._run = run
        self._patterns = patterns
        self._created_at = time.monotonic()
        self._seen_alive: dict[Path, float] = {}
        self._collector: Collector | None = None
        self._lock = threading.Lock()

    @property
    def is_awake(self) -> bool:
        return self._collector is not None

    @property
    def has_live_ranks(self) -> bool:
        if self._collector:
            return self._collector.has_live_ranks
        return any(map(shm.holder_is_alive, shm.tables_of(self._run)))

    def awake(self) -> Collector:
        with self._lock:
            if self._collector is None:
                from mpitrace.capture.recorder.collector import Collector

                self._collector = Collector(self._run, self._patterns, self._seen_alive)
            return self._collector

    def poll(self) -> None:
        if self.is_awake or self._can_afford_to_wake():
            self.awake().poll()
        else:
            alive = filter(shm.holder_is_alive, shm.tables_of(self._run))
            self._seen_alive.update(dict.fromkeys(alive, time.time()))

    def snapshot(self, max_age: float = 0.0) -> Profile:
        return self.awake().snapshot(max_age)

    def final_snapshot(self) -> Profile:
        return self.snapshot()

    def close(self) -> None:
        if self._collector:
            self._collector.close()

    def _can_afford_to_wake(self) -> bool:
        asleep = time.monotonic() - self._created_at
        if asleep > _LONGEST_SLEEP_SECONDS:
            return True
        if asleep < _SHORTEST_SLEEP_SECONDS or not self._seen_alive:
            return False
        running = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
        return running <= len(os.sched_getaffinity(0))
