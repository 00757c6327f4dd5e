"""Keeps one kind of the agent's work within a share of a core."""

import math
import time


class Allowance:
    """Up to `burst_seconds` of CPU time may be spent ahead of that share."""

    def __init__(self, core_share: float, burst_seconds: float) -> None:
        self._core_share = core_share
        self._burst_seconds = burst_seconds
        self._paid_at = -math.inf

    @property
    def is_left(self) -> bool:
        return (self._paid_at - time.monotonic()) * self._core_share < self._burst_seconds

    def spend(self, cpu_seconds: float) -> None:
        self._paid_at = max(self._paid_at, time.monotonic()) + cpu_seconds / self._core_share
