"""A rank's child processes, and which of them a sleeping thread waits for."""

import contextlib
import ctypes
import os
import struct

from mpitrace.capture.inspection.blocking import (
    awaited_descriptors,
    descriptor_target,
    system_call_name,
)
from mpitrace.capture.inspection.holders import process_holder
from mpitrace.profile.inspection import Holder
from mpitrace.stacks.reader import Syscall
from mpitrace.target import procfs

_MAX_PROCESSES = 1024
_MAX_DESCRIPTORS = 256
# In these, any child may be the one: it ends, signals, or opens the FIFO's other end.
_ON_ANY_CHILD = ("wait4", "waitid", "pause", "sigsuspend", "sigtimedwait", "open", "openat")


def descendants(pid: int) -> list[int]:
    """Parents come before their children."""
    found = [pid]
    for parent in found:
        with contextlib.suppress(OSError):
            for tid in os.listdir(f"/proc/{parent}/task") if len(found) < _MAX_PROCESSES else ():
                found += map(int, procfs.read_text(parent, f"task/{tid}/children").split())
    return found[1:_MAX_PROCESSES]


def awaited_child(pid: int, call: Syscall) -> Holder | None:
    """A living descendant. Of a shell and its command, the command says more."""
    name, candidates = system_call_name(call), descendants(pid)
    if name == "wait4" and (child := ctypes.c_int(call.arguments[0]).value) in candidates:
        candidates = [child, *descendants(child)]
    elif candidates and name not in _ON_ANY_CHILD:
        try:
            targets = {descriptor_target(pid, fd) for fd in awaited_descriptors(pid, call)}
        except (OSError, OverflowError, struct.error):
            return None
        # Every child inherits the standard streams, and is not their other end.
        targets -= _open_files(pid, 3)
        holders = [each for each in candidates if targets & _open_files(each, _MAX_DESCRIPTORS)]
        candidates = holders or (candidates if "anon_inode:[pidfd]" in targets else [])
    for candidate in reversed(candidates):
        with contextlib.suppress(OSError):
            if not procfs.read_stat(candidate).has_exited:
                return process_holder("child", candidate)
    return None


def _open_files(pid: int, count: int) -> set[str]:
    """What its lowest `count` descriptors refer to."""
    targets = set()
    with contextlib.suppress(OSError):
        for fd in os.listdir(f"/proc/{pid}/fd")[:count]:
            with contextlib.suppress(OSError):
                targets.add(descriptor_target(pid, int(fd)))
    return targets
