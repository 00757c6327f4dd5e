"""The process that holds every link, and closes the dear ones if the tracer falls silent.

A probe lasts as long as its descriptor, and a tracer that is stopped cannot close one. So the
tracer never has them. This module runs with the standard library alone.
"""

import contextlib
import ctypes
import os
import signal
import socket
import struct
import threading
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

from mpitrace.capture.bpf import links, wire

# A slot, and the monotonic time in nanoseconds at which its links were closed.
LIFTED = struct.Struct("qq")
_SILENCE_SECONDS = 1.0
_CHECK_SECONDS = 0.2
# Closing a link removes its probes at once, and then waits 0.1 s for the kernel.
MAX_CLOSING_THREADS = 128


class Budget(NamedTuple):
    # Of each rank's time.
    share: float
    burst_seconds: float
    # The seconds that one unit of each field of `mpitrace_rank_totals` stands for.
    weights: Sequence[float]


class _Account(NamedTuple):
    at: float
    spent: float
    credit: float


class _Watchdog:
    """Each public method answers a request of the same name, whose descriptors come first."""

    def __init__(self, line: socket.socket, notices: int) -> None:
        self._line = line
        self._notices = notices
        self._links: dict[int, tuple[int, int]] = {}
        self._budget: tuple[int, Budget] | None = None
        self._accounts: dict[int, _Account] = {}
        self._closing = ThreadPoolExecutor(MAX_CLOSING_THREADS)
        self._lock = threading.Lock()
        self._heard_at = time.monotonic()

    def serve(self) -> None:
        """Until the tracer has gone."""
        # On a thread, since the tracer may be stopped halfway through a request.
        threading.Thread(target=self._keep_watch, daemon=True).start()
        with contextlib.suppress(EOFError, OSError):
            while True:
                (request, *arguments), fds = wire.receive(self._line)
                with self._lock:
                    getattr(self, request)(fds, *arguments)
                    self._heard_at = time.monotonic()
                    self._accounts.clear()
        with self._lock:
            self._closing.map(os.close, [fd for _, fd in self._links.values()])
            self._links.clear()
        self._closing.shutdown()

    def heartbeat(self, fds: list[int]) -> None:
        pass

    def set_budget(self, fds: list[int], budget: Budget) -> None:
        self._budget = fds[0], budget

    def open_link(self, fds: list[int], number: int, slot: int, call: str, *arguments: Any) -> None:
        try:
            self._links[number] = slot, getattr(links, call)(*fds, *arguments)
        except OSError as error:
            wire.send(self._line, error.errno)
        else:
            wire.send(self._line, 0)
        for fd in fds:
            os.close(fd)

    def close_link(self, fds: list[int], number: int) -> None:
        """The tracer waits for the end of the pipe in `fds`."""
        link = [self._links.pop(number)[1]] if number in self._links else []
        self._closing.submit(_close_in_turn, [*link, *fds])

    def _keep_watch(self) -> None:
        while True:
            time.sleep(max(self._heard_at + _SILENCE_SECONDS - time.monotonic(), _CHECK_SECONDS))
            with self._lock:
                if self._budget and time.monotonic() - self._heard_at > _SILENCE_SECONDS:
                    self._enforce(*self._budget)

    def _enforce(self, totals_map: int, budget: Budget) -> None:
        for slot in {slot for slot, _ in self._links.values()}:
            if self._is_overdrawn(slot, totals_map, budget):
                with contextlib.suppress(BrokenPipeError):
                    os.write(self._notices, LIFTED.pack(slot, time.monotonic_ns()))
                numbers = [number for number, link in self._links.items() if link[0] == slot]
                self._closing.map(os.close, [self._links.pop(number)[1] for number in numbers])

    def _is_overdrawn(self, slot: int, totals_map: int, budget: Budget) -> bool:
        key, totals = ctypes.c_uint32(slot), (ctypes.c_uint64 * len(budget.weights))()
        with contextlib.suppress(FileNotFoundError):
            places = ctypes.addressof(key), ctypes.addressof(totals)
            links.bpf(links.LOOKUP, struct.pack("I4xQQQ", totals_map, *places, 0))
        now, spent = time.monotonic(), sum(map(float.__mul__, budget.weights, totals))
        before = self._accounts.get(slot, _Account(now, spent, budget.burst_seconds))
        credit = before.credit + budget.share * (now - before.at) - (spent - before.spent)
        self._accounts[slot] = _Account(now, spent, min(credit, budget.burst_seconds))
        return credit < 0


def _close_in_turn(fds: list[int]) -> None:
    for fd in fds:
        os.close(fd)


def main() -> None:
    """Requests come on standard input, a socket. Notices go to standard output."""
    # A service manager signals every process, and the tracer must be left to end in order.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    _Watchdog(socket.socket(fileno=0), notices=1).serve()
