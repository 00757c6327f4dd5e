"""Whether a system call that a thread sleeps in will end by itself."""

import contextlib
import ctypes
import errno
import os
import re
import signal
import socket
import struct
import termios
import time
from collections.abc import Iterator

from mpitrace.capture.inspection.blocking import (
    awaited_descriptors,
    descriptor_target,
    read_memory,
    system_call_name,
)
from mpitrace.profile.inspection import Timeout
from mpitrace.stacks.reader import Syscall
from mpitrace.target import procfs

# The position of the argument that holds the timeout: a pointer that may be NULL, or a number of
# milliseconds that may be negative.
_POINTERS = {
    "nanosleep": 0,
    "clock_nanosleep": 2,
    "ppoll": 2,
    "sigtimedwait": 2,
    "epoll_pwait2": 3,
    "futex": 3,
    "futex_waitv": 3,
    "semtimedop": 3,
    "io_getevents": 4,
    "io_pgetevents": 4,
    "mq_timedreceive": 4,
    "mq_timedsend": 4,
    "pselect": 4,
    "recvmmsg": 4,
    "select": 4,
}
_MILLISECONDS = {"poll": 2, "epoll_wait": 3, "epoll_pwait": 3}
_RECEIVING = {"read", "readv", "recvfrom", "recvmsg", "recvmmsg", "accept", "accept4"}
_SENDING = {"write", "writev", "sendto", "sendmsg", "sendmmsg", "sendfile"}
# The first has lost its arguments, and the second takes signals that a timer may send.
_OPAQUE = re.compile(r"restart_syscall|sigtimedwait|io_uring_enter|syscall_\d+")
_TERMINAL = re.compile(r"/dev/(pts/|tty|console)")
_PIDFD_OPEN, _PIDFD_GETFD = 434, 438
_TIMESPEC = struct.Struct("qq")
_TIMER_ABSTIME = 1
_LONGEST_SLEEP_SECONDS = 1e12


def timeout_of(pid: int, call: Syscall) -> Timeout | None:
    """None only if the call is shown to have no timeout."""
    name = system_call_name(call)
    if name in _POINTERS and call.arguments[_POINTERS[name]]:
        return "set"
    if name in _MILLISECONDS and ctypes.c_int(call.arguments[_MILLISECONDS[name]]).value >= 0:
        return "set"
    # The kernel gives up on a peer that does not answer.
    if name == "connect":
        return "set"
    try:
        found = {_descriptor_timeout(pid, fd, name) for fd in awaited_descriptors(pid, call)}
        if "set" in found:
            return "set"
        is_unknown = "unknown" in found or _OPAQUE.fullmatch(name) or may_have_alarm(pid)
    except (OSError, OverflowError, ValueError, struct.error, termios.error):
        return "unknown"
    return "unknown" if is_unknown else None


def sleep_seconds(pid: int, call: Syscall) -> float | None:
    """The most that is left of a timed sleep."""
    name = system_call_name(call)
    if name not in ("nanosleep", "clock_nanosleep"):
        return None
    clock, flags, address = call.arguments[:3] if name != "nanosleep" else (0, 0, call.arguments[0])
    with contextlib.suppress(OSError, OverflowError, struct.error):
        whole, nanoseconds = _TIMESPEC.unpack(read_memory(pid, address, _TIMESPEC.size))
        start = time.clock_gettime(clock) if flags & _TIMER_ABSTIME else 0.0
        return min(max(float(whole + nanoseconds / 1e9 - start), 0.0), _LONGEST_SLEEP_SECONDS)
    return None


def _descriptor_timeout(pid: int, fd: int, call_name: str) -> Timeout | None:
    target = descriptor_target(pid, fd)
    if target == "anon_inode:[timerfd]":
        return None if "it_value: (0, 0)" in procfs.read_text(pid, f"fdinfo/{fd}") else "set"
    if target in ("anon_inode:[signalfd]", "anon_inode:[eventpoll]", "anon_inode:[io_uring]"):
        return "unknown"
    if target.startswith("socket:") and call_name in _RECEIVING | _SENDING:
        option = socket.SO_RCVTIMEO if call_name in _RECEIVING else socket.SO_SNDTIMEO
        with _borrowed(pid, fd) as copy, socket.socket(fileno=os.dup(copy)) as end:
            return "set" if any(end.getsockopt(socket.SOL_SOCKET, option, _TIMESPEC.size)) else None
    if _TERMINAL.match(target) and call_name in _RECEIVING:
        with _borrowed(pid, fd) as copy:
            *_, local_modes, _, _, characters = termios.tcgetattr(copy)
        return "set" if not local_modes & termios.ICANON and characters[termios.VTIME] else None
    return None


@contextlib.contextmanager
def _borrowed(pid: int, fd: int) -> Iterator[int]:
    """A copy of another process's descriptor. It takes Linux 5.6."""
    syscall = ctypes.CDLL(None).syscall
    with contextlib.ExitStack() as descriptors:

        def opened(*arguments: int) -> int:
            result: int = syscall(*map(ctypes.c_long, arguments))
            if result < 0:
                raise OSError(errno.EPERM, "cannot copy the descriptor")
            descriptors.callback(os.close, result)
            return result

        yield opened(_PIDFD_GETFD, opened(_PIDFD_OPEN, pid, 0), fd, 0)


def may_have_alarm(pid: int) -> bool:
    """Linux shows the handler and the POSIX timers, but not whether any timer is armed."""
    try:
        caught = procfs.read_text(pid, "status").partition("\nSigCgt:")[2].partition("\n")[0]
        if int(caught, 16) >> (signal.SIGALRM - 1) & 1:
            return True
        with contextlib.suppress(FileNotFoundError):
            return bool(procfs.read_text(pid, "timers"))
    except (OSError, ValueError):
        return True
    return False
