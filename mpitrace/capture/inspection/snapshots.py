"""Sums up the stacks of a rank's threads as one thing that the rank is doing."""

import os
import re
from collections.abc import Sequence

from mpitrace.capture.inspection.blocking import awaited_file, system_call_name, thread_state
from mpitrace.capture.inspection.children import awaited_child
from mpitrace.capture.inspection.descriptors import OpenFiles
from mpitrace.capture.inspection.holders import (
    holder_of,
    mutex_owner,
    waits_for_any_process,
    waits_for_mutex,
)
from mpitrace.capture.inspection.mounts import awaited_mount
from mpitrace.capture.inspection.timeouts import may_have_alarm, sleep_seconds, timeout_of
from mpitrace.profile.classes import function_class, listens
from mpitrace.profile.inspection import Snapshot, Timeout, is_gpu_driver
from mpitrace.profile.selection import is_local
from mpitrace.profile.values import Location
from mpitrace.stacks.reader import ThreadStack
from mpitrace.target.image import Image

_COPYING = re.compile(r"_*mem(cpy|move)|process_vm_|ompi_op_|MPIR_(SUM|PROD|MAX|MIN)|yaksuri_")
_C_LIBRARY = re.compile(r"(libc|libpthread|ld)[.-]")
_IDLING = re.compile(r"poll|yield|select|sleep|wait", re.IGNORECASE)


def is_programs_own(thread: ThreadStack) -> bool:
    """As against a thread of the MPI library, or an OpenMP worker with nothing to do."""
    return thread.program_frame is not None and (thread.outside_mpi or thread.call is not None)


def representative_thread(threads: Sequence[ThreadStack]) -> ThreadStack:
    """The thread that stands for the rank. One that works comes before one that waits in MPI."""

    def precedence(thread: ThreadStack) -> float:
        if not (thread is threads[0] or is_programs_own(thread)):
            return 7
        waiting = _waiting_call(thread)
        if waiting and listens(waiting) and thread is not threads[0]:
            # It may have nothing to do, whereas a wait for a mutex is never idle.
            return 3.5
        if waiting or not thread.frames:
            # One that polls is outside MPI now and then, and must stand for the rank throughout.
            return 1 if function_class(waiting or "") == "poll" else 2
        if thread.state == "R":
            return 0
        call = thread.syscall and system_call_name(thread.syscall)
        if call == "futex":
            return 3 if waits_for_mutex(thread) else 6
        # An idle helper thread is common, and says less than a call that waits.
        if thread is threads[0]:
            return 1
        return 5 if call in ("nanosleep", "clock_nanosleep") else 4

    return min(threads, key=precedence)


def snapshot_of(
    image: Image, thread: ThreadStack, threads: Sequence[ThreadStack], files: OpenFiles, at: float
) -> Snapshot:
    """`thread` is the one of `threads` that stands for the rank."""
    pid, call = image.pid, _waiting_call(thread)
    has_alarm = may_have_alarm(pid)
    others = [each for each in threads if each is not thread and _is_active(each, has_alarm)]
    # How the MPI library sleeps inside a call says nothing about when the call ends.
    own_wait = None if call else thread.syscall
    timeout = own_wait and timeout_of(pid, own_wait)
    place = Location() if thread.program_frame is None else thread.frames[thread.program_frame]
    child = own_wait and awaited_child(pid, own_wait)
    # A wait that ends by itself is not worth a search of the node.
    holder = holder_of(pid, thread, threads, files) if own_wait and timeout != "set" else None
    return Snapshot(
        at=at,
        state=thread_state(thread.state),
        function=call,
        outside_mpi=thread.outside_mpi or (thread.call is not None and call is None),
        location=place,
        moving_data=call is not None
        and (_is_in_callback(thread, image) or _is_moving_data(thread)),
        system_call=thread.syscall and system_call_name(thread.syscall),
        file=thread.syscall and awaited_file(pid, thread.tid, thread.syscall),
        sleep_seconds=thread.syscall and sleep_seconds(pid, thread.syscall),
        fingerprint=thread.fingerprint,
        timeout=timeout or _timeout_of_others(pid, thread, others),
        child=child.name if child else None,
        holder=holder or child or None,
        mount=awaited_mount(pid, thread),
        active_threads=len(others),
    )


def _is_active(thread: ThreadStack, has_alarm: bool) -> bool:
    """Whether it may be the program's, and can act without another of its threads acting first."""
    if thread.call or not thread.frames:
        return True
    call = thread.syscall
    if thread.program_frame is None and thread.complete:
        # The C library's thread that runs the callbacks of timers.
        return has_alarm and call is not None and system_call_name(call) == "sigtimedwait"
    is_parked = call is not None and system_call_name(call) == "futex" and not call.arguments[3]
    # A signal's handler can wake it too.
    return not is_parked or has_alarm or waits_for_any_process(thread)


def _timeout_of_others(
    pid: int, thread: ThreadStack, others: Sequence[ThreadStack]
) -> Timeout | None:
    if owner := None if thread.call else mutex_owner(pid, thread):
        others = [each for each in others if each.tid == owner]
    # A GPU driver's own threads wake regularly in any job.
    waits = (
        each.syscall
        for each in others
        if each.syscall and each.outside_mpi and each.program_frame is not None
        if not is_gpu_driver(each.frames[each.program_frame])
    )
    ends = (
        timeout_of(pid, wait) == "set" or (owner and awaited_child(pid, wait)) for wait in waits
    )
    return "thread" if any(ends) else None


def _waiting_call(thread: ThreadStack) -> str | None:
    return None if not thread.call or is_local(thread.call.function) else thread.call.function


def _is_in_callback(thread: ThreadStack, image: Image) -> bool:
    """Whether the library has called back into the program, as for a reduction operator."""
    if not thread.program_frame:
        return False
    inside = [frame.module for frame in thread.frames[: thread.program_frame]]
    # The outermost frames hold the program itself, where a library of its own made the call.
    own = {frame.module for frame in thread.frames[thread.program_frame :]}
    own = {name for name in own if name and not _C_LIBRARY.match(name)}
    own |= _libraries_that_use_mpi(image)
    # An MPI that is linked into the program has no module of its own to tell the two apart.
    return inside[-1] not in own and not own.isdisjoint(inside)


def _libraries_that_use_mpi(image: Image) -> set[str]:
    return {
        os.path.basename(file.mapping.path)
        for file in image.files
        if (imports := file.contents.imports).names and not (file.catalogue or file.is_component)
        if not (imports.is_fortran_binding or imports.is_cxx_binding)
    }


def _is_moving_data(thread: ThreadStack) -> bool:
    if thread.state != "R" or not thread.frames:
        return False
    # Open MPI waits for sockets through libevent, which copies its list of them for each poll.
    if any((frame.module or "").startswith("libevent") for frame in thread.frames[1:2]):
        return False
    innermost = thread.frames[0]
    if innermost.function:
        return _COPYING.match(innermost.function) is not None
    # In a C library without debug information, the copying routines have no names.
    is_idling = any(_IDLING.search(frame.function or "") for frame in thread.frames[:3])
    return (innermost.module or "").startswith("libc.so") and not is_idling
