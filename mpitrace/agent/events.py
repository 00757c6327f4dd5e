"""The kernel's word that a process has called exec, which lets an idle agent sleep."""

import contextlib
import os
import select
import socket
import time
from pathlib import Path

from pyroute2.netlink.connector.cn_proc import PROC_EVENT_EXEC, ProcEventMarshal, ProcEventSocket
from pyroute2.netlink.exceptions import NetlinkError

# The kernel serves only its initial namespaces, which have fixed numbers, and ignores the others.
_INITIAL_NAMESPACES = {"pid": 0xEFFFFFFC, "user": 0xEFFFFFFD}
# A storm of processes must not cost more than this. The periodic scan makes up for what is lost.
_MAX_EVENTS_A_READ = 512
_MAX_EXECS_A_READ = 32
_GATHER_SECONDS = 0.02


class ProcessEvents:
    """Where the kernel sends none, as in a container, `are_available` is false."""

    def __init__(self) -> None:
        self._marshal = ProcEventMarshal()
        self._socket = _subscribe()

    @property
    def are_available(self) -> bool:
        return self._socket is not None

    def wait(self, seconds: float) -> list[int]:
        """The processes that have called exec, as soon as there is one or the time is up."""
        if self._socket is None:
            time.sleep(seconds)
            return []
        deadline = time.monotonic() + seconds
        poller = select.poll()
        poller.register(self._socket, select.POLLIN)
        while not (pids := self._read(self._socket)) and (left := deadline - time.monotonic()) > 0:
            if poller.poll(left * 1000):
                time.sleep(min(_GATHER_SECONDS, left))
        return pids

    def close(self) -> None:
        if self._socket:
            self._socket.close()

    def _read(self, source: socket.socket) -> list[int]:
        pids: list[int] = []
        for _ in range(_MAX_EVENTS_A_READ):
            try:
                data = source.recv(256, socket.MSG_DONTWAIT)
            except BlockingIOError:
                break
            except OSError:
                continue  # The queue has overflowed.
            # Most events are forks and exits, and decoding one is what costs.
            [kind] = memoryview(data)[self._marshal.key_offset :][:4].cast("I")
            if kind == PROC_EVENT_EXEC and len(pids) < _MAX_EXECS_A_READ:
                pids += [event["process_tgid"] for event in self._marshal.parse(data)]
        return pids


def _subscribe() -> socket.socket | None:
    with contextlib.suppress(OSError, NetlinkError):
        # Only the initial network namespace has this file.
        has_connector = "cn_proc" in Path("/proc/net/connector").read_text()
        is_initial = all(
            os.stat(f"/proc/self/ns/{n}").st_ino == i for n, i in _INITIAL_NAMESPACES.items()
        )
        if has_connector and is_initial:
            with ProcEventSocket() as events:
                events.bind()
                events.control(listen=True)
                return socket.socket(fileno=os.dup(events.fileno()))
    return None
