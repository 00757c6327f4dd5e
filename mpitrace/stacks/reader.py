"""Snapshots of what every thread of a process is doing."""

import contextlib
import errno
import os
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import chain
from typing import NamedTuple

from mpitrace.errors import TargetError
from mpitrace.profile.classes import function_class
from mpitrace.profile.model import Call
from mpitrace.profile.values import Location
from mpitrace.stacks.call_frames import CallFrames
from mpitrace.stacks.helper import HelperDiedError
from mpitrace.stacks.python import evaluates, is_interpreter, is_interpreters, woven
from mpitrace.stacks.python_spy import PythonReader, PythonStacks
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.stacks.tail_calls import with_tail_calls
from mpitrace.stacks.unwinder import Place, Unwinder, refusal
from mpitrace.target.process import ProcessKey

# As many as fit in one request.
_BATCH = 1024

# The fields of a thread's line, its frames, and the lines of its `CallFrames`.
_ThreadLines = tuple[list[str], list[Place | None], list[str]]
# A thread, the MPI function that it waits in, and the addresses that led there.
_Wait = tuple[int, str, tuple[int | None, ...]]
_Waits = set[_Wait]


class Syscall(NamedTuple):
    number: int
    arguments: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class ThreadStack:
    tid: int
    # As in /proc: R running, S asleep, D in uninterruptible sleep, T stopped, t in a debugger.
    state: str
    # Innermost first; empty if the thread could not be captured.
    frames: tuple[Location, ...]
    # Whether the frames reach the thread's start. They end early at a pending return probe.
    complete: bool
    # The outermost MPI call, trivial ones included, and its site where the frames reach it.
    call: Call | None
    # True only if the frames show that the thread is in no MPI call.
    outside_mpi: bool
    # The index of the call's site or, outside MPI, of the program's own innermost frame.
    program_frame: int | None
    # The system call that the thread sleeps in.
    syscall: Syscall | None
    # An upper bound; 0 if the thread was not stopped.
    paused_seconds: float
    # A hash of the general registers and the innermost kilobyte of the stack, for a thread whose
    # registers were captured. It sees neither vector registers nor the heap.
    fingerprint: int | None = None
    # Inside an MPI call, where its arguments may be found.
    call_frames: CallFrames | None = None


@dataclass(frozen=True, slots=True)
class ProcessStacks:
    """The main thread comes first. `error` says why a stack, or all of them, is missing."""

    threads: tuple[ThreadStack, ...] = ()
    error: TargetError | None = None
    # It runs Python code, whose frames could not be read.
    lacks_python: bool = False


class StackReader:
    """Takes snapshots. For one thread at a time."""

    def __init__(self, symbolizer: Symbolizer) -> None:
        self._symbolizer = symbolizer
        self._unwinder = Unwinder(symbolizer)
        self._python = PythonReader()
        self._waits: dict[ProcessKey, _Waits] = {}

    def read(
        self, keys: Iterable[ProcessKey], timeout: float = 2.0, settle: float = 2.0
    ) -> dict[ProcessKey, ProcessStacks]:
        """Waits up to `timeout` for threads to get a CPU, then up to `settle` for names."""
        wanted = list(dict.fromkeys(keys))
        stacks: dict[ProcessKey, ProcessStacks] = {}
        waits: dict[ProcessKey, _Waits] = {}
        for start in range(0, len(wanted), _BATCH):
            batch = self._read_batch(wanted[start : start + _BATCH], timeout, settle)
            waits |= {key: _waits(process) for key, process in batch.items()}
            stacks |= batch | self._with_python(batch, timeout)
        self._waits = waits
        return stacks

    def close(self) -> None:
        self._unwinder.close()

    def _with_python(
        self, stacks: dict[ProcessKey, ProcessStacks], timeout: float
    ) -> dict[ProcessKey, ProcessStacks]:
        """Python's frames take milliseconds to read, and so fit only a thread that stays put."""
        keys = [
            key
            for key, process in stacks.items()
            if _may_run_python(key.pid, process)
            if key not in self._waits or self._waits[key] == _waits(process)
        ]
        python = self._python.read(keys)
        is_any_waiting = any(_waits(stacks[key]) for key in python)
        later = self._read_batch(list(stacks), timeout, 0) if is_any_waiting else stacks
        result = {}
        for key in keys:
            left = _waits(stacks[key]) - _waits(later[key])
            threads = stacks[key].threads
            result[key] = replace(
                stacks[key],
                threads=tuple(
                    thread if _wait(thread) in left else _woven(thread, python.get(key, {}))
                    for thread in threads
                ),
                lacks_python=self._python.is_unreadable(key)
                and any(evaluates(frame) for thread in threads for frame in thread.frames),
            )
        return result

    def _read_batch(
        self, keys: list[ProcessKey], timeout: float, settle: float
    ) -> dict[ProcessKey, ProcessStacks]:
        errors: dict[int, TargetError] = {}
        lines: dict[int, list[_ThreadLines]] = {key.pid: [] for key in keys}
        for kind, pid, *fields in self._snapshot(keys, timeout, errors):
            if kind == "refused":
                errors[int(pid)] = refusal(int(pid), int(fields[0]))
            elif kind == "thread":
                places = [self._unwinder.place(*frame.split(":")) for frame in fields[-1].split()]
                for place in places:
                    self._unwinder.locate(place)
                lines[int(pid)].append((fields, places, []))
                if int(fields[2]) not in (0, errno.ESRCH, errno.ETIMEDOUT):
                    errors[int(pid)] = refusal(int(pid), int(fields[2]))
            elif kind in ("registers", "stack"):
                lines[int(pid)][-1][2].append(fields[0])
        self._symbolizer.settle(settle)
        return {
            key: ProcessStacks(
                tuple(self._thread(*line) for line in lines[key.pid]),
                errors.get(key.pid, None if lines[key.pid] else refusal(key.pid, errno.ESRCH)),
            )
            for key in keys
        }

    def _snapshot(
        self, keys: list[ProcessKey], timeout: float, errors: dict[int, TargetError]
    ) -> list[list[str]]:
        blameless_deaths = 0
        while blameless_deaths < 2:
            processes = "".join(f" {k.pid} {k.start_ticks}" for k in keys if k.pid not in errors)
            try:
                return self._unwinder.ask(f"snapshot {round(timeout * 1000)}{processes}")
            except HelperDiedError as death:
                if death.culprit is None or death.culprit in errors:
                    blameless_deaths += 1
                else:
                    errors[death.culprit] = refusal(death.culprit, errno.ENOEXEC)
        errors.update({key.pid: refusal(key.pid, errno.EIO) for key in keys})
        return []

    def _thread(
        self, fields: list[str], places: list[Place | None], kept: list[str]
    ) -> ThreadStack:
        tid, state, _, paused, complete, known, call, program = fields[:8]
        fingerprint, number, arguments = fields[8:11]
        named = [self._symbolizer.frames(*place) if place else (Location(),) for place in places]
        parts = list(with_tail_calls(named))
        frames = tuple(chain.from_iterable(parts))
        index = sum(map(len, parts[: int(program)])) if int(program) >= 0 else None
        syscall = Syscall(int(number), tuple(map(int, arguments.split())))
        return ThreadStack(
            tid=int(tid),
            state=state,
            frames=frames,
            complete=complete == "1",
            call=Call(call, Location() if index is None else frames[index]) if call else None,
            outside_mpi=known == "1" and not call,
            program_frame=index,
            syscall=syscall if syscall.number >= 0 else None,
            paused_seconds=int(paused) / 1e9,
            fingerprint=int(fingerprint) or None,
            call_frames=CallFrames.parse(*kept) if kept else None,
        )


def _wait(thread: ThreadStack) -> _Wait | None:
    if not thread.call or function_class(thread.call.function) == "poll":
        return None
    callers = () if thread.program_frame is None else thread.frames[thread.program_frame :]
    offsets = tuple(frame.offset for frame in callers if not frame.inlined)
    return thread.tid, thread.call.function, offsets


def _waits(process: ProcessStacks) -> _Waits:
    return {wait for thread in process.threads if (wait := _wait(thread))}


def _may_run_python(pid: int, process: ProcessStacks) -> bool:
    if any(is_interpreters(frame) for thread in process.threads for frame in thread.frames):
        return True
    # Code that was compiled at run time can hide the frames behind it.
    with contextlib.suppress(OSError):
        if not all(thread.complete for thread in process.threads):
            return is_interpreter(os.path.basename(os.readlink(f"/proc/{pid}/exe")))
    return False


def _woven(thread: ThreadStack, python: PythonStacks) -> ThreadStack:
    if thread.tid not in python or not thread.frames:
        return thread
    parts = woven(thread.frames, python[thread.tid], thread.complete)
    frames = tuple(chain.from_iterable(parts))
    index = thread.program_frame
    if index is not None:
        index = min(sum(map(len, parts[:index])), len(frames) - 1)
    return replace(thread, frames=frames, program_frame=index)
