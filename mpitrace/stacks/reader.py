"""Snapshots of what every thread of a process is doing."""

import errno
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from mpitrace.errors import TargetError
from mpitrace.profile.model import Call
from mpitrace.profile.values import Location
from mpitrace.stacks.call_frames import CallFrames
from mpitrace.stacks.helper import HelperDiedError
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.stacks.unwinder import Place, Unwinder, refusal
from mpitrace.target.process import ProcessKey

# As many as fit in one request.
_BATCH = 1024

# The fields of a thread's line, its frames, and the lines of its `CallFrames`.
_ThreadLines = tuple[list[str], list[Place | None], list[str]]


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


class StackReader:
    """Takes snapshots. For one thread at a time."""

    def __init__(self, symbolizer: Symbolizer) -> None:
        self._symbolizer = symbolizer
        self._unwinder = Unwinder(symbolizer)

    def read(
        self, keys: Iterable[ProcessKey], timeout: float = 2.0, settle: float = 2.0
    ) -> dict[ProcessKey, ProcessStacks]:
        """Waits up to `timeout` for threads to get a CPU, then up to `settle` for names."""
        wanted = list(dict.fromkeys(keys))
        stacks: dict[ProcessKey, ProcessStacks] = {}
        for start in range(0, len(wanted), _BATCH):
            stacks |= self._read_batch(wanted[start : start + _BATCH], timeout, settle)
        return stacks

    def close(self) -> None:
        self._unwinder.close()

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

    def _thread(self, fields: list[str], places: list[Place | None], kept: list[str]) -> ThreadStack:
        tid, state, _, paused, complete, known, call, program = fields[:8]
        fingerprint, number, arguments = fields[8:11]
        frames = tuple(map(self._unwinder.locate, places))
        index = int(program) if int(program) >= 0 else None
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
