"""Saves what the collector of a `mpitrace run` has: now and then, and at the end."""

import contextlib
import os
import socket
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from mpitrace.capture.recorder import shm
from mpitrace.capture.recorder.dormant import DormantCollector
from mpitrace.capture.recorder.folder import read_tables
from mpitrace.cli._plan import Plan, file_name
from mpitrace.errors import ProfileError
from mpitrace.monitor.autosave import Autosaver
from mpitrace.output.file import DivertedError, save, save_or_divert
from mpitrace.profile.model import Profile, Rank
from mpitrace.profile.notes import Note, has_note

# For the savers of other nodes to write down that their ranks have ended.
_SAVERS_SECONDS = 1.0


class Saving:
    """After a save, `place` says where the profile is, and `failure` why not in the folder."""

    def __init__(self, plan: Plan, say: Callable[[str], None]) -> None:
        self.place: str | None = None
        self.failure: str | None = None
        self._plan = plan
        self._name = f"{file_name(socket.gethostname())}-{plan.name[:8]}-{os.getpid()}.json"
        self._autosaver = Autosaver(
            self._write, lambda error: say(f"Warning: {getattr(error, 'cause', error)}")
        )

    @property
    def is_shared(self) -> bool:
        """Whether the profile is where the other nodes look, and not in a temporary folder."""
        return self.place in [str(folder) for folder in self._plan.folders]

    def places(self) -> list[str]:
        """Where the run's files are. Some nodes may have found room where others found none."""
        found = [self.place] if self.place else []
        for folder in self._plan.folders:
            with contextlib.suppress(OSError):
                profiles = folder.glob(f"*-{self._plan.name[:8]}-*.json")
                if shm.saved_tables(folder, self._plan.name) or any(profiles):
                    found.append(str(folder))
        return list(dict.fromkeys(found))

    def poll(self, snapshot: Callable[[], Profile]) -> None:
        self._autosaver.poll(snapshot)

    def finish(self, profile: Profile, replaced: list[Path]) -> None:
        """Removes the files that the profile replaces only once it is safe."""
        self._autosaver.close()
        if not profile.jobs:
            return
        try:
            self._write(profile)
        except ProfileError as error:
            self.place, self.failure = None, error.cause
        if self.is_shared:
            for path in replaced:
                shm.remove(path)
            with contextlib.suppress(OSError):
                self._plan.spare_folder.rmdir()

    def _write(self, profile: Profile) -> None:
        """In the run's folder, else in the user's own, which other nodes see, else anywhere."""
        profile, self.failure = _marking_running_ranks(profile), None
        for folder in self._plan.folders:
            try:
                with contextlib.suppress(OSError):
                    if not folder.is_dir():
                        self._plan.make(folder)
                save(profile, folder / self._name)
            except ProfileError as error:
                self.failure = self.failure or error.cause
                continue
            self.place = str(folder)
            if folder != self._plan.spare_folder:
                shm.remove(self._plan.spare_folder / self._name)
            return
        try:
            save_or_divert(profile, self._plan.folder / self._name)
            self.place = str(self._plan.folder)
        except DivertedError as error:
            self.place = f"{error.path} on {socket.gethostname()}"


def take_in_tables(plan: Plan, source: DormantCollector) -> list[Path]:
    """Adds the ranks that are only in the folder. Returns the files that the profile replaces."""
    collector = source.awake()
    collector.poll()
    # Under a launcher, each node collects its own.
    if plan.rank:
        return collector.add_saved(list(filter(collector.has_seen, plan.saved_tables())))
    deadline = time.monotonic() + _SAVERS_SECONDS
    while True:
        replaced = collector.add_saved(plan.saved_tables())
        if not collector.has_running_copies or time.monotonic() > deadline:
            return replaced
        time.sleep(_SAVERS_SECONDS / 10)


def saved_by_ranks(plan: Plan) -> Profile:
    """Needs nothing of the collector, and so serves if that has failed."""
    return read_tables([*plan.saved_tables(), *shm.tables_of(plan.name)])


def _marking_running_ranks(profile: Profile) -> Profile:
    def marked(rank: Rank) -> Rank:
        if rank.state != "running" or has_note(rank.notes, "still_running"):
            return rank
        return replace(rank, notes=(*rank.notes, Note("still_running")))

    jobs = (replace(job, ranks=tuple(map(marked, job.ranks))) for job in profile.jobs)
    return replace(profile, jobs=tuple(jobs))
