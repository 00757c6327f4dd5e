"""Copies a rank's table out of its file. The rank's owner may have written anything there."""

import ctypes
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from mpitrace.bundle import bundle_root
from mpitrace.capture.records import RECORD_HEADER, Records, read_layout
from mpitrace.target.identity import Identity, identify
from mpitrace.target.names import call_name

LAYOUT = read_layout(RECORD_HEADER, "record/mpitrace_table.h")
HEADER = LAYOUT.structures["mpitrace_table"]
_ENTRY = LAYOUT.structures["mpitrace_section"]
# The element of each kind of section, and the most that the section may hold.
_KINDS = {
    "functions": ("mpitrace_table_function", "MPITRACE_MAX_FUNCTIONS"),
    "modules": ("mpitrace_table_module", "MPITRACE_MAX_MODULES"),
    "threads": ("mpitrace_table_thread", "MPITRACE_MAX_THREADS"),
    "sites": ("mpitrace_site", "MPITRACE_MAX_SITES"),
    "payloads": ("mpitrace_payload", "MPITRACE_MAX_SITES"),
    "peers": ("mpitrace_peer", "MPITRACE_MAX_PEERS"),
    "waits": ("mpitrace_table_waits", "MPITRACE_MAX_THREADS"),
}
_ALWAYS_PRESENT = frozenset({"functions", "modules", "threads", "sites"})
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


class Section(NamedTuple):
    element_size: int = 8
    offset: int = 0
    length: int = 0

    @property
    def size(self) -> int:
        return self.element_size * self.length


@dataclass(frozen=True)
class Table:
    """A checked header and directory, and the file that holds the sections."""

    fd: int
    header: np.void
    sections: dict[str, Section] = field(default_factory=dict)

    @classmethod
    def read(cls, fd: int) -> "Table":
        header = read_array(fd, HEADER, 0, 1)[0]
        if not header["magic"]:
            raise UnfinishedTableError("is empty")
        if header["magic"] != LAYOUT.constants["MPITRACE_TABLE_MAGIC"]:
            raise TableError("is not one of mpitrace's")
        if header["version"] > LAYOUT.constants["MPITRACE_TABLE_VERSION"]:
            raise TableError(f"has version {header['version']}, which needs a newer mpitrace")
        is_clock_sound = int(header["tick_ns_q32"]) in _TICK_NS_Q32
        if not (header["version"] and is_clock_sound) or header["pid"] > _LARGEST_PID:
            raise TableError("is damaged")
        table = cls(fd, header, _known_sections(fd, header))
        required = _KINDS.keys() if table.has_flag("MESSAGES") else _ALWAYS_PRESENT
        if not table.sections.keys() >= required:
            raise TableError("is damaged")
        return table

    def number(self, member: str) -> int:
        return int(self.header[member])

    def text(self, member: str) -> str:
        return _text(self.header[member])

    def has_flag(self, name: str) -> bool:
        return bool(self.number("flags") & LAYOUT.constants[f"MPITRACE_TABLE_{name}"])

    def array(self, name: str, start: int = 0) -> Records:
        """A section's elements, cut off or padded with zeros to the size that we know."""
        dtype = LAYOUT.structures[_KINDS[name][0]]
        size, offset, count = self.sections.get(name, Section())
        offset, count = offset + start * size, max(count - start, 0)
        if size == dtype.itemsize:
            return read_array(self.fd, dtype, offset, count)
        stored = read_array(self.fd, np.dtype((np.void, size)), offset, count)
        return stored.astype((np.void, dtype.itemsize)).view(dtype)

    def check_size(self) -> None:
        ends = [each.offset + each.size for each in self.sections.values() if each.length]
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


def _known_sections(fd: int, header: np.void) -> dict[str, Section]:
    constants = LAYOUT.constants
    names = {constants[f"MPITRACE_SECTION_{name.upper()}"]: name for name in _KINDS}
    if header["version"] == 1:
        directory = [
            (kind, constants[f"MPITRACE_VERSION_1_{names[kind].upper()}_SIZE"], *extent)
            for kind, extent in enumerate(header["version_1_sections"].tolist(), 1)
        ]
    else:
        length = constants["MPITRACE_MAX_SECTIONS"]
        directory = read_array(fd, _ENTRY, HEADER.itemsize, length).tolist()
    sections: dict[str, Section] = {}
    room = constants["MPITRACE_MAX_TABLE_BYTES"]
    for kind, *place in directory:
        if kind not in names:
            continue
        name, section = names[kind], Section(*place)
        if name in sections or section.element_size not in range(8, room, 8):
            raise TableError("is damaged")
        room -= section.size
        if section.length > constants[_KINDS[name][1]] or section.offset >= 1 << 40 or room < 0:
            raise TableError(f"claims more {name} than it can hold")
        sections[name] = section
    return sections


def read_array(fd: int, dtype: np.dtype[np.void], offset: int, count: int) -> Records:
    # Not mapped, since a file that shrank would then kill us.
    try:
        data = os.pread(fd, count * dtype.itemsize, offset)
    except OSError as error:
        raise TableError(f"cannot be read: {error.strerror}") from None
    if len(data) < count * dtype.itemsize:
        raise TableError("is cut short")
    return np.frombuffer(bytearray(data), dtype)


def _bytes(member: np.ndarray[tuple[int], np.dtype[np.uint8]]) -> bytes:
    return member.tobytes().partition(b"\0")[0]


def _text(member: np.ndarray[tuple[int], np.dtype[np.uint8]]) -> str:
    return _bytes(member).decode(errors="replace")


@cache
def _counter() -> Callable[[], int]:
    function = ctypes.PyDLL(str(bundle_root() / "libexec/libmpitrace-counter.so")).mpitrace_counter
    function.restype = ctypes.c_uint64
    return function
