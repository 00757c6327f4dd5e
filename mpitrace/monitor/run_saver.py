"""Saves what the collector of a `mpitrace run` has: now and then, and at the end."""

import contextlib
import os
import socket
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mpitrace.capture.recorder import shm
from mpitrace.errors import ProfileError
from mpitrace.launch.plan import file_name
from mpitrace.monitor.autosave import Autosaver
from mpitrace.monitor.run_folder import RunFolder
from mpitrace.output.file import DivertedError, save, save_or_divert
from mpitrace.profile.model import Profile, Rank
from mpitrace.profile.notes import Note, has_note


class RunSaver(Autosaver):
    """After a save, `place` says where the profile is, and `failure` why not in the folder."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__(self._write_somewhere)
        self.place: str | None = None
        self.failure: str | None = None
        self.folder = folder
        self._name = f"{file_name(socket.gethostname())}-{folder.run[:8]}-{os.getpid()}.json"

    @property
    def is_shared(self) -> bool:
        """Whether the profile is where the other nodes look, and not in a temporary folder."""
        return self.place in [str(folder) for folder in self.folder.choices]

    def places(self) -> list[str]:
        """Where the run's files are. Some nodes may have found room where others found none."""
        found = [self.place] if self.place else []
        for folder in self.folder.choices:
            with contextlib.suppress(OSError):
                profiles = folder.glob(f"*-{self.folder.run[:8]}-*.json")
                if shm.saved_tables(folder, self.folder.run) or any(profiles):
                    found.append(str(folder))
        return list(dict.fromkeys(found))

    def finish(self, profile: Profile, replaced: Sequence[Path] = ()) -> None:
        """Removes the files that the profile replaces only once it is safe."""
        self.close()
        if not profile.jobs:
            return
        try:
            self._write_somewhere(profile)
        except ProfileError as error:
            self.place, self.failure = None, error.cause
        if self.is_shared:
            for path in replaced:
                shm.remove(path)
            with contextlib.suppress(OSError):
                self.folder.spare.rmdir()

    def _write_somewhere(self, profile: Profile) -> None:
        """In the run's folder, else in the user's own, which other nodes see, else anywhere."""
        profile, self.failure = _marking_running_ranks(profile), None
        for folder in self.folder.choices:
            try:
                with contextlib.suppress(OSError):
                    if not folder.is_dir():
                        self.folder.make(folder)
                save(profile, folder / self._name)
            except ProfileError as error:
                self.failure = self.failure or error.cause
                continue
            self.place = str(folder)
            if folder != self.folder.spare:
                shm.remove(self.folder.spare / self._name)
            return
        try:
            save_or_divert(profile, self.folder.path / self._name)
            self.place = str(self.folder.path)
        except DivertedError as error:
            self.place = f"{error.path} on {socket.gethostname()}"


def _marking_running_ranks(profile: Profile) -> Profile:
    def marked(rank: Rank) -> Rank:
        if rank.state != "running" or has_note(rank.notes, "still_running"):
            return rank
        return replace(rank, notes=(*rank.notes, Note("still_running")))

    jobs = (replace(job, ranks=tuple(map(marked, job.ranks))) for job in profile.jobs)
    return replace(profile, jobs=tuple(jobs))
