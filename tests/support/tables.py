"""Takes the recorder's tables apart and puts them together, as other releases might write them."""

import numpy as np

from mpitrace.capture.recorder.table import HEADER, LAYOUT

ENTRY = LAYOUT.structures["mpitrace_section"]
ENTRIES = LAYOUT.constants["MPITRACE_MAX_SECTIONS"]
HEAD_BYTES = HEADER.itemsize + ENTRIES * ENTRY.itemsize
FUNCTIONS, MODULES, THREADS, SITES, PAYLOADS, PEERS, WAITS = range(1, 8)
_VERSION_1_SIZES = (96, 1024, 256, 384, 448, 40, 512)


def directory_of(data):
    return np.frombuffer(data, ENTRY, ENTRIES, HEADER.itemsize)


def sections_of(data):
    """{kind: its elements, as rows of bytes}"""
    [header] = np.frombuffer(data, HEADER, 1)
    if header["version"] == 1:
        extents = enumerate(header["version_1_sections"].tolist())
        directory = [(at + 1, _VERSION_1_SIZES[at], *extent) for at, extent in extents]
    else:
        directory = directory_of(data).tolist()
    return {
        kind: np.frombuffer(data, np.uint8, count * size, offset).reshape(count, size)
        for kind, size, offset, count in directory
        if kind
    }


def with_sections(data, sections):
    """A table of version 2, with the header of `data`."""
    head, body = bytearray(data[: HEADER.itemsize].ljust(HEAD_BYTES, b"\0")), b""
    header = np.frombuffer(head, HEADER, 1)
    header["version"], header["version_1_sections"] = 2, 0
    for at, (kind, rows) in enumerate(sections.items()):
        directory_of(head)[at] = (kind, rows.shape[1], HEAD_BYTES + len(body), len(rows))
        body += rows.tobytes()
    return head + body


def from_a_later_release(data):
    """The same figures, in longer elements and another order, among sections of new kinds."""
    longer = {
        kind: np.pad(rows, ((0, 0), (0, 8 * kind)), constant_values=0xEE)
        for kind, rows in reversed(sections_of(data).items())
    }
    unknown = np.full((3, 24), 0xDD, np.uint8)
    return with_sections(data, {1000: unknown, **longer, 2**32 - 1: unknown})


def with_entry(data, of_kind, **members):
    data = bytearray(data)
    directory = directory_of(data)
    [at] = np.flatnonzero(directory["kind"] == of_kind)
    for name, value in members.items():
        directory[name][at] = value
    return data
