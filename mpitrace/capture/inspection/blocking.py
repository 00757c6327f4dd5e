"""Names the system call that a thread sleeps in, and what it waits on."""

import contextlib
import ctypes
import os
import platform
import re
import struct

import psutil

from mpitrace.profile.inspection import ThreadState
from mpitrace.stacks.reader import Syscall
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
    "sendfile": (40, 71),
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
    "recvmmsg": (299, 243),
    "sendmmsg": (307, 269),
}
_ON_PATH = {"open": (2, None), "stat": (4, None), "access": (21, None), "unlink": (87, None)}
_ON_PATH_AT = {"openat": (257, 56), "fstatat": (262, 79), "statx": (332, 291)}
_ON_POLL_LIST = {"poll": (7, None), "ppoll": (271, 73)}
_ON_SETS = {"select": (23, None), "pselect": (270, 72)}
_ON_EPOLL = {"epoll_wait": (232, None), "epoll_pwait": (281, 22), "epoll_pwait2": (441, 441)}
_OTHERS = {
    "msync": (26, 227),
    "pause": (34, None),
    "nanosleep": (35, 101),
    "wait4": (61, 260),
    "semop": (65, 193),
    "msgsnd": (69, 189),
    "msgrcv": (70, 188),
    "sigtimedwait": (128, 137),
    "sigsuspend": (130, 133),
    "sync": (162, 81),
    "futex": (202, 98),
    "io_getevents": (208, 4),
    "restart_syscall": (219, 128),
    "semtimedop": (220, 192),
    "clock_nanosleep": (230, 115),
    "mq_timedsend": (242, 182),
    "mq_timedreceive": (243, 183),
    "waitid": (247, 95),
    "io_pgetevents": (333, 292),
    "io_uring_enter": (426, 426),
    "futex_waitv": (449, 449),
}
_NAMES = {
    numbers[platform.machine() == "aarch64"]: name
    for table in (
        _ON_DESCRIPTOR,
        _ON_PATH,
        _ON_PATH_AT,
        _ON_POLL_LIST,
        _ON_SETS,
        _ON_EPOLL,
        _OTHERS,
    )
    for name, numbers in table.items()
}
_STATES: dict[str, ThreadState] = {
    "R": "running",
    "D": "uninterruptible",
    "T": "stopped",
    "t": "debugged",
}
_MAX_PATH_BYTES = 512
_MAX_DESCRIPTORS = 1024
_POLLFD = struct.Struct("ihh")


def thread_state(letter: str) -> ThreadState:
    return _STATES.get(letter, "sleeping")


def system_call_name(call: Syscall) -> str:
    return _NAMES.get(call.number, f"syscall_{call.number}")


def awaited_file(pid: int, tid: int, call: Syscall) -> str | None:
    """Never opens or stats the file, which would hang us too on a file system that is stuck."""
    with contextlib.suppress(OSError, OverflowError, struct.error, psutil.Error):
        if len(descriptors := awaited_descriptors(pid, call)) == 1:
            return _descriptor(pid, tid, descriptors[0])
        if path := _path_argument(pid, call):
            return _with_kind(pid, tid, path)
    return None


def awaited_path(pid: int, call: Syscall) -> str | None:
    """The absolute path that a call such as `open` was given."""
    if not (path := _path_argument(pid, call)):
        return None
    fd = ctypes.c_int(call.arguments[0]).value if system_call_name(call) in _ON_PATH_AT else -1
    folder = os.readlink(f"/proc/{pid}/cwd") if fd < 0 else descriptor_target(pid, fd)
    return os.path.join(folder, path)


def _path_argument(pid: int, call: Syscall) -> str | None:
    name = system_call_name(call)
    if name not in _ON_PATH and name not in _ON_PATH_AT:
        return None
    text = read_memory(pid, call.arguments[name in _ON_PATH_AT], _MAX_PATH_BYTES)
    return text.partition(b"\0")[0].decode(errors="replace")


def awaited_descriptors(pid: int, call: Syscall) -> list[int]:
    name = system_call_name(call)
    first, second, *_ = call.arguments
    first_int = ctypes.c_int(first).value
    if name in _ON_DESCRIPTOR:
        return [first_int]
    if name in _ON_POLL_LIST:
        entries = read_memory(pid, first, min(second, _MAX_DESCRIPTORS) * _POLLFD.size)
        return [fd for fd, _, _ in _POLLFD.iter_unpack(entries) if fd >= 0]
    if name in _ON_SETS:
        count, bits = max(min(first_int, _MAX_DESCRIPTORS), 0), 0
        for address in filter(None, call.arguments[1:4]):
            bits |= int.from_bytes(read_memory(pid, address, (count + 7) // 8), "little")
        return [fd for fd in range(count) if bits >> fd & 1]
    if name in _ON_EPOLL:
        listed = re.findall(r"(?m)^tfd: +(\d+)", procfs.read_text(pid, f"fdinfo/{first_int}"))
        return list(map(int, listed[:_MAX_DESCRIPTORS]))
    return []


def descriptor_target(pid: int, fd: int) -> str:
    return os.readlink(f"/proc/{pid}/fd/{fd}")[:_MAX_PATH_BYTES]


def _descriptor(pid: int, tid: int, fd: int) -> str:
    target = descriptor_target(pid, fd)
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
    return f"FIFO {path}" if is_on_fifo(pid, tid) else path


def is_on_fifo(pid: int, tid: int) -> bool:
    kernel_function = procfs.read_text(pid, f"task/{tid}/wchan")
    return any(word in kernel_function for word in ("pipe", "fifo", "wait_for_partner"))


def read_memory(pid: int, address: int, size: int) -> bytes:
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
        return os.pread(memory.fileno(), size, address)
