"""Follows a wait out of MPI, to the process or thread that could end it."""

import contextlib
import os
import re
import struct
from collections.abc import Sequence
from dataclasses import replace

from mpitrace.capture.inspection.blocking import (
    awaited_descriptors,
    awaited_file,
    descriptor_target,
    is_on_fifo,
    read_memory,
    system_call_name,
    thread_state,
)
from mpitrace.capture.inspection.descriptors import Descriptor, OpenFiles
from mpitrace.profile.inspection import Held, Holder
from mpitrace.stacks.reader import Syscall, ThreadStack
from mpitrace.target import procfs

_MUTEX_LOCKING = re.compile(r"mutex_(timed|clock)?lock")
_LOCKING = re.compile(rf"{_MUTEX_LOCKING.pattern}|lock_wait")
_JOINING = re.compile(r"pthread_\w*join")
# The start of glibc's pthread_mutex_t, as far as the owner's thread ID.
_MUTEX_OWNER = struct.Struct("8xi")
_FUTEX_PRIVATE_FLAG = 128


def waits_for_mutex(thread: ThreadStack) -> bool:
    return _is_inside(thread, _LOCKING)


def waits_for_any_process(thread: ThreadStack) -> bool:
    """Whether its futex is of the kind that processes share. A join uses that kind too."""
    is_shared = thread.syscall and not thread.syscall.arguments[1] & _FUTEX_PRIVATE_FLAG
    return bool(is_shared) and not _is_inside(thread, _JOINING)


def mutex_owner(pid: int, thread: ThreadStack) -> int | None:
    """The ID of the thread that holds the mutex for which `thread` waits."""
    call = thread.syscall
    # The C library's inner locks are bare words, with no owner beside them.
    if not (call and system_call_name(call) == "futex" and _is_inside(thread, _MUTEX_LOCKING)):
        return None
    with contextlib.suppress(OSError, OverflowError, struct.error):
        [owner] = _MUTEX_OWNER.unpack(read_memory(pid, call.arguments[0], _MUTEX_OWNER.size))
        return int(owner) if owner > 0 else None
    return None


def holder_of(
    pid: int, thread: ThreadStack, threads: Sequence[ThreadStack], files: OpenFiles
) -> Holder | None:
    """`thread` is one of `threads`, and sleeps outside MPI."""
    if not (call := thread.syscall):
        return None
    with contextlib.suppress(OSError, OverflowError, ValueError, struct.error):
        if system_call_name(call) == "futex":
            return _holding_thread(pid, thread, call, threads)
        if len(awaited := awaited_descriptors(pid, call)) == 1:
            return _holding_process(Descriptor(pid, awaited[0]), thread.tid, call, files)
    return None


def process_holder(what: Held, pid: int) -> Holder:
    stat, call = procfs.read_stat(pid), None
    # Only for a process that we may trace, and only while it sleeps.
    with contextlib.suppress(OSError):
        if (number := procfs.read_text(pid, "syscall").partition(" ")[0]).isdecimal():
            call = system_call_name(Syscall(int(number), ()))
    return Holder(what, pid, stat.name, state=thread_state(stat.state), system_call=call)


def _is_inside(thread: ThreadStack, function: re.Pattern[str]) -> bool:
    return any(function.search(frame.function or "") for frame in thread.frames[:6])


def _holding_thread(
    pid: int, thread: ThreadStack, call: Syscall, threads: Sequence[ThreadStack]
) -> Holder | None:
    # Thread IDs in a container's memory are not those that we see.
    if len(procfs.read_text(pid, "status").partition("NSpid:")[2].split("\n")[0].split()) > 1:
        return None
    what: Held = "thread" if _is_inside(thread, _JOINING) else "mutex"
    # A join waits for the kernel to clear a word that holds the thread's ID.
    tid = call.arguments[2] if what == "thread" else mutex_owner(pid, thread)
    if owner := next((each for each in threads if each.tid == tid), None):
        found = Holder(what, pid, thread=owner.tid, state=thread_state(owner.state))
        if not (wait := owner.syscall):
            return found
        file = awaited_file(pid, owner.tid, wait)
        return replace(found, system_call=system_call_name(wait), file=file)
    if not tid or what == "thread":
        return None
    if call.arguments[1] & _FUTEX_PRIVATE_FLAG or not os.path.exists(f"/proc/{tid}"):
        return Holder(what, thread=tid)
    return process_holder(what, procfs.status_number(tid, "Tgid"))


def _holding_process(
    awaited: Descriptor, tid: int, call: Syscall, files: OpenFiles
) -> Holder | None:
    target = descriptor_target(*awaited)
    what: Held
    if system_call_name(call) in ("flock", "fcntl"):
        what, pids = "file_lock", _lock_holders(awaited, files.of(target))
    elif target.startswith("socket:["):
        what, pids = "socket", {each.pid for each in files.peers_of(awaited, int(target[8:-1]))}
    elif target.startswith("pipe:[") or is_on_fifo(awaited.pid, tid):
        mode = awaited.access_mode
        ends = (each for each in files.of(target) if each != awaited)
        what, pids = "pipe", {e.pid for e in ends if mode == os.O_RDWR or e.access_mode != mode}
        if not pids and files.is_complete:
            return Holder(what)
    else:
        return None
    # The rank's own copy explains the wait only if there is no other. Of a shell and its command,
    # the command says more.
    found = pids - {awaited.pid} or pids
    if not found:
        return None
    return process_holder(what, max(found, key=lambda pid: procfs.read_stat(pid).key[::-1]))


def _lock_holders(awaited: Descriptor, same_file: Sequence[Descriptor]) -> set[int]:
    """/proc/locks lists each waiter, with an arrow, below the lock that blocks it."""
    blocking, held = [], []
    with open("/proc/locks") as locks:
        for _, *fields in map(str.split, locks):
            if fields[0] != "->":
                held = fields
            elif fields[4] in (str(awaited.pid), "-1"):
                blocking.append(held)
    # The PID that took a lock may have ended, and left it to a process that shares the descriptor.
    return {
        each.pid
        for each in same_file
        if any(lock.split()[1:] in blocking for lock in each.info("lock"))
    }
