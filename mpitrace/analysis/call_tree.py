"""Time by call path, summed over ranks, and as a tree from the outermost function down.

Frames go by name alone, so that ranks and builds match where their addresses and lines differ.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from mpitrace.analysis.places import trimmed
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.model import CallPath, Rank
from mpitrace.profile.packed_paths import path_totals
from mpitrace.profile.values import ELIDED, Location, Stack

# Stands for the paths that found no room, or are not known.
OTHER = Location(function="other", owner="runtime")


class Route(NamedTuple):
    """A call path as it is shown."""

    # Outermost first, without the MPI function.
    frames: tuple[Location, ...]
    # None outside MPI.
    function: str | None

    @property
    def steps(self) -> tuple[Location, ...]:
        call = Location(function=self.function, owner="mpi")
        return (*self.frames, call) if self.function else self.frames

    @property
    def is_other(self) -> bool:
        return self.frames == (OTHER,)


@dataclass(eq=False, slots=True)
class Node:
    """A function, as reached through those above it. The seconds include its children's."""

    frame: Location
    mpi_seconds: float = 0.0
    outside_seconds: float = 0.0
    children: dict[str, "Node"] = field(default_factory=dict)
    # The seconds by the file and line of its parent from which it was called.
    callers: dict[tuple[str, int], float] = field(default_factory=lambda: defaultdict(float))

    @property
    def seconds(self) -> float:
        return self.mpi_seconds + self.outside_seconds


def name_of(frame: Location) -> str:
    """Code that has no symbols goes by its file."""
    return frame.function or f"[{frame.module or 'unknown'}]"


def has_paths(ranks: Iterable[Rank]) -> bool:
    return any(rank.paths for rank in ranks)


def route_seconds(ranks: Sequence[Rank]) -> list[tuple[Route, float]]:
    """Without Init and Finalize, which are outside the observed time."""
    totals = defaultdict(float, path_totals(ranks))
    for rank in ranks:
        for path in () if rank.paths else _from_sites(rank):
            totals[path.function, path.stack] += path.seconds
    return [
        (_route(function, stack), seconds)
        for (function, stack), seconds in totals.items()
        if seconds > 0 and function not in LIFECYCLE_FUNCTIONS
    ]


def call_tree(routes: Iterable[tuple[Route, float]]) -> Node:
    """The root has no frame of its own."""
    root = Node(Location())
    for route, seconds in routes:
        line = [root]
        caller = root.frame
        for frame in route.steps:
            below, name = line[-1].children, name_of(frame)
            line.append(below.get(name) or below.setdefault(name, Node(frame)))
            if caller.file and caller.line:
                line[-1].callers[caller.file, caller.line] += seconds
            caller = frame
        for node in line:
            if route.function:
                node.mpi_seconds += seconds
            else:
                node.outside_seconds += seconds
    return root


def by_names(routes: Iterable[tuple[Route, float]]) -> Mapping[Route, float]:
    """Joins the routes that differ only in lines and addresses, which it drops."""
    totals: defaultdict[Route, float] = defaultdict(float)
    for route, seconds in routes:
        frames = (each if each is OTHER else _named(name_of(each)) for each in route.frames)
        totals[Route(tuple(frames), route.function)] += seconds
    return totals


def without_recursion(route: Route) -> Route:
    """Of a function that calls itself, only the innermost call."""
    following = [*map(name_of, route.frames[1:]), None]
    pairs = zip(route.frames, following, strict=True)
    return Route(tuple(frame for frame, name in pairs if name_of(frame) != name), route.function)


def evenly_chosen(ranks: Sequence[Rank], most: int) -> Sequence[Rank]:
    """The stride is odd, since roles often repeat with a power of two."""
    return ranks if len(ranks) <= most else ranks[:: (len(ranks) // most + 1) | 1]


@lru_cache(maxsize=1 << 16)
def _named(name: str) -> Location:
    return Location(function=name)


@lru_cache(maxsize=1 << 16)
def _route(function: str | None, stack: Stack | None) -> Route:
    frames: list[Location] = []
    for frame in trimmed(stack, function) if stack else ():
        if frame.function or not (frames and name_of(frames[-1]) == name_of(frame)):
            frames.append(frame)
    # Light paths outside MPI are joined under their caller.
    if frames[-1:] == [ELIDED] and not function:
        frames[-1] = OTHER
    if stack and stack.frames[-1:] == (ELIDED,) and frames[:1] != [ELIDED]:
        frames.insert(0, ELIDED)
    return Route(tuple(frames) or (OTHER,), function)


def _from_sites(rank: Rank) -> Iterator[CallPath]:
    """For a rank with no paths, what is known of them: their innermost frames."""
    for name, stats in rank.functions.items():
        sites = [site for site in stats.sites if site.seconds and site.location != Location()]
        yield from (CallPath(name, _cut(site.location), site.seconds or 0.0) for site in sites)
        rest = (stats.seconds or 0.0) - sum(site.seconds or 0.0 for site in sites)
        if rest > 1e-6:
            yield CallPath(name, None, rest)
    yield from (CallPath(None, _cut(hot.location), hot.seconds) for hot in rank.hot_functions)


@lru_cache(maxsize=4096)
def _cut(innermost: Location) -> Stack:
    return Stack([innermost, ELIDED])
