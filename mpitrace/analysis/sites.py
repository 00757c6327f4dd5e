"""Where in the user's code a set of ranks spends its time, in MPI and outside it."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from mpitrace.analysis.attribution import Places, is_at, sites_of
from mpitrace.analysis.call_tree import evenly_chosen
from mpitrace.analysis.places import UserPlace, function_key, running_place
from mpitrace.analysis.totals import Total, by_share, longest_call
from mpitrace.profile.classes import INIT_FUNCTIONS, LIFECYCLE_FUNCTIONS
from mpitrace.profile.model import CallSite, FunctionStats, Rank
from mpitrace.profile.owners import owner_of
from mpitrace.profile.packed_paths import path_totals
from mpitrace.profile.values import ELIDED, Accuracy, Location, Stack, sum_accuracy

_HOTTEST_FUNCTIONS = 3
# More ranks than this would not change which site comes first, or how long the longest is.
_ENOUGH_RANKS = 512

# Which row of the hot functions a place is in, and the place.
_Hot = tuple[object, UserPlace]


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
        if rank is not self._latest_rank:
            self.ranks += 1
            self._latest_rank = rank
        longest, call = self.longest_seconds or 0.0, rank.current_call
        if (
            (site.max_seconds or 0.0) > longest
            or (site.in_flight_seconds or 0.0) > longest
            or (call and call.function == function and (call.seconds or 0.0) > longest)
        ):
            seconds, accuracy = longest_call(rank, function, site)
            if seconds and seconds > longest:
                self.longest_seconds, self._longest_accuracy = seconds, accuracy

    def add_share(self, site: Total, share: float) -> None:
        """Samples divide a site's time. They say nothing about its calls."""
        if site.seconds is not None:
            self.seconds = (self.seconds or 0.0) + site.seconds * share
        self.calls_accuracy = sum_accuracy(self.calls_accuracy, "lower_bound")
        self.is_divided, self.seconds_exact = True, False


@dataclass(frozen=True, slots=True)
class HotTotal:
    place: UserPlace
    seconds: float
    max_seconds: float
    max_rank: str


def site_totals(ranks: Sequence[Rank]) -> list[SiteTotal]:
    """By the user's place, most time first, without Init and Finalize."""
    places = Places(ranks)
    totals: dict[UserPlace, SiteTotal] = {}
    # Where each site's figures go: to its place, or to a sum that is divided in the end.
    sums: dict[tuple[str, Location], SiteTotal] = {}
    # Ranks from a file share their locations, and an identity is far quicker to hash.
    by_identity: defaultdict[str, dict[int, SiteTotal]] = defaultdict(dict)
    shared = []

    def total_at(name: str, location: Location) -> SiteTotal:
        if (total := sums.get((name, location))) is None:
            shares = places.of_site(name, location)
            total = SiteTotal(shares[0][0])
            if len(shares) == 1 and is_at(total.place, location):
                total = totals.setdefault(total.place, total)
            else:
                shared.append((total, shares))
            sums[name, location] = total
        return total

    for rank in ranks:
        for name, stats in rank.functions.items():
            known = by_identity[name]
            for site in () if name in LIFECYCLE_FUNCTIONS else stats.sites:
                if (total := known.get(id(site.location))) is None:
                    total = known[id(site.location)] = total_at(name, site.location)
                total.add(rank, name, stats, site)
    for total, shares in shared:
        for place, share in shares:
            totals.setdefault(place, SiteTotal(place)).add_share(total, share)
    return sorted(totals.values(), key=lambda total: (-(total.seconds or 0.0), -(total.calls or 0)))


def hot_totals(ranks: Sequence[Rank]) -> list[HotTotal]:
    """The user's functions, most time first, each at its costliest line.

    What one spends in a library stands apart. What it spends in the runtime is its own.
    """
    found: dict[Stack | Location, _Hot | None] = {}
    lines: defaultdict[object, dict[UserPlace, float]] = defaultdict(lambda: defaultdict(float))
    for (key, place), seconds in _hot_places(ranks, found):
        lines[key][place] += seconds
    most: dict[object, tuple[float, str]] = {}
    is_large = len(ranks) > _ENOUGH_RANKS
    busiest = by_share(ranks)[: _ENOUGH_RANKS // 2] if is_large else []
    for rank in (*busiest, *evenly_chosen(ranks, _ENOUGH_RANKS)):
        own: defaultdict[object, float] = defaultdict(float)
        for (key, _), seconds in _hot_places([rank], found):
            own[key] += seconds
        for key, seconds in own.items():
            if key not in most or seconds > most[key][0]:
                most[key] = seconds, rank.label
    totals = (HotTotal(_typical(lines[key]), sum(lines[key].values()), *most[key]) for key in most)
    return sorted(totals, key=lambda total: -total.seconds)


def hottest_functions(ranks: Sequence[Rank]) -> list[tuple[UserPlace, float]]:
    """Each with its share of the time outside MPI."""
    totals = hot_totals(evenly_chosen(ranks, _ENOUGH_RANKS))
    whole = sum(total.seconds for total in totals)
    return [
        (total.place, total.seconds / whole)
        for total in totals[:_HOTTEST_FUNCTIONS]
        if total.seconds > 0.05 * whole > 0
    ]


def costliest_site(ranks: Sequence[Rank], names: Collection[str] | None = None) -> UserPlace | None:
    ranks = evenly_chosen(ranks, _ENOUGH_RANKS)
    places, seconds = Places(ranks), defaultdict[UserPlace, float](float)
    for rank in ranks:
        for name, stats in rank.functions.items():
            if name not in INIT_FUNCTIONS and (names is None or name in names):
                for site in sites_of(stats):
                    for place, share in places.of_site(name, site.location):
                        seconds[place] += (site.seconds or 0.0) * share
    return max(seconds, key=seconds.__getitem__) if any(seconds.values()) else None


def main_place(ranks: Sequence[Rank], function: str, site: Location) -> UserPlace:
    """The place that has the most of one site's time."""
    return max(Places(ranks).of_site(function, site), key=lambda pair: pair[1])[0]


def _hot_places(
    ranks: Sequence[Rank], found: dict[Stack | Location, _Hot | None]
) -> Iterator[tuple[_Hot, float]]:
    """Older profiles have hot functions and no paths."""
    paths = ((at, s) for (name, at), s in path_totals(ranks).items() if at and name is None)
    old = _hot_function_totals(rank for rank in ranks if not rank.paths)
    for frames, seconds in chain[tuple[Stack | Location, float]](paths, old):
        if frames not in found:
            found[frames] = _hot_place(frames)
        if hot := found[frames]:
            yield hot, seconds


def _hot_function_totals(ranks: Iterable[Rank]) -> Iterator[tuple[Location, float]]:
    locations: dict[int, Location] = {}
    seconds: defaultdict[int, float] = defaultdict(float)
    for rank in ranks:
        for hot in rank.hot_functions:
            locations[key := id(hot.location)] = hot.location
            seconds[key] += hot.seconds
    return zip(locations.values(), seconds.values(), strict=True)


def _hot_place(frames: Stack | Location) -> _Hot | None:
    place = running_place(frames)
    # Such a path is the sum of several small functions that one line calls.
    if isinstance(frames, Stack) and frames.frames[:2] == (ELIDED, place.frame):
        return None
    calls = (call for call in place.library_calls if owner_of(call) != "runtime")
    return (place.frame.file, *map(function_key, (place.frame, *calls))), place


def _typical(seconds: dict[UserPlace, float]) -> UserPlace:
    """Its calls into the runtime are named only if most of the time goes into them."""
    calling = {place: spent for place, spent in seconds.items() if place.library_calls}
    if calling and sum(calling.values()) > sum(seconds.values()) / 2:
        return max(calling, key=calling.__getitem__)
    return replace(max(seconds, key=seconds.__getitem__), library_calls=())
