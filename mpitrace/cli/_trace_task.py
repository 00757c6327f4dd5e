"""What the collector of `mpitrace trace -- COMMAND` is to do, and what it knows of the job."""

import contextlib
import select
import socket
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from mpitrace.capture.backend import CaptureOptions
from mpitrace.cli._plan import Plan

_START_POLL_SECONDS = 0.1


@dataclass(slots=True)
class Task:
    plan: Plan
    options: CaptureOptions
    duration: float | None
    format: str
    destination: Path | int
    # To the process that supervises the command, which exits once this closes.
    line: socket.socket
    # How the command ended. Empty if its supervisor was killed.
    word: bytes | None = None
    ended_at: float = float("inf")
    is_stopped: bool = False

    @property
    def job_is_over(self) -> bool:
        return self.word is not None

    def pause(self, seconds: float | None) -> None:
        """Is cut short by the end of the command."""
        if select.select([] if self.job_is_over else [self.line], [], [], seconds)[0]:
            self.word, self.ended_at = b"", time.monotonic()
            with contextlib.suppress(OSError):
                self.word = self.line.recv(1)

    def wait_for_job(self) -> None:
        while not self.job_is_over:
            self.pause(None)

    def limit_duration(self, has_begun: Callable[[], bool], stop: Callable[[], None]) -> None:
        """On a thread, so that the trace ends in time even if its reader is stuck."""

        def limit(seconds: float) -> None:
            while not has_begun():
                time.sleep(_START_POLL_SECONDS)
            time.sleep(seconds)
            stop()
            self.is_stopped = True

        if self.duration:
            threading.Thread(target=limit, args=[self.duration], daemon=True).start()
