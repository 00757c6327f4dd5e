"""The MPI time that no other rule explains, split by call site into waiting and transfer."""

from collections import defaultdict
from typing import NamedTuple

from mpitrace.analysis.attribution import Places, sites_of
from mpitrace.analysis.places import UserPlace
from mpitrace.analysis.workload import Waste, Workload
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS

_LISTED_SITES = 3
# With fewer calls, even the shortest is likely to have waited.
_LEAST_CALLS = 10
_HARDLY_WORKING = 0.2
# The share of a place's time that the split of its collectives must cover, to stand for it.
_NEARLY_ALL = 0.8


class CostlySite(NamedTuple):
    place: UserPlace
    # Of all time.
    share: float
    # The share of that which is waiting, as an estimate. Else that beyond the shortest call's time.
    waiting: float | None
    is_estimate: bool = False


class Communication(Waste):
    kind = "communication"
    # The busiest rank's.
    mpi_share: float
    # The costliest first.
    sites: list[CostlySite]


def find(work: Workload, explained_seconds: float) -> Waste | None:
    lost = (1 - (work.efficiency.parallel or 0.0)) * work.core_seconds
    wasted = work.notable_waste(lost - explained_seconds)
    # A rank that is kept off its CPU makes the others wait, through no fault of the messages.
    is_held_back = work.contended and work.busiest_share > _HARDLY_WORKING
    if is_held_back or not wasted or wasted < explained_seconds / 2:
        return None
    return Communication(
        1 - work.busiest_share,
        _costliest_sites(work),
        confidence="low" if work.contended else "medium",
        waiting=work.ranks,
        wasted_core_seconds=wasted,
        unknowns=["message_sizes", *work.contention_unknowns],
    )


def _costliest_sites(work: Workload) -> list[CostlySite]:
    places = Places(work.ranks)
    seconds: defaultdict[UserPlace, float] = defaultdict(float)
    # Calls times the shortest call, on each rank. It is known only if every call was timed, and
    # the site serves one place.
    transfer: defaultdict[UserPlace, float] = defaultdict(float)
    untimed: set[UserPlace] = set()
    for rank in work.ranks:
        for name, stats in rank.functions.items():
            is_timed = stats.calls_exact and stats.state == "timed"
            for site in () if name in LIFECYCLE_FUNCTIONS else sites_of(stats):
                shares = places.of_site(name, site.location)
                calls, shortest, spent = site.calls or 0, site.min_seconds, site.seconds or 0.0
                for place, share in shares:
                    seconds[place] += spent * share
                    if (
                        is_timed
                        and len(shares) == 1
                        and calls >= _LEAST_CALLS
                        and shortest is not None
                    ):
                        transfer[place] += min(calls * shortest, spent)
                    else:
                        untimed.add(place)
    split = {at.key: x for at, x in work.collectives.sites.items()} if work.collectives else {}

    def costly(place: UserPlace) -> CostlySite:
        share, known = seconds[place] / work.core_seconds, split.get(place.key)
        if known and known.seconds >= _NEARLY_ALL * seconds[place]:
            return CostlySite(place, share, known.waiting_seconds / known.seconds, is_estimate=True)
        excess = None if place in untimed else 1 - transfer[place] / seconds[place]
        return CostlySite(place, share, excess)

    return [
        costly(place)
        for place in sorted(seconds, key=lambda place: -seconds[place])[:_LISTED_SITES]
        if seconds[place] >= 0.02 * work.core_seconds
    ]
