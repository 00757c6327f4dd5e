"""How the collectors of a `mpitrace run` save their profiles, and read each other's."""

import contextlib
import os
import socket
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mpitrace.analysis.totals import missing_ranks
from mpitrace.capture.recorder import shm
from mpitrace.capture.recorder.folder import has_profile, load_with_tables
from mpitrace.errors import ProfileError
from mpitrace.launch.plan import file_name
from mpitrace.monitor.autosave import Autosaver
from mpitrace.monitor.run_folder import RunFolder
from mpitrace.output.file import DivertedError, save, save_or_divert
from mpitrace.profile.model import Profile, Rank
from mpitrace.profile.notes import Note, has_note

_POLL_SECONDS = 0.1
# How long other nodes get to save their ranks.
_GRACE_SECONDS = 2.0


class RunSaver(Autosaver):
    """After a save, `place` says where the profile is, and `failure` why not in the folder."""

    def __init__(self, folder: RunFolder) -> None:
        super().__init__(self._write_somewhere)
        self.place: str | None = None
        self.failure: str | None = None
        self._folder = folder
        self._name = f"{file_name(socket.gethostname())}-{folder.run[:8]}-{os.getpid()}.json"

    @property
    def is_shared(self) -> bool:
        """Whether the profile is where the other nodes look, and not in a temporary folder."""
        return self.place in [str(folder) for folder in self._folder.choices]

    def places(self) -> list[str]:
        """Where the run's files are. Some nodes may have found room where others found none."""
        found = [self.place] if self.place else []
        holding = {path.parent for path in (*self._folder.saved_tables(), *self._folder.profiles())}
        found += [str(folder) for folder in self._folder.choices if folder in holding]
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
                self._folder.spare.rmdir()

    def _write_somewhere(self, profile: Profile) -> None:
        """In the run's folder, else in the user's own, which other nodes see, else anywhere."""
        profile, self.failure = _marking_running_ranks(profile), None
        for folder in self._folder.choices:
            try:
                with contextlib.suppress(OSError):
                    if not folder.is_dir():
                        self._folder.make(folder)
                save(profile, folder / self._name)
            except ProfileError as error:
                self.failure = self.failure or error.cause
                continue
            self.place = str(folder)
            if folder != self._folder.spare:
                shm.remove(self._folder.spare / self._name)
            return
        try:
            save_or_divert(profile, self._folder.path / self._name)
            self.place = str(self._folder.path)
        except DivertedError as error:
            self.place = f"{error.path} on {socket.gethostname()}"


def _marking_running_ranks(profile: Profile) -> Profile:
    def marked(rank: Rank) -> Rank:
        if rank.state != "running" or has_note(rank.notes, "still_running"):
            return rank
        return replace(rank, notes=(*rank.notes, Note("still_running")))

    jobs = (replace(job, ranks=tuple(map(marked, job.ranks))) for job in profile.jobs)
    return replace(profile, jobs=tuple(jobs))


def whole_launch(folder: RunFolder, launch: str, local: Profile) -> Profile:
    """Waits for the other nodes' ranks, for as long as more keep coming."""
    # The command may have started launches of its own, as a script in an `srun --pty` shell does.
    launches = {launch, *(job.launch for job in local.jobs)}

    def saved() -> Profile:
        with contextlib.suppress(ProfileError):
            jobs = load_with_tables(each for each in folder.choices if has_profile(each)).jobs
            return replace(local, jobs=tuple(job for job in jobs if job.launch in launches))
        return local

    profile, changed_at = local, time.monotonic()
    files: set[str] = set()
    while not profile.jobs or any(map(missing_ranks, profile.jobs)):
        if time.monotonic() > changed_at + _GRACE_SECONDS:
            return saved()
        time.sleep(_POLL_SECONDS)
        if files != (files := {name for each in folder.choices for name in _names_in(each)}):
            # Tables take long to read, and their own nodes are about to replace them.
            if not folder.saved_tables():
                profile = saved()
            changed_at = time.monotonic()
    return profile


def _names_in(folder: Path) -> list[str]:
    """Without drafts, which come and go for as long as any node runs."""
    with contextlib.suppress(OSError):
        return [name for name in os.listdir(folder) if not name.startswith(".")]
    return []
