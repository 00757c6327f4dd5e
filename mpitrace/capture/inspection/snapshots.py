"""Sums up the stacks of a rank's threads as one thing that the rank is doing."""

import re
from collections.abc import Sequence

from mpitrace.capture.inspection.blocking import awaited_file, sleep_seconds, system_call_name
from mpitrace.capture.sample.stacks import ThreadStack
from mpitrace.profile.inspection import Snapshot, ThreadState
from mpitrace.profile.values import Location
from mpitrace.target.names import is_local

_STATES: dict[str, ThreadState] = {
    "R": "running",
    "D": "uninterruptible",
    "T": "stopped",
    "t": "debugged",
}
_COPYING = re.compile(r"_*mem(cpy|move)|process_vm_|ompi_op_|MPIR_(SUM|PROD|MAX|MIN)|yaksuri_")
_LOCKING = re.compile(r"mutex_lock|lock_wait")
_IDLING = re.compile(r"poll|yield|select|sleep|wait", re.IGNORECASE)


def is_programs_own(thread: ThreadStack) -> bool:
    """As against a thread of the MPI library, or an OpenMP worker with nothing to do."""
    return thread.program_frame is not None and (thread.outside_mpi or thread.call is not None)


def telling_thread(threads: Sequence[ThreadStack]) -> ThreadStack:
    """A rank is not stuck while any thread works, even if another waits in MPI all the time."""

    def precedence(thread: ThreadStack) -> int:
        if not (thread is threads[0] or is_programs_own(thread)):
            return 7
        if _waiting_call(thread) or not thread.frames:
            return 2
        if thread.state == "R":
            return 0
        call = thread.syscall and system_call_name(thread.syscall)
        if call == "futex":
            return 4 if _waits_for_mutex(thread) else 6
        # An idle helper thread is common, and says less than a call that waits.
        if thread is threads[0]:
            return 1
        return 5 if call in ("nanosleep", "clock_nanosleep") else 3

    return min(threads, key=precedence)


def snapshot_of(pid: int, thread: ThreadStack, at: float) -> Snapshot:
    call = _waiting_call(thread)
    place = Location() if thread.program_frame is None else thread.frames[thread.program_frame]
    return Snapshot(
        at=at,
        state=_STATES.get(thread.state, "sleeping"),
        function=call,
        outside_mpi=thread.outside_mpi or (thread.call is not None and call is None),
        location=place,
        moving_data=call is not None and _is_moving_data(thread),
        system_call=thread.syscall and system_call_name(thread.syscall),
        file=thread.syscall and awaited_file(pid, thread.tid, thread.syscall),
        sleep_seconds=thread.syscall and sleep_seconds(pid, thread.syscall),
        fingerprint=thread.fingerprint,
    )


def _waits_for_mutex(thread: ThreadStack) -> bool:
    return any(_LOCKING.search(frame.function or "") for frame in thread.frames[:4])


def _waiting_call(thread: ThreadStack) -> str | None:
    return None if not thread.call or is_local(thread.call.function) else thread.call.function


def _is_moving_data(thread: ThreadStack) -> bool:
    if thread.state != "R" or not thread.frames:
        return False
    innermost, site = thread.frames[0], thread.program_frame
    if site and innermost.module == thread.frames[site].module:
        # The program's own reduction operator, unless MPI is linked into the program.
        return any(frame.module != innermost.module for frame in thread.frames[:site])
    if innermost.function:
        return _COPYING.match(innermost.function) is not None
    # In a C library without debug information, the copying routines have no names.
    is_idling = any(_IDLING.search(frame.function or "") for frame in thread.frames[:3])
    return (innermost.module or "").startswith("libc.so") and not is_idling
