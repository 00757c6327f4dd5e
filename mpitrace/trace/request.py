"""What the collector of `mpitrace trace -- COMMAND` is to do."""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from mpitrace.capture.backend import CaptureOptions
from mpitrace.launch.channel import Command
from mpitrace.launch.plan import Plan

_START_POLL_SECONDS = 0.1


@dataclass(frozen=True, slots=True)
class TraceRequest:
    plan: Plan
    options: CaptureOptions
    duration: float | None
    format: str
    destination: Path | int
    command: Command
    # Set once the trace has been stopped. The job runs on.
    stopped: threading.Event = field(default_factory=threading.Event)

    def may_end(self) -> bool:
        return self.command.is_over() or self.stopped.is_set()

    def limit_duration(self, has_begun: Callable[[], bool], stop: Callable[[], None]) -> None:
        """On a thread, so that the trace ends in time even if its reader is stuck."""

        def limit(seconds: float) -> None:
            while not has_begun():
                time.sleep(_START_POLL_SECONDS)
            time.sleep(seconds)
            stop()
            self.stopped.set()

        if self.duration:
            threading.Thread(target=limit, args=[self.duration], daemon=True).start()
