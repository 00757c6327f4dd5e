"""Copies a rank's table out of its file. The rank's owner may have written anything there."""

import ctypes
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from mpitrace.bundle import bundle_root
from mpitrace.capture.records import RECORD_HEADER, Records, read_layout
from mpitrace.target.identity import Identity, identify
from mpitrace.target.names import call_name

LAYOUT = read_layout(
    RECORD_HEADER,
    "record/mpitrace_ending.h",
    "record/mpitrace_flight.h",
    "record/mpitrace_paths.h",
    "record/mpitrace_phases.h",
    "record/mpitrace_surroundings.h",
    "record/mpitrace_table.h",
)
HEADER = LAYOUT.structures["mpitrace_table"]
_ENTRY = LAYOUT.structures["mpitrace_section"]
_DEFINITIONS = (bundle_root() / "share/record/sections.def").read_text()
_KINDS = [row.split(", ") for row in re.findall(r"^SECTION\((.*)\)$", _DEFINITIONS, re.M)]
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
    element: np.dtype[np.void]
    # As stored, which may be more or less than `element` takes.
    element_size: int
    offset: int
    length: int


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
        return cls(fd, header, dict(_known_sections(fd, header)))

    def number(self, member: str) -> int:
        return int(self.header[member])

    def text(self, member: str) -> str:
        return text_of(self.header[member])

    def has_flag(self, name: str) -> bool:
        return bool(self.number("flags") & LAYOUT.constants[f"MPITRACE_TABLE_{name}"])

    def array(self, name: str, start: int = 0) -> Records:
        """A section's elements, cut off or padded with zeros to the size that we know."""
        dtype, size, offset, count = self.sections[name]
        offset, count = offset + start * size, max(count - start, 0)
        stored = read_array(self.fd, np.dtype((np.void, size)), offset, count)
        return stored.astype((np.void, dtype.itemsize), copy=False).view(dtype)

    def check_size(self) -> None:
        ends = [offset + size * count for _, size, offset, count in self.sections.values() if count]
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
        names = [text_of(function["name"]) for function in self.array("functions", start)]
        if any(call_name(name) != name for name in names):
            raise TableError("names a function that is not MPI's")
        return names

    def unhooked(self) -> tuple[str, ...]:
        return tuple(sorted(set(filter(None, map(call_name, self.text("unhooked").split())))))

    def modules(self, start: int, section: str = "modules") -> list[Module]:
        return [
            Module._make([*fields[:-1], os.fsdecode(_bytes(fields[-1]))])
            for fields in self.array(section, start).tolist()
        ]

    def launcher_variables(self) -> dict[str, str]:
        return variables_in(self.header["environment"].tobytes().decode(errors="replace"))

    def identity(self) -> Identity:
        local_name = f"{self.text('host')}-{self.number('pid')}-{self.number('start_ticks')}"
        return identify(self.launcher_variables(), self.text("control_port") or None, local_name)

    def timestamp_now(self) -> int:
        """The rank's clock, which can be read only on its own node."""
        return _counter()() if self.has_flag("COUNTER_CLOCK") else time.monotonic_ns()


def _known_sections(fd: int, header: np.void) -> Iterator[tuple[str, Section]]:
    """Every kind that we know, empty if the table lacks it. Other kinds are not looked at."""
    if header["version"] == 1:
        sizes = {int(kind): int(size) for _, kind, *_, size in _KINDS}
        extents = enumerate(header["version_1_sections"].tolist(), 1)
        directory = [(kind, sizes[kind], *extent) for kind, extent in extents]
    else:
        length = LAYOUT.constants["MPITRACE_MAX_SECTIONS"]
        directory = read_array(fd, _ENTRY, HEADER.itemsize, length).tolist()
    has_messages = header["flags"] & LAYOUT.constants["MPITRACE_TABLE_MESSAGES"]
    required = ("ALWAYS", "MESSAGES") if has_messages else ("ALWAYS",)
    room = LAYOUT.constants["MPITRACE_MAX_TABLE_BYTES"]
    for name, kind, element, capacity, presence, _ in _KINDS:
        found = [entry[1:] for entry in directory if entry[0] == int(kind)]
        size, offset, count = found[0] if found else (8, 0, 0)
        if len(found) > 1 or (presence in required and not found) or size not in range(8, room, 8):
            raise TableError("is damaged")
        room -= size * count
        if count > LAYOUT.constants[capacity] or offset >= 1 << 40 or room < 0:
            raise TableError(f"claims more {name.lower()} than it can hold")
        yield name.lower(), Section(LAYOUT.structures[element], size, offset, count)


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


def text_of(member: np.ndarray[tuple[int], np.dtype[np.uint8]]) -> str:
    return _bytes(member).decode(errors="replace")


def variables_in(text: str) -> dict[str, str]:
    return dict(entry.split("=", 1) for entry in text.split("\0") if "=" in entry)


@cache
def _counter() -> Callable[[], int]:
    function = ctypes.PyDLL(str(bundle_root() / "libexec/libmpitrace-counter.so")).mpitrace_counter
    function.restype = ctypes.c_uint64
    return function
