"""What the forms have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpitrace.output.trace.names import RankNames
from mpitrace.profile.trace import CallOutcome, Calls, Site, Tally

# So many can be rendered at once.
MAX_CALLS = 1 << 13

_KIND_FIELDS = ["track", "site", "outcome", "result"]


class Kind(NamedTuple):
    """Calls that are written alike, but for their times and threads."""

    track: int
    # None for a loss.
    site: Site | None
    outcome: CallOutcome
    # An error code, or the number of calls lost.
    result: int | None

    @property
    def has_duration(self) -> bool:
        return self.outcome not in (CallOutcome.UNTIMED, CallOutcome.ABANDONED, CallOutcome.LOST)


class Form(ABC):
    def __init__(self, tallies: Sequence[Tally], names: RankNames) -> None:
        self._tallies = tallies
        self._names = names
        self._texts = lru_cache(1 << 14)(self._make_texts)

    def begin(self) -> bytes:
        return b""

    @abstractmethod
    def render(self, calls: Calls) -> bytes: ...

    def end(self, warnings: Sequence[str]) -> bytes:
        return b""

    @abstractmethod
    def _make_texts(self, kind: Kind) -> tuple[str, ...]: ...


def kinds_of(calls: Calls, tallies: Sequence[Tally]) -> tuple[list[Kind], NDArray[np.intp]]:
    """The few kinds there are, and which of them each call is."""
    keys = calls["track"].astype(np.int64) << 24 | calls["site"].astype(np.int64) << 3
    keys |= calls["outcome"]
    if calls["result"].any():
        keys |= np.unique(calls["result"], return_inverse=True)[1] << 48
    _, firsts, which = np.unique(keys, return_index=True, return_inverse=True)
    kinds = []
    for track, number, outcome, result in calls[firsts][_KIND_FIELDS].tolist():
        site = None if outcome == CallOutcome.LOST else tallies[track].track.sites[number]
        has_result = site is None or (outcome == CallOutcome.RETURNED and site.has_error_code)
        kinds.append(Kind(track, site, CallOutcome(outcome), result if has_result else None))
    return kinds, which
