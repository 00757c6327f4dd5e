"""Finds the user's places behind call sites and calls, from whatever stacks the ranks have."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from mpitrace.analysis.places import UserPlace, Wrappers, function_key, own_indices, user_place
from mpitrace.analysis.wrappers import wrappers_of
from mpitrace.profile.model import Call, CallSite, FunctionStats, Rank
from mpitrace.profile.owners import owner_of
from mpitrace.profile.packed_paths import path_totals
from mpitrace.profile.values import Location, Stack, line_key

# Each place with its share of a site's time.
Shares = Sequence[tuple[UserPlace, float]]
# The stacks that lead to a function from a line, with their seconds.
_Paths = dict[tuple[str | None, object], list[tuple[Stack, float]]]


class Places:
    """For some ranks of one job. Equal places are one object, so that they can be counted."""

    def __init__(self, ranks: Sequence[Rank]) -> None:
        self._ranks = ranks
        self._found: dict[tuple[Stack | Location, str | None], UserPlace] = {}
        self._by_key: dict[object, UserPlace] = {}
        self._shares: dict[tuple[str, Location], Shares] = {}

    def of(self, frames: Stack | Location, function: str | None) -> UserPlace:
        if (known := self._found.get((frames, function))) is None:
            is_stack = isinstance(frames, Stack) and function
            found = user_place(frames, function, self._wrappers if is_stack else Wrappers())
            known = self._found[frames, function] = self._by_key.setdefault(found.key, found)
        return known

    def of_site(self, function: str, site: Location) -> Shares:
        """Over all the ranks. A site that no stack passes through is its own place."""
        if (known := self._shares.get((function, site))) is None:
            known = self._divided(self._paths, function, site)
            known = known or [(self._in_totals(self._as_inspected(function, site)), 1.0)]
            self._shares[function, site] = known
        return known

    def of_call(self, rank: Rank, call: Call) -> UserPlace:
        """From its thread's stack. Else it is inferred, if all the paths through its site agree."""
        for thread in rank.threads:
            is_in_it = thread.call and _is_same(thread.call, call)
            # A stack that was cut short may not reach the caller.
            if is_in_it and thread.stack and own_indices(thread.stack.frames):
                return self.of(thread.stack, call.function)
        paths = self._paths.get((call.function, line_key(call.location)), ())
        for wrappers in (self._wrappers, Wrappers()) if paths else ():
            first, *rest = (user_place(stack, call.function, wrappers) for stack, _ in paths)
            if all(place.key == first.key for place in rest):
                return replace(first, is_inferred=not is_at(first, call.location))
        return self.of(call.location, call.function)

    def costliest(self, rank: Rank) -> Iterator[tuple[str, UserPlace]]:
        """For each function, the place that has the most of this one rank's time in it."""
        paths = _paths_of([rank])
        for name, stats in rank.functions.items():
            seconds: defaultdict[UserPlace, float] = defaultdict(float)
            for site in sites_of(stats):
                own = paths and self._divided(paths, name, site.location)
                for place, share in own or self.of_site(name, site.location):
                    seconds[place] += (site.seconds or 0.0) * share
            yield name, max(seconds, key=seconds.__getitem__)

    @cached_property
    def _wrappers(self) -> Wrappers:
        return wrappers_of(self._ranks)

    @cached_property
    def _paths(self) -> _Paths:
        return _paths_of(self._ranks)

    def _divided(self, paths: _Paths, function: str, site: Location) -> Shares:
        seconds: defaultdict[UserPlace, float] = defaultdict(float)
        for stack, spent in paths.get((function, line_key(site)), ()):
            seconds[self._in_totals(self.of(stack, function))] += spent
        whole = sum(seconds.values())
        return [(place, spent / whole) for place, spent in seconds.items() if spent > 0]

    def _in_totals(self, place: UserPlace) -> UserPlace:
        """Nobody looks up an address in a package, so its whole function is one place."""
        frame = place.frame
        if frame.line or not frame.function or frame.owner != "library":
            return place
        whole = replace(place, frame=replace(frame, offset=None))
        return self._by_key.setdefault(whole.key, whole)

    def _as_inspected(self, function: str, site: Location) -> UserPlace:
        """A hook sees a Fortran call come from the binding library. Snapshots show the program."""
        if not site.module or owner_of(site) == "binding":
            seen = Counter(
                snapshot.location
                for rank in self._ranks
                for snapshot in (rank.inspection.snapshots if rank.inspection else ())
                if snapshot.function == function and snapshot.location.module
            )
            site = max(seen, key=seen.__getitem__, default=site)
        return self.of(site, function)


def sites_of(stats: FunctionStats) -> Sequence[CallSite]:
    """A function whose sites are not known has one, with no location."""
    return stats.sites or [CallSite(Location(), stats.calls, stats.seconds, stats.min_seconds)]


def is_at(place: UserPlace, site: Location) -> bool:
    """Whether the place is the site itself, so that all the site's calls are known to be its."""
    if place.frame.offset is None and not place.frame.line:
        return function_key(place.frame) == function_key(site)
    return line_key(place.frame) == line_key(site)


def _is_same(one: Call, other: Call) -> bool:
    return one.function == other.function and line_key(one.location) == line_key(other.location)


def _paths_of(ranks: Sequence[Rank]) -> _Paths:
    """Each is also filed under the unknown location, for a function whose sites are not known."""
    paths: _Paths = defaultdict(list)
    for (function, stack), seconds in path_totals(ranks).items():
        if function and stack and stack.frames:
            for line in {line_key(stack.frames[0]), line_key(Location())}:
                paths[function, line].append((stack, seconds))
    return paths
