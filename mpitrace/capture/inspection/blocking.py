"""Names the system call that a thread sleeps in, and what it waits on."""

import contextlib
import os
import platform
import struct
import time

import psutil

from mpitrace.capture.sample.stacks import Syscall
from mpitrace.target import procfs

# The calls that can block, with their numbers on x86-64 and on AArch64.
_ON_DESCRIPTOR = {
    "read": (0, 63),
    "write": (1, 64),
    "close": (3, 57),
    "fstat": (5, 80),
    "ioctl": (16, 29),
    "pread": (17, 67),
    "pwrite": (18, 68),
    "readv": (19, 65),
    "writev": (20, 66),
    "connect": (42, 203),
    "accept": (43, 202),
    "sendto": (44, 206),
    "recvfrom": (45, 207),
    "sendmsg": (46, 211),
    "recvmsg": (47, 212),
    "fcntl": (72, 25),
    "flock": (73, 32),
    "fsync": (74, 82),
    "fdatasync": (75, 83),
    "getdents": (217, 61),
    "accept4": (288, 242),
}
_ON_PATH = {"open": (2, None), "stat": (4, None), "access": (21, None), "unlink": (87, None)}
_ON_PATH_AT = {"openat": (257, 56), "fstatat": (262, 79), "statx": (332, 291)}
_ON_POLL_LIST = {"poll": (7, None), "ppoll": (271, 73)}
_OTHERS = {
    "select": (23, None),
    "msync": (26, 227),
    "pause": (34, None),
    "nanosleep": (35, 101),
    "wait4": (61, 260),
    "semop": (65, 193),
    "sigtimedwait": (128, 137),
    "sigsuspend": (130, 133),
    "sync": (162, 81),
    "futex": (202, 98),
    "restart_syscall": (219, 128),
    "clock_nanosleep": (230, 115),
    "epoll_wait": (232, None),
    "waitid": (247, 95),
    "pselect": (270, 72),
    "epoll_pwait": (281, 22),
}
_NAMES = {
    numbers[platform.machine() == "aarch64"]: name
    for table in (_ON_DESCRIPTOR, _ON_PATH, _ON_PATH_AT, _ON_POLL_LIST, _OTHERS)
    for name, numbers in table.items()
}
_MAX_PATH_BYTES = 512
_DESCRIPTOR = struct.Struct("i")
_TIMESPEC = struct.Struct("qq")
_TIMER_ABSTIME = 1
_LONGEST_SLEEP_SECONDS = 1e12


def system_call_name(call: Syscall) -> str:
    return _NAMES.get(call.number, f"syscall_{call.number}")


def awaited_file(pid: int, tid: int, call: Syscall) -> str | None:
    """Never opens or stats the file, which would hang us too on a file system that is stuck."""
    name = system_call_name(call)
    first, second, *_ = call.arguments
    with contextlib.suppress(OSError, OverflowError, struct.error, psutil.Error):
        if name in _ON_DESCRIPTOR:
            return _descriptor(pid, tid, first)
        if name in _ON_POLL_LIST and second == 1:
            return _descriptor(pid, tid, *_DESCRIPTOR.unpack(_memory(pid, first, _DESCRIPTOR.size)))
        if name in _ON_PATH or name in _ON_PATH_AT:
            text = _memory(pid, first if name in _ON_PATH else second, _MAX_PATH_BYTES)
            return _with_kind(pid, tid, text.partition(b"\0")[0].decode(errors="replace"))
    return None


def sleep_seconds(pid: int, call: Syscall) -> float | None:
    """The most that is left of a timed sleep."""
    name = system_call_name(call)
    if name not in ("nanosleep", "clock_nanosleep"):
        return None
    clock, flags, address = call.arguments[:3] if name != "nanosleep" else (0, 0, call.arguments[0])
    with contextlib.suppress(OSError, OverflowError, struct.error):
        whole, nanoseconds = _TIMESPEC.unpack(_memory(pid, address, _TIMESPEC.size))
        start = time.clock_gettime(clock) if flags & _TIMER_ABSTIME else 0.0
        return min(max(float(whole + nanoseconds / 1e9 - start), 0.0), _LONGEST_SLEEP_SECONDS)
    return None


def _descriptor(pid: int, tid: int, fd: int) -> str:
    target = os.readlink(f"/proc/{pid}/fd/{fd}")[:_MAX_PATH_BYTES]
    if fd == 0:
        return "standard input"
    if target.startswith("pipe:"):
        return {1: "standard output", 2: "standard error"}.get(fd, "a pipe")
    if target.startswith("socket:"):
        connections = psutil.Process(pid).net_connections("inet")
        peer = next((each.raddr for each in connections if each.fd == fd), None)
        return f"a socket to {peer.ip}:{peer.port}" if peer else "a socket"
    return _with_kind(pid, tid, target)


def _with_kind(pid: int, tid: int, path: str) -> str:
    kernel_function = procfs.read_text(pid, f"task/{tid}/wchan")
    is_fifo = any(word in kernel_function for word in ("pipe", "fifo", "wait_for_partner"))
    return f"FIFO {path}" if is_fifo else path


def _memory(pid: int, address: int, size: int) -> bytes:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)
