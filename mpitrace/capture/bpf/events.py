"""The life of the tracefs events that probes belong to.

Taking an event down waits for the kernel, up to 0.1 s, under a lock that every other event needs.
Adding a process to a live event, or taking one out, does not. So ranks share events, and an event
is kept alive by a descriptor of its own, which also carries its BPF program.
"""

import os
import subprocess
import sys
import time
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mpitrace.capture.bpf import syscall
from mpitrace.capture.bpf.attacher import Kind
from mpitrace.capture.bpf.tracefs import Tracefs, deletion
from mpitrace.target.image import FileKey

_MOST_TO_WAIT_FOR = 6


class Scope(NamedTuple):
    """Who may share events: the users of one file, or only one process if `pid` is not 0."""

    file: FileKey
    pid: int


class Shape(NamedTuple):
    scope: Scope
    offsets: tuple[int, ...]
    kind: Kind
    # Whether it holds a whole link, and so overlaps with the links before and after.
    is_appended: bool

    @property
    def has_own_tag(self) -> bool:
        return self.is_appended and self.kind == "entry"


@dataclass(slots=True, eq=False)
class Event:
    shape: Shape
    # Rises with each event. Of several at one address, the kernel runs the highest first.
    serial: int
    name: str
    id: int
    keeper: int
    tag: int
    tag_holder: Hashable
    users: int = 0
    idle_since: float = field(default_factory=time.monotonic)


def start_event(tracefs: Tracefs, file_fd: int, shape: Shape, program: int) -> tuple[str, int, int]:
    """The name, id and keeper of an event that probes no rank yet. Raises OSError."""
    name = tracefs.define(file_fd, shape.offsets, shape.kind == "return")
    try:
        event_id = tracefs.event_id(name)
        return name, event_id, syscall.give_program_to_event(event_id, program)
    except OSError:
        tracefs.delete([name])
        raise


class Demolition:
    """Takes down events that have no users."""

    def __init__(self, tracefs: Tracefs) -> None:
        self._tracefs = tracefs
        self._janitors: list[subprocess.Popen[bytes]] = []

    def take_down(self, events: Sequence[Event]) -> None:
        self._janitors = [janitor for janitor in self._janitors if janitor.poll() is None]
        # Only one-probe events are safe from the sweep of a later tracer while they are in use.
        singles = [event for event in events if len(event.shape.offsets) == 1]
        if len(singles) > _MOST_TO_WAIT_FOR and self._hand_over(singles):
            events = [event for event in events if len(event.shape.offsets) > 1]
        if events:
            with ThreadPoolExecutor(8, "detach") as pool:
                pool.map(os.close, [event.keeper for event in events])
            self._tracefs.delete(event.name for event in events)

    def _hand_over(self, events: Sequence[Event]) -> bool:
        script, commands = Path(__file__).with_name("janitor.py"), self._tracefs.commands
        work = [word for event in events for word in (str(event.keeper), deletion(event.name))]
        try:
            janitor = subprocess.Popen(
                [sys.executable, "-IS", script, str(commands), *work],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[commands, *(event.keeper for event in events)],
                cwd="/",
                start_new_session=True,
            )
        except OSError:
            return False
        for event in events:
            os.close(event.keeper)
        if janitor.stdin:
            janitor.stdin.close()
        self._janitors.append(janitor)
        return True
