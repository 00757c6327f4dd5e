"""Saves a running job's profile now and then, since SIGKILL leaves no time to do it at the end.

At most the last 5 s are lost, or a tenth of the run if that is more.
"""

import random
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from mpitrace.errors import MpitraceError, ProfileError
from mpitrace.output.streams import tell
from mpitrace.profile.model import Profile
from mpitrace.profile.notes import Note


class Schedule:
    """When the next save is due. Times are those of `time.monotonic`."""

    # The rest of the 5 s and of the tenth is for a late poll, the figures' age and the write.
    _SHORTEST_INTERVAL_SECONDS = 3.0
    _SHARE_OF_RUN = 0.06
    # Each interval is shortened by up to this share, so that nodes that start together drift apart.
    _STAGGER = 0.25

    def __init__(self, started_at: float) -> None:
        self._started_at = started_at
        first = Schedule._SHORTEST_INTERVAL_SECONDS * random.uniform(1 - 3 * self._STAGGER, 1)
        self.due_at = started_at + first

    def advance(self, saved_at: float) -> None:
        age = saved_at - self._started_at
        interval = max(self._SHORTEST_INTERVAL_SECONDS, self._SHARE_OF_RUN * age)
        self.due_at = saved_at + interval * random.uniform(1 - self._STAGGER, 1)


class LocalSchedule(Schedule):
    """For a node's own disk, which is quick and has no other node to take turns with."""

    _SHORTEST_INTERVAL_SECONDS = 4.0
    _SHARE_OF_RUN = 0.085
    _STAGGER = 0.0


def _warn(error: Exception) -> None:
    tell(f"Warning: {error.cause if isinstance(error, MpitraceError) else repr(error)}")


class Autosaver:
    """Calls `write` on a thread, so that a slow disk never holds up the loop that polls.

    `write` must be atomic, as those of `output.file` are. `complain` is called on that thread,
    with the first of each series of failures.
    """

    def __init__(
        self, write: Callable[[Profile], object], complain: Callable[[Exception], object] = _warn
    ) -> None:
        self._write = write
        self._complain = complain
        self._schedule = Schedule(time.monotonic())
        self._writer: threading.Thread | None = None
        self._is_failing = False

    def poll(self, latest: Callable[[], Profile]) -> None:
        """Call it a few times a second. `latest` is called here, and only if a save is due."""
        now = time.monotonic()
        if now >= self._schedule.due_at and self.start(latest):
            self._schedule.advance(now)

    def start(self, latest: Callable[[], Profile]) -> bool:
        """Saves, due or not. False while the last write goes on, or there is no rank."""
        if self._writer and self._writer.is_alive():
            return False
        profile = latest()
        # A profile without a rank must not replace an earlier one.
        if not any(job.ranks for job in profile.jobs):
            return False
        self._writer = threading.Thread(
            target=self._write_or_complain, args=(profile,), name="autosave", daemon=True
        )
        self._writer.start()
        return True

    def finish(self, profile: Profile) -> None:
        """The last save, on this thread."""
        self.close()
        self._write(profile)

    def close(self) -> None:
        """Waits for the write in flight, which could otherwise replace a later one."""
        if self._writer:
            self._writer.join()

    def _write_or_complain(self, profile: Profile) -> None:
        try:
            self._write(profile)
        except Exception as error:  # noqa: BLE001 (the next save may succeed)
            if not self._is_failing:
                self._complain(error)
            self._is_failing = True
        else:
            self._is_failing = False


class OutputFile(Autosaver):
    """Saves to `--output`, and refuses at once a path that it could not or should not write.

    With None, it does nothing.
    """

    def __init__(self, path: Path | None) -> None:
        super().__init__(self._save_unfinished)
        self._path, self._saves_early = path, False
        if path:
            from mpitrace.output.file import check_replaceable, is_stream

            check_replaceable(path)
            # A pipe or a device gets one document.
            self._saves_early = not is_stream(path)
        self._failure: ProfileError | None = None

    def start(self, latest: Callable[[], Profile]) -> bool:
        return self._saves_early and super().start(latest)

    def finish(self, profile: Profile) -> None:
        """A failure is kept for `check`, so that the report is shown first."""
        self.close()
        try:
            self._save(profile)
        except ProfileError as error:
            self._failure = error

    def check(self) -> None:
        if self._failure:
            raise self._failure

    def _save_unfinished(self, profile: Profile) -> None:
        if _has_figures(profile):
            self._save(replace(profile, warnings=(*profile.warnings, Note("saved_early"))))

    def _save(self, profile: Profile) -> None:
        if not self._path:
            return
        from mpitrace.output.file import save_or_divert

        if self._saves_early and not _has_figures(profile) and _has_content(self._path):
            raise ProfileError(
                f"there are no figures to save, so {self._path} is left as it was.",
                "Trace a job while it runs, or give a profile that has ranks.",
            )
        save_or_divert(profile, self._path)


def _has_figures(profile: Profile) -> bool:
    ranks = (rank for _, rank in profile.each_rank())
    return any(rank.observed_seconds or rank.functions or rank.inspection for rank in ranks)


def _has_content(path: Path) -> bool:
    try:
        return path.stat().st_size > 0
    except OSError:
        return False
