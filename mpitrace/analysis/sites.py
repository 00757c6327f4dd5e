"""Where in the program's code a set of ranks spends its time."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from mpitrace.analysis.activity import snapshots_of
from mpitrace.analysis.totals import hot_totals
from mpitrace.profile.model import CallSite, FunctionStats, Job, Rank
from mpitrace.profile.values import Location

_BINDING_LIBRARY = re.compile(r"libmpi(ch)?(_mpifh|_usempi|fort|_cxx|cxx)")
_HOTTEST_FUNCTIONS = 3
# More ranks than this would not change which function or site comes first.
_ENOUGH_RANKS = 512


class Site(NamedTuple):
    """An MPI function, and the place in the program that calls it."""

    function: str
    location: Location


def hottest_functions(ranks: Sequence[Rank]) -> list[tuple[Location, float]]:
    """The program's own, each with its share of the time outside MPI."""
    totals = hot_totals(Job("", "", None, tuple(_some(ranks))))
    whole = sum(total.seconds for total in totals)
    return [
        (total.location, total.seconds / whole)
        for total in totals[:_HOTTEST_FUNCTIONS]
        if total.seconds > 0.05 * whole > 0
    ]


def each_site(ranks: Sequence[Rank]) -> Iterator[tuple[Site, FunctionStats, CallSite]]:
    """A function whose sites are not known has one, with no location."""
    for rank in ranks:
        for name, stats in rank.functions.items():
            for each in stats.sites or [
                CallSite(Location(), stats.calls, stats.seconds, stats.min_seconds)
            ]:
                yield Site(name, each.location), stats, each


def costliest_site(ranks: Sequence[Rank], names: Collection[str] | None = None) -> Site | None:
    ranks = _some(ranks)
    seconds: dict[Site, float] = {}
    for site, _, calls in each_site(ranks):
        if not site.function.startswith("MPI_Init") and (names is None or site.function in names):
            seconds[site] = seconds.get(site, 0.0) + (calls.seconds or 0.0)
    if not any(seconds.values()):
        return None
    return program_site(ranks, max(seconds, key=seconds.__getitem__))


def program_site(ranks: Sequence[Rank], site: Site) -> Site:
    """A probe sees a Fortran call come from the binding library. The stack shows the program."""
    if site.location.module and not _BINDING_LIBRARY.match(site.location.module):
        return site
    seen = Counter(
        snapshot.location
        for rank in _some(ranks)
        for snapshot in snapshots_of(rank)
        if snapshot.function == site.function and snapshot.location.module
    )
    return Site(site.function, seen.most_common(1)[0][0]) if seen else site


def _some(ranks: Sequence[Rank]) -> Sequence[Rank]:
    return ranks[:: len(ranks) // _ENOUGH_RANKS + 1]
