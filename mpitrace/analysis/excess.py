"""In which functions some ranks spend more time outside MPI than the others do."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import dropwhile
from statistics import fmean
from typing import NamedTuple

from mpitrace.analysis.call_tree import OTHER, evenly_chosen, name_of, route_seconds
from mpitrace.analysis.places import own_indices
from mpitrace.profile.model import Rank
from mpitrace.profile.owners import owner_of
from mpitrace.profile.values import ELIDED, Location

# More ranks than this would not change a mean.
_ENOUGH_RANKS = 256
# A smaller difference may be the samples' chance: as a share of the observed time, and in seconds.
_NOTABLE_SHARE, _NOTABLE_SECONDS = 0.05, 0.1
# Shares of the whole difference: what makes a function worth naming, and what explains it.
_PART, _MOST = 0.25, 0.7
# A function that keeps less of its excess than this has passed it on to one that is named.
_KEPT = 0.8
_MAX_PARTS = 2
# The most of an excess that may be owed to time with no known path.
_DOUBT = 0.3


class Excess(NamedTuple):
    """Means for a rank, which include what the function calls outside MPI."""

    frame: Location
    busy_seconds: float
    rest_seconds: float
    # For a library's function, the user's line that leads to it.
    caller: Location | None = None

    @property
    def seconds(self) -> float:
        return self.busy_seconds - self.rest_seconds


def busiest_excess(ranks: Sequence[Rank]) -> tuple[Rank, list[Excess]] | None:
    """The rank with the most useful time, and where it spends more than the rest."""
    timed = [rank for rank in ranks if rank.mpi_seconds is not None and rank.observed_seconds > 0]
    if not timed:
        return None
    longest = max(rank.observed_seconds for rank in timed)
    busiest = max(timed, key=lambda rank: _useful_seconds([rank]) * _stretch([rank], longest))
    found = excess([busiest], [rank for rank in timed if rank is not busiest])
    return (busiest, found) if found else None


def excess(busy: Sequence[Rank], rest: Sequence[Rank], gap: float | None = None) -> list[Excess]:
    """The innermost functions that explain `gap`, the largest first.

    By default, that is the difference in useful time.
    """
    busy, rest = (evenly_chosen(list(filter(_is_sampled, s)), _ENOUGH_RANKS) for s in (busy, rest))
    if not busy or not rest:
        return []
    observed = fmean(rank.observed_seconds for rank in busy)
    least, stretch = max(_NOTABLE_SHARE * observed, _NOTABLE_SECONDS), _stretch(rest, observed)
    rest_useful = _useful_seconds(rest) * stretch
    gap = _useful_seconds(busy) - rest_useful if gap is None else gap
    if gap < least:
        return []
    ours, theirs = _chains(busy, 1.0), _chains(rest, stretch)
    # What samples missed on the other ranks, and not on these, may all have been in the function.
    doubt = _unplaced(rest, theirs, stretch) - _unplaced(busy, ours, 1.0)
    busy_seconds, rest_seconds = _inclusive(ours), _inclusive(theirs)
    more = {name: seconds - rest_seconds.get(name, 0.0) for name, seconds in busy_seconds.items()}
    signed = [*ours, *((frames, -seconds) for frames, seconds in theirs)]
    parts = _innermost(signed, more, _PART * gap)
    if len(parts) > _MAX_PARTS or sum(more[name] for name in parts) < _MOST * gap:
        parts = _innermost(signed, more, _MOST * gap) or parts
    places = _places(ours)
    found = [
        Excess(places[name], busy_seconds[name], rest_seconds.get(name, 0.0), _caller(ours, name))
        for name in parts
    ]
    sure = [each for each in found if each.seconds > least / 2 and doubt < _DOUBT * each.seconds]
    return sorted(sure, key=lambda each: -each.seconds)[:_MAX_PARTS]


_Chains = Sequence[tuple[Sequence[Location], float]]


def _is_sampled(rank: Rank) -> bool:
    return bool(rank.paths or rank.hot_functions or rank.coverage.has_stacks)


def _useful_seconds(ranks: Sequence[Rank]) -> float:
    return fmean(r.observed_seconds - (r.mpi_seconds or 0.0) - r.unobserved_seconds for r in ranks)


def _stretch(ranks: Sequence[Rank], seconds: float) -> float:
    """Ranks are attached to one by one, and one that was watched for longer is not busier."""
    observed = fmean(rank.observed_seconds for rank in ranks)
    is_whole = all(rank.coverage.from_start for rank in ranks)
    return 1.0 if is_whole or observed <= 0 else seconds / observed


def _chains(ranks: Sequence[Rank], stretch: float) -> _Chains:
    """The paths outside MPI, innermost first, with a rank's mean seconds in each."""
    chains = []
    for route, seconds in route_seconds(ranks):
        if not route.function and not route.is_other:
            frames = [frame for frame in reversed(route.frames) if frame not in (ELIDED, OTHER)]
            own = own_indices(frames)
            # A library's insides say nothing to its user, unless the program is only a driver.
            first = own[0] if len(own) > 1 else 0
            chains.append((frames[first:], seconds * stretch / len(ranks)))
    return chains


def _unplaced(ranks: Sequence[Rank], chains: _Chains, stretch: float) -> float:
    outside = fmean(rank.observed_seconds - (rank.mpi_seconds or 0.0) for rank in ranks)
    return max(outside * stretch - sum(seconds for _, seconds in chains), 0.0)


def _inclusive(chains: _Chains) -> dict[str, float]:
    totals: defaultdict[str, float] = defaultdict(float)
    for frames, seconds in chains:
        for name in set(map(name_of, frames)):
            totals[name] += seconds
    return totals


def _innermost(chains: _Chains, more: dict[str, float], least: float) -> list[str]:
    """The functions with an excess of at least `least`, which is not that of another one."""
    kept: defaultdict[str, float] = defaultdict(float)
    for frames, seconds in chains:
        names = (frame.function for frame in frames if frame.function)
        if name := next((name for name in names if more.get(name, 0.0) >= least), None):
            kept[name] += seconds
    return [name for name, seconds in kept.items() if seconds >= _KEPT * more[name]]


def _places(chains: _Chains) -> dict[str, Location]:
    """Each function at the line of its longest path."""
    ordered = sorted(chains, key=lambda chain: chain[1])
    return {name_of(frame): frame for frames, _ in ordered for frame in reversed(frames)}


def _caller(chains: _Chains, name: str) -> Location | None:
    """The user's line with the most time in a function. None if the function is the user's."""
    seconds: defaultdict[Location | None, float] = defaultdict(float)
    for frames, spent in chains:
        if outer := list(dropwhile(lambda frame: name_of(frame) != name, frames)):
            own = next((frame for frame in outer if owner_of(frame) == "user"), None)
            seconds[None if own is outer[0] else own] += spent
    return max(seconds, key=seconds.__getitem__)
