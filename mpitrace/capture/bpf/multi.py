"""Attaches with `uprobe_multi` (Linux 6.6): one link for all the functions of a file."""

import ctypes
import struct

import numpy as np

from mpitrace.capture.bpf.attacher import DescriptorLink, Link, ProbeSet
from mpitrace.capture.bpf.program import Program
from mpitrace.capture.bpf.syscall import bpf

_LINK_CREATE = 28
_UPROBE_MULTI = 48
_RETURN = 1


class MultiAttacher:
    method = "uprobe_multi"

    def __init__(self, expected_ranks: int) -> None:
        self.program = Program(expected_ranks)
        self._on_entry = self.program.load("on_entry", _UPROBE_MULTI)
        self._on_return = self.program.load("on_return", _UPROBE_MULTI)

    def attach(self, probe_set: ProbeSet) -> Link:
        program_fd = self._on_return if probe_set.on_return else self._on_entry
        return DescriptorLink(create_link(program_fd, probe_set))

    def close(self) -> None:
        self.program.close()


def create_link(program_fd: int, probe_set: ProbeSet) -> int:
    path = ctypes.create_string_buffer(f"/proc/self/fd/{probe_set.file_fd}".encode())
    offsets = np.array(probe_set.offsets, np.uint64)
    cookies = np.ascontiguousarray(probe_set.probes)
    attributes = struct.pack(
        "I4xI4xQQ8xQIIi4x",
        program_fd,
        _UPROBE_MULTI,
        ctypes.addressof(path),
        offsets.ctypes.data,
        cookies.ctypes.data,
        len(offsets),
        _RETURN if probe_set.on_return else 0,
        probe_set.pid,
    )
    return bpf(_LINK_CREATE, attributes)[0]
