"""Finds the user's places behind a rank's call sites and calls, from whatever stacks it has."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from mpitrace.analysis.places import UserPlace, Wrappers, user_place
from mpitrace.analysis.wrappers import wrappers_of
from mpitrace.profile.model import Call, CallSite, Rank
from mpitrace.profile.owners import owner_of
from mpitrace.profile.values import Location, Stack, line_key

# Each place with its share of a site's time.
Shares = Sequence[tuple[UserPlace, float]]
_Stacks = dict[object, list[tuple[Stack, float]]]


class Places:
    """For one job. Equal places are one object, so that they can be compared and counted."""

    def __init__(self, ranks: Sequence[Rank]) -> None:
        self._ranks = ranks
        self._found: dict[tuple[Stack | Location, str | None], UserPlace] = {}
        self._by_key: dict[object, UserPlace] = {}
        self._latest: tuple[Rank, dict[str | None, _Stacks]] | None = None

    @cached_property
    def _wrappers(self) -> Wrappers:
        return wrappers_of(self._ranks)

    def of(self, frames: Stack | Location, function: str | None) -> UserPlace:
        if (known := self._found.get((frames, function))) is None:
            is_stack = isinstance(frames, Stack) and function
            found = user_place(frames, function, self._wrappers if is_stack else frozenset())
            known = self._found[frames, function] = self._by_key.setdefault(found.key, found)
        return known

    def of_site(self, rank: Rank, function: str, site: Location) -> Shares:
        """Largest first. A site that no stack passes through is its own place."""
        stacks = self._stacks(rank, function).get(line_key(site), ()) if rank.paths else ()
        seconds: defaultdict[UserPlace, float] = defaultdict(float)
        for stack, spent in stacks:
            seconds[self._in_totals(self.of(stack, function))] += spent
        if not (whole := sum(seconds.values())):
            return [(self._in_totals(self._as_inspected(rank, function, site)), 1.0)]
        shares = ((place, spent / whole) for place, spent in seconds.items())
        return sorted(shares, key=lambda pair: -pair[1])

    def of_call(self, rank: Rank, call: Call) -> UserPlace:
        """From its thread's stack, or else as far as all the paths through its site agree."""
        for thread in rank.threads:
            if thread.stack and thread.call and _is_same(thread.call, call):
                return self.of(thread.stack, call.function)
        stacks = self._stacks(rank, call.function).get(line_key(call.location), ())
        for wrappers in (self._wrappers, Wrappers()) if stacks else ():
            places = [user_place(stack, call.function, wrappers) for stack, _ in stacks]
            if len({place.key for place in places}) == 1:
                return places[0]
        return self.of(call.location, call.function)

    def each_site(self, rank: Rank, function: str) -> Iterator[tuple[CallSite, Shares]]:
        """A function whose sites are not known has one, with no location."""
        stats = rank.functions[function]
        whole = CallSite(Location(), stats.calls, stats.seconds, stats.min_seconds)
        for site in stats.sites or (whole,):
            yield site, self.of_site(rank, function, site.location)

    def costliest(self, rank: Rank, function: str) -> UserPlace:
        """The place that has the most of the rank's time in a function."""
        seconds: defaultdict[UserPlace, float] = defaultdict(float)
        for site, shares in self.each_site(rank, function):
            for place, share in shares:
                seconds[place] += (site.seconds or 0.0) * share
        return max(seconds, key=seconds.__getitem__)

    def _stacks(self, rank: Rank, function: str) -> _Stacks:
        """The rank's paths to the function, by site. Callers go through one rank at a time."""
        if self._latest is None or self._latest[0] is not rank:
            self._latest = rank, _paths_by_site(rank)
        return self._latest[1].get(function, {})

    def _in_totals(self, place: UserPlace) -> UserPlace:
        """Nobody looks up an address in a package, so its whole function is one place."""
        frame = place.frame
        if frame.line or not frame.function or frame.owner != "library":
            return place
        whole = replace(place, frame=replace(frame, offset=None))
        return self._by_key.setdefault(whole.key, whole)

    def _as_inspected(self, rank: Rank, function: str, site: Location) -> UserPlace:
        """A hook sees a Fortran call come from the binding library. Snapshots show the program."""
        if rank.inspection and (not site.module or owner_of(site) == "binding"):
            seen = Counter(
                snapshot.location
                for snapshot in rank.inspection.snapshots
                if snapshot.function == function and snapshot.location.module
            )
            site = max(seen, key=seen.__getitem__, default=site)
        return self.of(site, function)


def _is_same(one: Call, other: Call) -> bool:
    return one.function == other.function and line_key(one.location) == line_key(other.location)


def _paths_by_site(rank: Rank) -> dict[str | None, _Stacks]:
    """The paths of a function whose sites are not known are filed under the unknown location."""
    paths: dict[str | None, _Stacks] = {}
    for path in rank.paths:
        stats = rank.functions.get(path.function or "")
        if path.stack and stats and path.stack.frames:
            site = path.stack.frames[0] if stats.sites else Location()
            by_site = paths.setdefault(path.function, {})
            by_site.setdefault(line_key(site), []).append((path.stack, path.seconds))
    return paths
