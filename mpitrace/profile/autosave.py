"""Saves a running job's profile now and then, since SIGKILL leaves no time to do it at the end.

At most the last 5 s are lost, or a tenth of the run if that is more.
"""

import random
import threading
import time
from collections.abc import Callable

from mpitrace.profile.model import Profile

# The rest of the 5 s and of the tenth is for a late poll, the age of the figures and the write.
_SHORTEST_INTERVAL_SECONDS = 3.0
_SHARE_OF_RUN = 0.06
# Each interval is shortened by up to this share, so that nodes that start together drift apart.
_STAGGER = 0.25


class Schedule:
    """When the next save is due. Times are those of `time.monotonic`."""

    def __init__(self, started_at: float) -> None:
        self._started_at = started_at
        self.due_at = started_at + _SHORTEST_INTERVAL_SECONDS * random.uniform(_STAGGER, 1)

    def advance(self, saved_at: float) -> None:
        interval = max(_SHORTEST_INTERVAL_SECONDS, _SHARE_OF_RUN * (saved_at - self._started_at))
        self.due_at = saved_at + interval * random.uniform(1 - _STAGGER, 1)


class Autosaver:
    """Calls `write` on a thread, so that a slow disk never holds up the loop that polls.

    `write` must be atomic, as those of `profile.file` are. `complain` is called on that thread,
    with the first of each series of failures. Call `close` before the last save.
    """

    def __init__(
        self, write: Callable[[Profile], object], complain: Callable[[Exception], object]
    ) -> None:
        self._write = write
        self._complain = complain
        self._schedule = Schedule(time.monotonic())
        self._writer: threading.Thread | None = None
        self._is_failing = False

    def poll(self, snapshot: Callable[[], Profile]) -> None:
        """Call it a few times a second. `snapshot` is called here, and only if a save is due."""
        now = time.monotonic()
        if now < self._schedule.due_at or (self._writer and self._writer.is_alive()):
            return
        profile = snapshot()
        # A profile without a rank must not replace an earlier one.
        if any(job.ranks for job in profile.jobs):
            self._schedule.advance(now)
            self._writer = threading.Thread(
                target=self._save, args=(profile,), name="autosave", daemon=True
            )
            self._writer.start()

    def close(self) -> None:
        """Waits for the write in flight, which could otherwise replace a later one."""
        if self._writer:
            self._writer.join()

    def _save(self, profile: Profile) -> None:
        try:
            self._write(profile)
        except Exception as error:  # noqa: BLE001 (the next save may succeed)
            if not self._is_failing:
                self._complain(error)
            self._is_failing = True
        else:
            self._is_failing = False
