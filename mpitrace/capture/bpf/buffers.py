"""The perf buffers, one for each CPU, in which the BPF programs leave a record of each call."""

import contextlib
import errno
import mmap
import os
import struct

import numpy as np

from mpitrace.capture.bpf import syscall
from mpitrace.capture.bpf.program import LAYOUT, Program
from mpitrace.capture.records import Records

PROBED_CALL = LAYOUT.structures["mpitrace_probed_call"]

_ALL_BYTES, _MOST_BYTES = 128 << 20, 16 << 20
# What the kernel lets any user lock for each CPU.
_LEAST_BYTES = 512 << 10
# Of perf_event_mmap_page's 64-bit words.
_HEAD, _TAIL = 128, 129
_SAMPLE_KIND = 9
# A perf_event_header, the length of the data, the data, and padding.
_SAMPLE = np.dtype(
    {
        "names": ["kind", "call"],
        "formats": [np.uint32, PROBED_CALL],
        "offsets": [0, 12],
        "itemsize": (12 + PROBED_CALL.itemsize + 7) // 8 * 8,
    }
)


class Buffers:
    """Raises OSError. A full buffer refuses new records, and the programs count those."""

    def __init__(self, program: Program) -> None:
        events = program.map("calls", np.dtype("u4"), np.dtype([("fd", "u4")]))
        share = 1 << (_ALL_BYTES // (os.cpu_count() or 1)).bit_length() - 1
        size = min(max(share, _LEAST_BYTES), _MOST_BYTES)
        self._buffers: list[mmap.mmap] = []
        with contextlib.ExitStack() as stack:
            for cpu in range(events.capacity):
                try:
                    fd = syscall.open_bpf_output(cpu)
                except OSError as error:
                    if error.errno == errno.ENODEV:  # The CPU is offline.
                        continue
                    raise
                stack.callback(os.close, fd)
                self._buffers.append(stack.enter_context(_map(fd, size)))
                events.store_bytes(struct.pack("I", cpu), struct.pack("I", fd))
            self.close = stack.pop_all().close

    def drain(self) -> Records:
        found = [run for buffer in self._buffers for run in _samples(_take(buffer))]
        return np.concatenate(found) if found else np.zeros(0, PROBED_CALL)


def _map(fd: int, size: int) -> mmap.mmap:
    try:
        return mmap.mmap(fd, mmap.PAGESIZE + size)
    except PermissionError:
        return mmap.mmap(fd, mmap.PAGESIZE + _LEAST_BYTES)


def _take(buffer: mmap.mmap) -> bytes:
    with memoryview(buffer) as view, view.cast("Q") as words:
        size = len(buffer) - mmap.PAGESIZE
        head, tail = words[_HEAD], words[_TAIL]
        start = mmap.PAGESIZE + tail % size
        data = buffer[start : start + head - tail]
        data += buffer[mmap.PAGESIZE : mmap.PAGESIZE + head - tail - len(data)]
        words[_TAIL] = head
    return data


def _samples(data: bytes) -> list[Records]:
    """The runs of records between the kernel's own notes of loss, which have another length."""
    runs, at = [], 0
    while count := (len(data) - at) // _SAMPLE.itemsize:
        samples = np.frombuffer(data, _SAMPLE, count, at)
        others = np.flatnonzero(samples["kind"] != _SAMPLE_KIND)
        count = int(others[0]) if len(others) else count
        runs.append(samples["call"][:count])
        at += count * _SAMPLE.itemsize
        if len(others):
            at += struct.unpack_from("6xH", data, at)[0]
    return runs
