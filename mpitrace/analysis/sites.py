"""Where in the user's code a set of ranks spends its time, in MPI and outside it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from mpitrace.analysis.attribution import Places
from mpitrace.analysis.places import UserPlace, function_key, running_place
from mpitrace.analysis.totals import Total, longest_call
from mpitrace.profile.classes import INIT_FUNCTIONS, LIFECYCLE_FUNCTIONS
from mpitrace.profile.model import CallSite, FunctionStats, Rank
from mpitrace.profile.owners import owner_of
from mpitrace.profile.values import Accuracy, Location, Stack, line_key

_HOTTEST_FUNCTIONS = 3
# More ranks than this would not change which function or site comes first.
_ENOUGH_RANKS = 512


@dataclass(slots=True)
class SiteTotal(Total):
    place: UserPlace
    # Some of its time is a share of a site that other places may reach too.
    is_divided: bool = False
    # With the calls in flight.
    longest_seconds: float | None = None
    _longest_accuracy: Accuracy = "unknown"
    _latest_rank: Rank | None = None

    @property
    def longest_accuracy(self) -> Accuracy:
        is_bound = self._longest_accuracy == "exact" and not self.seconds_exact
        return "lower_bound" if is_bound else self._longest_accuracy

    def add(self, rank: Rank, function: str, stats: FunctionStats, site: CallSite) -> None:
        self._add(stats, site)
        self._count(rank)
        longest, call = self.longest_seconds or 0.0, rank.current_call
        may_be_in_flight = site.in_flight_seconds or (call and call.function == function)
        if may_be_in_flight or (site.max_seconds or 0.0) > longest:
            seconds, accuracy = longest_call(rank, function, site)
            if seconds and seconds > longest:
                self.longest_seconds, self._longest_accuracy = seconds, accuracy

    def add_share(self, rank: Rank, stats: FunctionStats, site: CallSite, share: float) -> None:
        """Samples divide a site's time. They say nothing about its calls."""
        seconds = None if site.seconds is None else site.seconds * share
        self._add(stats, CallSite(site.location, None, seconds))
        self._count(rank)
        self.is_divided, self.seconds_exact = True, False

    def _count(self, rank: Rank) -> None:
        if rank is not self._latest_rank:
            self.ranks += 1
            self._latest_rank = rank


@dataclass(frozen=True, slots=True)
class HotTotal:
    place: UserPlace
    seconds: float
    max_seconds: float
    max_rank: str


def site_totals(ranks: Sequence[Rank]) -> list[SiteTotal]:
    """By the user's place, most time first, without Init and Finalize."""
    places, totals = Places(ranks), dict[int, SiteTotal]()
    for rank in ranks:
        for name, stats in rank.functions.items():
            for site in () if name in LIFECYCLE_FUNCTIONS else stats.sites:
                shares = places.of_site(rank, name, site.location)
                for place, share in shares:
                    if (total := totals.get(id(place))) is None:
                        total = totals[id(place)] = SiteTotal(place)
                    if len(shares) == 1 and _is_same_line(place, site.location):
                        total.add(rank, name, stats, site)
                    else:
                        total.add_share(rank, stats, site, share)
    return sorted(totals.values(), key=lambda total: (-(total.seconds or 0.0), -(total.calls or 0)))


def hot_totals(ranks: Sequence[Rank]) -> list[HotTotal]:
    """The user's functions, most time first, each at its costliest line.

    What one spends in a library stands apart. What it spends in the runtime is its own.
    """
    found: dict[Stack, UserPlace] = {}
    lines: defaultdict[object, dict[UserPlace, float]] = defaultdict(lambda: defaultdict(float))
    most: dict[object, tuple[float, str]] = {}
    for rank in ranks:
        own: defaultdict[object, float] = defaultdict(float)
        for place, seconds in _hot_places(rank, found):
            calls = (call for call in place.library_calls if owner_of(call) != "runtime")
            key = (place.frame.file, *map(function_key, (place.frame, *calls)))
            lines[key][place] += seconds
            own[key] += seconds
        for key, seconds in own.items():
            if key not in most or seconds > most[key][0]:
                most[key] = seconds, rank.label
    totals = (
        HotTotal(_typical(each), sum(each.values()), *most[key]) for key, each in lines.items()
    )
    return sorted(totals, key=lambda total: -total.seconds)


def hottest_functions(ranks: Sequence[Rank]) -> list[tuple[UserPlace, float]]:
    """Each with its share of the time outside MPI."""
    totals = hot_totals(_some(ranks))
    whole = sum(total.seconds for total in totals)
    return [
        (total.place, total.seconds / whole)
        for total in totals[:_HOTTEST_FUNCTIONS]
        if total.seconds > 0.05 * whole > 0
    ]


def costliest_site(ranks: Sequence[Rank], names: Collection[str] | None = None) -> UserPlace | None:
    ranks = _some(ranks)
    places, seconds = Places(ranks), defaultdict[UserPlace, float](float)
    for rank in ranks:
        for name in rank.functions:
            if name not in INIT_FUNCTIONS and (names is None or name in names):
                for site, shares in places.each_site(rank, name):
                    for place, share in shares:
                        seconds[place] += (site.seconds or 0.0) * share
    return max(seconds, key=seconds.__getitem__) if any(seconds.values()) else None


def main_place(ranks: Sequence[Rank], function: str, site: Location) -> UserPlace:
    """The place that has the most of one site's time."""
    ranks = _some(ranks)
    places, shares = Places(ranks), defaultdict[UserPlace, float](float)
    for rank in ranks:
        for place, share in places.of_site(rank, function, site):
            shares[place] += share
    # A rank that never came by gives the site itself, which says least.
    return max(shares, key=lambda place: (not _is_same_line(place, site), shares[place]))


def _is_same_line(place: UserPlace, site: Location) -> bool:
    if place.frame.offset is None:
        return function_key(place.frame) == function_key(site)
    return line_key(place.frame) == line_key(site)


def _hot_places(rank: Rank, found: dict[Stack, UserPlace]) -> list[tuple[UserPlace, float]]:
    places = []
    for path in rank.paths:
        if path.function is None and path.stack:
            if path.stack not in found:
                found[path.stack] = running_place(path.stack)
            places.append((found[path.stack], path.seconds))
    return places or [(UserPlace(hot.location), hot.seconds) for hot in rank.hot_functions]


def _typical(seconds: dict[UserPlace, float]) -> UserPlace:
    """Its calls into the runtime are named only if most of the time goes into them."""
    calling = {place: spent for place, spent in seconds.items() if place.library_calls}
    if sum(calling.values()) > sum(seconds.values()) / 2:
        return max(calling, key=calling.__getitem__)
    return replace(max(seconds, key=seconds.__getitem__), library_calls=())


def _some(ranks: Sequence[Rank]) -> Sequence[Rank]:
    return ranks[:: len(ranks) // _ENOUGH_RANKS + 1]
