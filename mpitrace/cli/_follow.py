"""The loop in which the collector of a `mpitrace run` polls its ranks."""

import contextlib
import select
import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from mpitrace.capture.recorder.dormant import DormantCollector
from mpitrace.cli._plan import Plan
from mpitrace.cli._save import Saving, saved_by_ranks, take_in_tables
from mpitrace.output.notes import sentence
from mpitrace.profile.model import Profile
from mpitrace.profile.notes import Note
from mpitrace.text import printable

_POLL_SECONDS = 0.1
_HISTORY_SECONDS = 1.0


class Source(Protocol):
    @property
    def is_awake(self) -> bool: ...

    @property
    def has_live_ranks(self) -> bool: ...

    def poll(self) -> None: ...

    def snapshot(self, max_age: float = 0.0) -> Profile: ...

    def final_snapshot(self) -> Profile: ...

    def close(self) -> None: ...


class Follower:
    """Follows a source and saves its profile. A fault in the source costs neither."""

    def __init__(self, plan: Plan, source: Source, say: Callable[[str], None]) -> None:
        self.saving = Saving(plan, say)
        self.has_failed = False
        self._say = say
        self._plan = plan
        self._source = source
        self._latest = Profile(())
        self._fault: Note | None = None

    def follow(self, until: socket.socket | None = None, seconds: float = 1e18) -> None:
        """Polls until there is word on the line or, without one, until no rank is left."""
        source, deadline = self._source, time.monotonic() + seconds
        while True:
            with self._surviving_faults():
                source.poll()
            if time.monotonic() > deadline or not (until or source.has_live_ranks):
                return
            with self._surviving_faults():
                if source.is_awake:
                    self._latest = source.snapshot(max_age=_HISTORY_SECONDS)
                # The recorder's ranks have a saver, which is far cheaper than waking the collector.
                if not isinstance(source, DormantCollector):
                    self.saving.poll(source.snapshot)
            if select.select([until] if until else [], [], [], _POLL_SECONDS)[0]:
                return

    def save(self) -> Profile:
        """Replaces the tables that this process has read by one profile in the folder."""
        profile: Profile | None = None
        replaced: list[Path] = []
        with self._surviving_faults():
            if isinstance(self._source, DormantCollector):
                replaced = take_in_tables(self._plan, self._source)
            profile = self._source.final_snapshot()
        if profile is None:
            profile, replaced = self._latest, []
            with self._surviving_faults():
                saved = saved_by_ranks(self._plan)
                profile = saved if saved.jobs else profile
        if self._fault:
            profile = replace(profile, warnings=(*profile.warnings, self._fault))
        self.saving.finish(profile, replaced)
        self.has_failed |= bool(profile.jobs) and not self.saving.place
        return profile

    @contextlib.contextmanager
    def _surviving_faults(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001
            if not self._fault:
                self.has_failed = True
                self._fault = Note("collector_fault", cause=repr(error))
                self._say(f"Warning: {printable(sentence(self._fault))}")
