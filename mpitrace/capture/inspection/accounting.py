"""What the kernel has counted for a rank: CPU time, time in the run queue, I/O and page faults."""

import contextlib
import os
import time
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from mpitrace.capture.inspection.children import descendants
from mpitrace.target import procfs

_MAX_TASKS = 1024
_IO_FIELDS = ("rchar:", "wchar:", "read_bytes:", "write_bytes:")
_TICKS_A_SECOND = os.sysconf("SC_CLK_TCK")


@dataclass(slots=True)
class _Task:
    """Nanoseconds, as last read."""

    ran: int
    queued: int
    ran_at_first: int
    queued_at_first: int


class ResourceUsage:
    """Running totals, of which only the differences mean anything. They never go down."""

    def __init__(self, pid: int) -> None:
        self.cpu_seconds = 0.0
        self.io_bytes = 0
        self.page_faults = 0
        self._pid = pid
        self._tasks: dict[int, _Task] = {}
        self._io: dict[int, int] = {}
        self._child_ticks: dict[int, int] = {}
        self._first_at: float | None = None
        self._seconds = 0.0

    @property
    def run_queue_share(self) -> float | None:
        """Of the thread that wanted a CPU the most."""
        spent = [
            (task.ran - task.ran_at_first, task.queued - task.queued_at_first)
            for task in self._tasks.values()
        ]
        if not spent or not self._seconds:
            return None
        return min(max(max(spent, key=sum)[1] / 1e9 / self._seconds, 0.0), 1.0)

    def update(self, program_threads: Collection[int]) -> None:
        """The CPU time of other threads, such as the MPI library's own, is left out."""
        now = time.monotonic()
        self._first_at = self._first_at or now
        self._seconds = now - self._first_at
        for tid, ran, queued in self._schedules():
            task = self._tasks.setdefault(tid, _Task(ran, queued, ran, queued))
            if tid in program_threads:
                self.cpu_seconds += max(ran - task.ran, 0) / 1e9
            task.ran, task.queued = ran, queued
        for pid in (self._pid, *descendants(self._pid)):
            with contextlib.suppress(OSError, IndexError):
                self._add_process(pid)

    def _schedules(self) -> Iterator[tuple[int, int, int]]:
        """These are the counters of taskstats, which only root may ask for."""
        with contextlib.suppress(OSError):
            tids = list(map(int, os.listdir(f"/proc/{self._pid}/task")[:_MAX_TASKS]))
            self._tasks = {tid: self._tasks[tid] for tid in tids if tid in self._tasks}
            for tid in tids:
                with contextlib.suppress(OSError, ValueError):
                    ran, queued, _ = procfs.read_text(self._pid, f"task/{tid}/schedstat").split()
                    yield tid, int(ran), int(queued)

    def _add_process(self, pid: int) -> None:
        fields = procfs.read_text(pid, "stat").rpartition(") ")[2].split()
        if pid == self._pid:
            self.page_faults = int(fields[7]) + int(fields[9])
        # User and system time: first its own, then that of the children that it has waited for.
        times = fields[11:15]
        ticks = sum(map(int, times[2:] if pid == self._pid else times))
        self.cpu_seconds += max(ticks - self._child_ticks.get(pid, ticks), 0) / _TICKS_A_SECOND
        self._child_ticks[pid] = ticks
        lines = procfs.read_text(pid, "io").splitlines()
        moved = sum(int(line.split()[1]) for line in lines if line.startswith(_IO_FIELDS))
        self.io_bytes += max(moved - self._io.get(pid, moved), 0)
        self._io[pid] = moved


def allowed_cpus(pid: int) -> str | None:
    with contextlib.suppress(OSError, IndexError):
        return procfs.read_text(pid, "status").split("\nCpus_allowed_list:")[1].split()[0]
    return None
