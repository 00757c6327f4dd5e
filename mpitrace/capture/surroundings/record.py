"""From `struct mpitrace_surroundings` to the model. In a table, it may hold anything."""

from operator import attrgetter
from typing import Any

import numpy as np

from mpitrace.capture.records import read_layout
from mpitrace.profile.surroundings import (
    CpuQuota,
    MemoryLimit,
    Neighbour,
    OpenFile,
    Surroundings,
    Usage,
)
from mpitrace.target.process import user_name

SURROUNDINGS = read_layout("record/mpitrace_surroundings.h").structures["mpitrace_surroundings"]
# A usage has so many durations, and then its counts.
_DURATIONS = 6
_MOST_CPUS = 1e6


class RecordDecoder:
    """For one rank. Most of a record's history is as it was, and is not built again.

    With `only_of`, a user's ID, other users' processes stay unnamed.
    """

    def __init__(self, only_of: int | None = None) -> None:
        self._only_of = only_of
        self._history: dict[tuple[int, ...], Usage] = {}
        self._data = b""
        self._latest: Surroundings | None = None

    def decode(self, data: bytes) -> Surroundings | None:
        """None if nothing has been read, which in a table leaves `data` empty."""
        if data and data != self._data:
            self._data = data
            values = np.frombuffer(data, SURROUNDINGS)[0].item()
            record = dict(zip(SURROUNDINGS.names or (), values, strict=True))
            unix_ns, ns, *_ = record["usage"]
            self._latest = self._build(record) if unix_ns > 0 and ns >= 0 else None
        return self._latest

    def _build(self, record: dict[str, Any]) -> Surroundings:
        ns = record["usage"][1]
        earlier = [row for row in record["history"].tolist() if row[0] > 0 and 0 <= row[1] < ns]
        self._history = {row: self._history.get(row) or _usage(row) for row in earlier}
        neighbours = [self._neighbour(*row) for row in record["neighbours"].tolist() if row[0] > 0]
        files = [
            OpenFile(path, bool(is_writable), max(moved, 0))
            for moved, is_writable, name in record["files"].tolist()
            if (path := _text(name))
        ]
        return Surroundings(
            usage=_usage(record["usage"]),
            history=tuple(sorted(self._history.values(), key=attrgetter("seconds"))),
            cpus=_text(record["cpus"]),
            cpuset=_text(record["cpuset"]),
            numa_nodes=_text(record["numa_nodes"]),
            free_cpus=_ratio(record["free_cpu_ns"], ns),
            threads=_count(record["threads"]),
            working_threads=_count(record["working_threads"]),
            runnable_threads=_ratio(record["runnable_ns"], ns),
            main_thread_kernel_seconds=_seconds(record["main_thread_kernel_ns"]),
            peak_resident_bytes=_count(record["peak_resident_bytes"]),
            io_calls=_count(record["io_calls"]),
            io_wait_seconds=_seconds(record["io_wait_ns"]),
            quota=_quota(*record["quota"]),
            memory_limit=_memory_limit(*record["memory_limit"]),
            neighbour_seconds=_seconds(record["neighbour_ns"]) or 0.0,
            neighbours=tuple(sorted(neighbours, key=attrgetter("cpu_seconds"), reverse=True)),
            files=tuple(sorted(files, key=attrgetter("moved_bytes"), reverse=True)),
        )

    def _neighbour(self, cpu_ns: int, pid: int, uid: int, parent: int, *names: bytes) -> Neighbour:
        if self._only_of not in (None, uid):
            return Neighbour(cpu_ns / 1e9)
        name, parent_name, job_id = map(_text, names)
        user = user_name(uid) if 0 <= uid < 2**32 else None
        return Neighbour(cpu_ns / 1e9, _count(pid), name, user, job_id, _count(parent), parent_name)


def _usage(row: tuple[int, ...]) -> Usage:
    figures: list[Any] = [*map(_seconds, row[:_DURATIONS]), *map(_count, row[_DURATIONS:])]
    return Usage(*figures)


def _quota(ns: int, period_ns: int, periods: int, version: int, cgroup: bytes) -> CpuQuota | None:
    if min(ns, period_ns, version) <= 0 or periods < 0:
        return None
    cpus = _ratio(ns, period_ns) or 0.0
    return CpuQuota(_text(cgroup) or "", version, cpus, period_ns / 1e9, periods)


def _memory_limit(
    size: int, hits: int, stall_ns: int, version: int, cgroup: bytes
) -> MemoryLimit | None:
    if size <= 0:
        return None
    return MemoryLimit(
        size, _text(cgroup), max(version, 0) or None, _count(hits), _seconds(stall_ns)
    )


def _count(value: int) -> int | None:
    return value if value >= 0 else None


def _seconds(ns: int) -> float | None:
    return round(ns / 1e9, 4) if ns >= 0 else None


def _ratio(ns: int, whole_ns: int) -> float | None:
    return round(min(ns / whole_ns, _MOST_CPUS), 4) if ns >= 0 and whole_ns else None


def _text(member: bytes) -> str | None:
    return member.partition(b"\0")[0].decode(errors="replace") or None
