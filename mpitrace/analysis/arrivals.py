"""Splits the time in synchronising collectives into waiting for the last rank, and transfer.

Every figure is an estimate. It takes durations alone, so the nodes' clocks need not agree.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from mpitrace.analysis.attribution import Places
from mpitrace.analysis.places import UserPlace
from mpitrace.analysis.waiting import Waiting
from mpitrace.profile.classes import function_class
from mpitrace.profile.model import Rank
from mpitrace.profile.values import Location, line_key

# The share of a site's time by which one of its callers stands for it.
_MAIN_CALLER = 0.8

_SiteKey = tuple[str, object]


@dataclass(frozen=True, slots=True)
class Split:
    ranks: dict[int, Rank]
    total: Waiting
    # The most waiting first.
    sites: dict[UserPlace, Waiting]
    # By function, the time in collectives that `total` leaves out, the most first.
    unsplit: dict[str, float]


def split_collectives(ranks: Sequence[Rank]) -> Split | None:
    """For ranks of one job. None unless all the members of some communicator have a sample."""
    numbered = {rank.rank: rank for rank in ranks if rank.rank is not None}
    if len(numbered) < 2 or not any(rank.collective_sample for rank in numbered.values()):
        return None
    # It loads numpy, which most commands do without.
    from mpitrace.analysis.collective_sums import CollectiveSums

    sums = CollectiveSums(numbered)
    places, (exact, shortest, unsplit) = Places(ranks), _site_totals(ranks)
    total, sites = Waiting(), defaultdict[UserPlace, Waiting](Waiting)
    for (function, location), waiting, unmatched in zip(
        sums.locations, sums.waiting, sums.unmatched, strict=True
    ):
        if waiting.seconds:
            # The samples give the proportions, and the site's own total is exact.
            whole, seconds = exact[function, line_key(location)], waiting.seconds
            most = math.inf
            if whole.seconds > 1e-9:
                seconds *= whole.seconds / (waiting.seconds + unmatched)
                # Transfers too short for any sample still take as long as the shortest call.
                most = seconds * max(1 - whole.calls * shortest[function] / whole.seconds, 0.0)
            sites[_place(places, function, location)].add(waiting, seconds, most)
            total.add(waiting, seconds, most)
            unsplit[function] -= seconds
    if not sites:
        return None
    return Split(
        numbered,
        total,
        dict(sorted(sites.items(), key=lambda site: -site[1].waiting_seconds)),
        {name: left for name, left in sorted(unsplit.items(), key=lambda f: -f[1]) if left > 1e-6},
    )


@dataclass(slots=True)
class _SiteTotal:
    """Over all ranks."""

    seconds: float = 0.0
    calls: int = 0


def _site_totals(
    ranks: Sequence[Rank],
) -> tuple[dict[_SiteKey, _SiteTotal], dict[str, float], dict[str, float]]:
    """Of the collectives that have returned, with each function's shortest call and whole time."""
    shortest: dict[str, float] = {}
    seconds: defaultdict[str, float] = defaultdict(float)
    totals = defaultdict[_SiteKey, _SiteTotal](_SiteTotal)
    for rank in ranks:
        for name, stats in rank.functions.items():
            if function_class(name) != "collective":
                continue
            seconds[name] += stats.seconds or 0.0
            for site in stats.sites:
                total = totals[name, line_key(site.location)]
                total.seconds += max((site.seconds or 0.0) - (site.in_flight_seconds or 0.0), 0.0)
                total.calls += max((site.calls or 0) - bool(site.in_flight_seconds), 0)
                shortest[name] = min(shortest.get(name, math.inf), site.min_seconds or 0.0)
    return totals, shortest, seconds


def _place(places: Places, function: str, site: Location) -> UserPlace:
    place, share = max(places.of_site(function, site), key=lambda each: each[1])
    return place if share >= _MAIN_CALLER else places.of(site, function)
