"""The system calls that put probes on a process. The watchdog runs them, without numpy."""

import ctypes
import errno
import os
import platform
import struct

_NUMBERS = {"x86_64": (321, 298), "aarch64": (280, 241)}
_BPF, _PERF_EVENT_OPEN = _NUMBERS.get(platform.machine(), (-1, -1))
_libc = ctypes.CDLL(None, use_errno=True)
_libc.syscall.argtypes = (ctypes.c_long,) * 6
_libc.syscall.restype = ctypes.c_long

LOOKUP, LOOKUP_BATCH, _LINK_CREATE = 1, 24, 28
_TRACEPOINT, _DISABLED, _CLOSE_ON_EXEC = 2, 1, 8
UPROBE_MULTI = 48
# The kernel's own "not supported", which is not in errno.h.
ENOTSUPP = 524


def bpf(command: int, attributes: bytes) -> tuple[int, bytes]:
    """Returns the result and the attributes as the kernel left them. Raises OSError."""
    buffer = ctypes.create_string_buffer(attributes, len(attributes))
    result = _libc.syscall(_BPF, command, ctypes.addressof(buffer), len(attributes), 0, 0)
    number = ctypes.get_errno()
    # A batch that reaches the end of the map reports that as an error.
    if result < 0 and (command, number) != (LOOKUP_BATCH, errno.ENOENT):
        raise error_of(number)
    return result, buffer.raw


def perf_event_open(attributes: bytes, pid: int, cpu: int) -> int:
    """Raises OSError."""
    buffer = ctypes.create_string_buffer(attributes)
    fd = _libc.syscall(_PERF_EVENT_OPEN, ctypes.addressof(buffer), pid, cpu, -1, _CLOSE_ON_EXEC)
    if fd < 0:
        raise error_of(ctypes.get_errno())
    return int(fd)


def error_of(number: int) -> OSError:
    return OSError(number, "not supported" if number == ENOTSUPP else os.strerror(number))


def link_uprobes(
    program_fd: int, file_fd: int, offsets: list[int], cookies: bytes, pid: int, on_return: bool
) -> int:
    """A `uprobe_multi` link. Raises OSError."""
    path = f"/proc/thread-self/fd/{file_fd}"
    arrays = path.encode(), struct.pack(f"{len(offsets)}Q", *offsets), cookies
    buffers = [ctypes.create_string_buffer(array) for array in arrays]
    probes = *map(ctypes.addressof, buffers), len(offsets), on_return, pid
    return bpf(_LINK_CREATE, struct.pack("I4xI4xQQ8xQIIi4x", program_fd, UPROBE_MULTI, *probes))[0]


def open_trace_event(event_id: int, pid: int) -> int:
    """Applies a tracefs event's probes to every thread of a process. Raises OSError."""
    # Probes and programs work while the perf event is disabled, and then it costs no scheduling.
    attributes = struct.pack("IIQ24xQ16x", _TRACEPOINT, 64, event_id, _DISABLED)
    return perf_event_open(attributes, pid, cpu=-1)
