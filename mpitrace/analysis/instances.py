"""Lines up the ranks' samples of one communicator's collectives, by their sequence numbers.

Ranks leave a synchronising collective together, so the shortest call of an instance is that of the
rank that came last. That much is transfer, and what the others took beyond it is waiting.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpitrace.profile.collectives import draws

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]


class Calls(NamedTuple):
    """A row for each sampled call. Members and sites are numbered from 0."""

    member: Indices
    site: Indices
    sequence: NDArray[np.uint64]
    seconds: Floats


class Instances:
    """Estimates for all calls, from the sampled ones. `thresholds` has each member's.

    Only sequence numbers below `completed` count, since the members were read at different times.
    """

    def __init__(self, calls: Calls, thresholds: Sequence[float], completed: int) -> None:
        self._calls, self._size = calls, len(thresholds)
        # Only under one threshold is a call that is left out shorter than those that are kept.
        threshold = max(thresholds)
        sequences, self._instance = np.unique(calls.sequence, return_inverse=True)
        self._cutoffs = draws(sequences) * threshold
        self._missing = self._size - np.bincount(self._instance)
        has_all = np.asarray(thresholds) == 0
        is_whole = (sequences < completed) & (self._missing >= 0)
        is_whole &= self._sum(has_all[calls.member]) == has_all.sum()

        # By instance, and in each from the shortest call to the longest.
        order = np.lexsort((calls.seconds, self._instance))
        ends = np.cumsum(self._size - self._missing)
        self._shortest, self._longest = order[np.r_[0, ends[:-1]]], order[ends - 1]

        is_kept = calls.seconds > self._cutoffs[self._instance]
        # A kept call stands for those like it that were not: the Horvitz-Thompson estimate.
        weights = np.maximum(calls.seconds, threshold) * is_kept
        transfer = weights[self._shortest] * (self._missing == 0)
        is_matched = is_whole[self._instance]
        # These three have a value for each call.
        self.seconds: Floats = weights * is_matched
        self.waiting: Floats = (weights - transfer[self._instance]) * is_matched
        self.unmatched: Floats = weights * ~is_matched

    def caused(self) -> Iterator[tuple[int, Floats]]:
        """For each site, the waiting there for each member."""
        calls, waiting = self._calls, self._sum(self.waiting)
        # A call that no sample has is shorter than the cutoff, and may be any amount shorter.
        is_known = (self._missing == 0) | (calls.seconds[self._shortest] < self._cutoffs / 2)
        sites = calls.site[self._longest]
        for site in np.unique(sites[waiting > 0]).tolist():
            here = waiting * (sites == site)
            each_missing = here * ~is_known / np.maximum(self._missing, 1)
            known = np.bincount(calls.member[self._shortest], here * is_known, self._size)
            present = np.bincount(calls.member, each_missing[self._instance], self._size)
            yield site, (known + each_missing.sum() - present).clip(0.0)

    def _sum(self, values: Floats | NDArray[np.bool_]) -> Floats:
        return np.asarray(np.bincount(self._instance, values), np.float64)
