"""Copies a rank's table out of its file. The rank's owner may have written anything there."""

import ctypes
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from mpitrace.bundle import bundle_root
from mpitrace.capture.records import RECORD_HEADER, Records, read_layout
from mpitrace.target.identity import Identity, identify
from mpitrace.target.names import call_name

LAYOUT = read_layout(RECORD_HEADER, "record/mpitrace_table.h")
HEADER = LAYOUT.structures["mpitrace_table"]
# Each array's element, and the most that it may hold.
_ARRAYS = {
    "functions": ("mpitrace_table_function", "MPITRACE_MAX_FUNCTIONS"),
    "modules": ("mpitrace_table_module", "MPITRACE_MAX_MODULES"),
    "threads": ("mpitrace_table_thread", "MPITRACE_MAX_THREADS"),
    "sites": ("mpitrace_site", "MPITRACE_MAX_SITES"),
    "payloads": ("mpitrace_payload", "MPITRACE_MAX_SITES"),
    "peers": ("mpitrace_peer", "MPITRACE_MAX_PEERS"),
    "waits": ("mpitrace_table_waits", "MPITRACE_MAX_THREADS"),
}
# Counters tick between 1 MHz and 64 GHz.
_TICK_NS_Q32 = range(1 << 26, 1001 << 32)
_LARGEST_PID = 1 << 22


class TableError(Exception):
    """Its text completes "the table ..."."""


class UnfinishedTableError(TableError):
    """The rank has yet to fill in the header, or was killed before it could."""


class Module(NamedTuple):
    start: int
    end: int
    bias: int
    size: int
    modified_seconds: int
    path: str


@dataclass(frozen=True)
class Table:
    """A checked header, and the file that holds its arrays."""

    fd: int
    header: np.void

    @classmethod
    def read(cls, fd: int) -> "Table":
        header = read_array(fd, HEADER, 0, 1)[0]
        if not header["magic"]:
            raise UnfinishedTableError("is empty")
        if header["magic"] != LAYOUT.constants["MPITRACE_TABLE_MAGIC"]:
            raise TableError("is not one of mpitrace's")
        if header["version"] != LAYOUT.constants["MPITRACE_TABLE_VERSION"]:
            raise TableError(f"has version {header['version']}, which needs a newer mpitrace")
        if int(header["tick_ns_q32"]) not in _TICK_NS_Q32 or header["pid"] > _LARGEST_PID:
            raise TableError("is damaged")
        return cls(fd, header)

    def number(self, field: str) -> int:
        return int(self.header[field])

    def text(self, field: str) -> str:
        return _text(self.header[field])

    def has_flag(self, name: str) -> bool:
        return bool(self.number("flags") & LAYOUT.constants[f"MPITRACE_TABLE_{name}"])

    def array(self, name: str, start: int = 0) -> Records:
        dtype, offset, count = self._extent(name)
        return read_array(self.fd, dtype, offset + start * dtype.itemsize, max(count - start, 0))

    def check_size(self) -> None:
        extents = map(self._extent, _ARRAYS)
        ends = [offset + count * dtype.itemsize for dtype, offset, count in extents if count]
        if max(ends, default=0) > os.fstat(self.fd).st_size:
            raise TableError("is cut short")

    def sites(self) -> Records:
        """With each one's latest call added to its histogram."""
        sites = self.array("sites")
        latest = sites["flags"] // LAYOUT.constants["MPITRACE_SITE_LATEST"]
        rows = np.flatnonzero((latest > 0) & (latest <= LAYOUT.constants["MPITRACE_BUCKETS"]))
        sites["histogram"][rows, latest[rows] - 1] += 1
        return sites

    def functions(self, start: int) -> list[str]:
        names = [_text(function["name"]) for function in self.array("functions", start)]
        if any(call_name(name) != name for name in names):
            raise TableError("names a function that is not MPI's")
        return names

    def unhooked(self) -> tuple[str, ...]:
        return tuple(sorted(set(filter(None, map(call_name, self.text("unhooked").split())))))

    def modules(self, start: int) -> list[Module]:
        return [
            Module._make([*fields[:-1], os.fsdecode(_bytes(fields[-1]))])
            for fields in self.array("modules", start).tolist()
        ]

    def identity(self) -> Identity:
        entries = self.header["environment"].tobytes().decode(errors="replace").split("\0")
        environment = dict(entry.split("=", 1) for entry in entries if "=" in entry)
        local_name = f"{self.text('host')}-{self.number('pid')}-{self.number('start_ticks')}"
        return identify(environment, self.text("control_port") or None, local_name)

    def timestamp_now(self) -> int:
        """The rank's clock, which can be read only on its own node."""
        return _counter()() if self.has_flag("COUNTER_CLOCK") else time.monotonic_ns()

    def _extent(self, name: str) -> tuple[np.dtype[np.void], int, int]:
        structure, limit = _ARRAYS[name]
        offset, count = self.header[name].item()
        if count > LAYOUT.constants[limit] or offset >= 1 << 40:
            raise TableError(f"claims more {name} than it can hold")
        return LAYOUT.structures[structure], offset, count


def read_array(fd: int, dtype: np.dtype[np.void], offset: int, count: int) -> Records:
    # Not mapped, since a file that shrank would then kill us.
    try:
        data = os.pread(fd, count * dtype.itemsize, offset)
    except OSError as error:
        raise TableError(f"cannot be read: {error.strerror}") from None
    if len(data) < count * dtype.itemsize:
        raise TableError("is cut short")
    return np.frombuffer(bytearray(data), dtype)


def _bytes(field: np.ndarray[tuple[int], np.dtype[np.uint8]]) -> bytes:
    return field.tobytes().partition(b"\0")[0]


def _text(field: np.ndarray[tuple[int], np.dtype[np.uint8]]) -> str:
    return _bytes(field).decode(errors="replace")


@cache
def _counter() -> Callable[[], int]:
    function = ctypes.PyDLL(str(bundle_root() / "libexec/libmpitrace-counter.so")).mpitrace_counter
    function.restype = ctypes.c_uint64
    return function
