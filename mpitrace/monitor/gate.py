"""Traces a job with BPF from its first call. Each rank waits at a socket until it is probed."""

import contextlib
import ctypes
import os
import socket
import struct
from dataclasses import dataclass

from mpitrace.bundle import GATE_VARIABLE
from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.processes import Processes
from mpitrace.capture.session import Session
from mpitrace.output.streams import tell
from mpitrace.target import procfs
from mpitrace.target.finder import Finder, Target

_ABOUT_TO_EXEC = b"X"
_PTRACE_CONT, _PTRACE_DETACH, _PTRACE_SEIZE = 7, 17, 0x4206
_PTRACE_O_TRACEEXEC, _PTRACE_EVENT_EXEC = 0x10, 4
# A rank that has been looked at this often, and is still not traced, will not be.
_MOST_POLLS = 20


@dataclass(slots=True)
class _Waiting:
    # None for a static program, which ptrace holds instead, once it has been loaded.
    connection: socket.socket | None
    is_ready: bool
    polls: int = 0


class Gate:
    """An observer of `session`. It must stay on one thread, as ptrace demands."""

    def __init__(self, listener: socket.socket, root: int, options: CaptureOptions) -> None:
        name = listener.getsockname()[1:].decode()
        self._finder = Finder(Target((root,)), lambda _, env: env.get(GATE_VARIABLE) == name)
        self.session = Session(Processes(self._finder, options, ["bpf"], tell))
        self.session.source.prepare()
        self._listener = listener
        self._listener.setblocking(False)
        self._waiting: dict[int, _Waiting] = {}

    def observe(self) -> None:
        """A rank is let go only after a poll that found it waiting, even one that failed."""
        self._release_due()
        with contextlib.suppress(BlockingIOError):
            while True:
                self._admit(self._listener.accept()[0])
        for pid, waiting in list(self._waiting.items()):
            if not waiting.is_ready:
                self._follow_to_exec(pid, waiting)
            self._finder.notice(pid)

    def open(self) -> None:
        """Lets every rank through from now on, probed or not."""
        for pid in list(self._waiting):
            self._release(pid)
        self._listener.close()

    def close(self) -> None:
        self.open()
        self.session.close()

    def _admit(self, connection: socket.socket) -> None:
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12)
        pid, _, _ = struct.unpack("3i", credentials)
        roots = self._finder.target.pids
        # Anyone can connect to the socket, but only the job's processes are waited for.
        if not any(ancestor.key.pid in roots for ancestor in procfs.ancestors(pid)):
            connection.close()
            return
        connection.settimeout(5)
        try:
            request = connection.recv(1)
        except OSError:
            request = b""
        if request != _ABOUT_TO_EXEC:
            self._waiting[pid] = _Waiting(connection, is_ready=True)
            return
        with connection:
            if _ptrace(_PTRACE_SEIZE, pid, _PTRACE_O_TRACEEXEC):
                self._waiting[pid] = _Waiting(None, is_ready=False)
            else:
                tell(f"Warning: process {pid} cannot be held, so its first calls are lost.")

    def _follow_to_exec(self, pid: int, waiting: _Waiting) -> None:
        try:
            found, status = os.waitpid(pid, os.WNOHANG)
        except ChildProcessError:
            found, status = pid, 0
        if not found:
            return
        if not os.WIFSTOPPED(status):
            del self._waiting[pid]
        elif status >> 16 == _PTRACE_EVENT_EXEC:
            waiting.is_ready = True
        else:
            _ptrace(_PTRACE_CONT, pid, 0 if status >> 16 else os.WSTOPSIG(status))

    def _release_due(self) -> None:
        traced = {rank.pid for rank in self.session.live_ranks}
        for pid, waiting in list(self._waiting.items()):
            waiting.polls += waiting.is_ready
            if waiting.is_ready and (pid in traced or waiting.polls > _MOST_POLLS):
                self._release(pid)

    def _release(self, pid: int) -> None:
        if connection := self._waiting.pop(pid).connection:
            connection.close()
        else:
            _ptrace(_PTRACE_DETACH, pid, 0)


def _ptrace(request: int, pid: int, data: int) -> bool:
    return bool(ctypes.CDLL(None).ptrace(request, pid, None, ctypes.c_void_p(data)) == 0)
