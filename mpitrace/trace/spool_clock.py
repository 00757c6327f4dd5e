"""Turns a rank's timestamps into Unix time, from the moments that were read on both clocks."""

import numpy as np
from numpy.typing import NDArray

_KEPT_MOMENTS = 1024


class Clock:
    """Straight lines between the moments, since one fixed rate would drift by seconds a day."""

    def __init__(self, started: int, tick_ns: float, timestamp: int, unix_ns: int) -> None:
        # Counted from the start, so that a float holds them to the nanosecond for weeks.
        self._started = started
        self._started_unix_ns = unix_ns - round((timestamp - started) * tick_ns)
        self._ticks = [0.0]
        self._nanoseconds = [0.0]

    def note(self, timestamp: int, unix_ns: int) -> None:
        ticks, nanoseconds = timestamp - self._started, unix_ns - self._started_unix_ns
        if ticks > self._ticks[-1] and nanoseconds > self._nanoseconds[-1]:
            self._ticks.append(float(ticks))
            self._nanoseconds.append(float(nanoseconds))

    def unix_ns(self, timestamps: NDArray[np.uint64]) -> NDArray[np.int64]:
        nanoseconds = np.interp(self._since_start(timestamps), self._ticks, self._nanoseconds)
        return np.asarray(np.minimum(nanoseconds, 2.0**62), np.int64) + self._started_unix_ns

    def forget_old(self, still_needed: NDArray[np.uint64]) -> None:
        """The timestamps that are still needed keep their exact Unix time."""
        count = len(self._ticks)
        if count > 2 * _KEPT_MOMENTS:
            after = np.searchsorted(self._ticks, self._since_start(still_needed), side="right")
            around = {*after.tolist(), *(after - 1).tolist()}
            kept = sorted({0, *around, *range(count - _KEPT_MOMENTS, count)} - {-1, count})
            self._ticks = [self._ticks[index] for index in kept]
            self._nanoseconds = [self._nanoseconds[index] for index in kept]

    def _since_start(self, timestamps: NDArray[np.uint64]) -> NDArray[np.int64]:
        return (timestamps - np.uint64(self._started)).view(np.int64)
