"""Decides when the ranks are read, which on a full node takes longer than a scrape should."""

import math
import time
from collections import deque
from collections.abc import Callable

from mpitrace.profile.model import Profile

_MAX_AGE_SECONDS = 0.2
_QUICK_READ_SECONDS = 0.02
_LEAD_SECONDS = 1.0
# Also without scrapes, a job's history needs its points, and a zombie must be noticed.
_LONGEST_PAUSE_SECONDS = 35.0


class Readings:
    """A slow reading is taken just before the scrape that is expected. Prometheus is punctual."""

    def __init__(
        self, read_profile: Callable[[float], Profile], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self.scraped_at = -math.inf
        self._read_profile = read_profile
        self._clock = clock
        self._gaps: deque[float] = deque(maxlen=2)
        self._latest: Profile | None = None
        self.read_at = -math.inf
        self._is_slow = False

    def for_scrape(self) -> Profile:
        now = self._clock()
        is_prepared = self._is_slow and self.read_at > self.scraped_at + _LEAD_SECONDS
        if self.scraped_at > -math.inf:
            self._gaps.append(now - self.scraped_at)
        self.scraped_at = now
        return self._read(2 * _LEAD_SECONDS if is_prepared else _MAX_AGE_SECONDS)

    def tick(self) -> None:
        now = self._clock()
        # The gap before last is also right for two servers that take turns.
        due = self.scraped_at + self._gaps[0] - _LEAD_SECONDS if self._gaps else math.inf
        is_due = self._is_slow and self.read_at < due <= now
        if is_due or now - self.read_at > _LONGEST_PAUSE_SECONDS:
            self._read(0)

    def _read(self, max_age: float) -> Profile:
        work = time.thread_time()
        profile = self._read_profile(max_age)
        if profile is not self._latest:
            self._latest, self.read_at = profile, self._clock()
            self._is_slow = time.thread_time() - work > _QUICK_READ_SECONDS
        return profile
