"""The tracer's side of the watchdog, which holds its links: see watchdog_process.py."""

import contextlib
import errno
import itertools
import os
import resource
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from mpitrace.capture.bpf import links, wire
from mpitrace.capture.bpf.watchdog_process import LIFTED, Budget

_HEARTBEAT_SECONDS = 0.25
_START = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from mpitrace.capture.bpf.watchdog_process import main; main()"
)


class WatchdogDiedError(OSError):
    def __init__(self) -> None:
        super().__init__(errno.EPIPE, "the process that held them was killed")


class Link(NamedTuple):
    # May block, and is called from any thread.
    close: Callable[[], None]


class Watchdog:
    """Any thread may call it."""

    def __init__(self) -> None:
        self._line, theirs = socket.socketpair()
        self._notices, notices = os.pipe()
        os.set_blocking(self._notices, False)
        with theirs, open(notices, "wb") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-ISBc", _START, Path(__file__).parents[3]],
                stdin=theirs.fileno(),
                stdout=output,
                cwd="/",
                # Ctrl-Z, and a stop of the tracer's whole group, must miss it.
                start_new_session=True,
            )
        self.pid = self._process.pid
        _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.prlimit(self.pid, resource.RLIMIT_NOFILE, (most_files, most_files))
        self._lock = threading.Lock()
        self._numbers = itertools.count()
        self._spoke_at = 0.0

    def enforce(self, totals_map: int, budget: Budget) -> None:
        with self._lock:
            self._send([totals_map], "set_budget", budget)

    def open_link(
        self, slot: int, call: Callable[..., int], fds: Sequence[int], *arguments: object
    ) -> Link:
        """Has `call(*fds, *arguments)`, a function of links.py, made there. Raises OSError."""
        with self._lock:
            number = next(self._numbers)
            self._send(fds, "open_link", number, slot, call.__name__, *arguments)
            try:
                failure, _ = wire.receive(self._line)
            except (EOFError, OSError):
                raise WatchdogDiedError from None
        if failure:
            raise links.error_of(failure)
        return Link(lambda: self._close_link(number))

    def _close_link(self, number: int) -> None:
        """Returns once its probes have gone."""
        closed, closing = os.pipe()
        with open(closed, "rb") as pipe:
            with open(closing, "wb"), self._lock, contextlib.suppress(WatchdogDiedError):
                self._send([closing], "close_link", number)
            pipe.read()

    def heartbeat(self) -> dict[int, int]:
        """The slots that have lost their links since last time, and when. Raises OSError."""
        if time.monotonic() - self._spoke_at > _HEARTBEAT_SECONDS:
            with self._lock:
                self._send([], "heartbeat")
        try:
            notices = os.read(self._notices, LIFTED.size << 12)
        except BlockingIOError:
            return {}
        if not notices:
            raise WatchdogDiedError
        return dict(LIFTED.iter_unpack(notices))

    def close(self) -> None:
        self._line.shutdown(socket.SHUT_RDWR)
        self._process.wait()
        self._line.close()
        os.close(self._notices)

    def _send(self, fds: Sequence[int], *request: object) -> None:
        try:
            wire.send(self._line, request, fds)
        except ConnectionError:
            raise WatchdogDiedError from None
        self._spoke_at = time.monotonic()
