"""A rank's totals over time, in bounded memory."""

from copy import copy
from dataclasses import replace

from mpitrace.profile.model import Checkpoint, Rank
from mpitrace.profile.pauses import resumed, whole

_MAX_CHECKPOINTS = 64


class History:
    """Halves its resolution whenever it is full, and always ends with the latest totals."""

    def __init__(self) -> None:
        self._kept: tuple[Checkpoint, ...] = ()
        self._spacing = 0.1
        self._resumed: History | None = None

    def add_to(self, rank: Rank) -> Rank:
        """A rank keeps the history that its backend gave it, if that is finer."""
        if rank.pauses:
            self._resumed = self._resumed or copy(self)
            rank = whole(self._resumed._add_to(resumed(rank)))
        return self._add_to(rank)

    def _add_to(self, rank: Rank) -> Rank:
        return replace(rank, history=max(self.add(rank), rank.history, key=len))

    def add(self, rank: Rank) -> tuple[Checkpoint, ...]:
        if rank.started_at is None or rank.ended_at is None:
            return self._kept
        if not self._kept or self._kept[0].at < rank.started_at:
            self._kept = (Checkpoint(rank.started_at, 0.0, 0.0),)
        latest = Checkpoint(
            rank.ended_at, rank.observed_seconds, rank.mpi_seconds, rank.unobserved_seconds
        )
        gap = latest.at - self._kept[-1].at
        if gap < self._spacing:
            return (*self._kept, latest) if gap > 0 else self._kept
        if len(self._kept) >= _MAX_CHECKPOINTS:
            self._kept = self._kept[::2]
            self._spacing = (latest.at - self._kept[0].at) / len(self._kept)
        self._kept = (*self._kept, latest)
        return self._kept
