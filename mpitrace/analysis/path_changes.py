"""What changed between two runs, by call path. Figures are estimates, and means over ranks."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from mpitrace.analysis.call_tree import (
    OTHER,
    Node,
    Route,
    by_names,
    call_tree,
    name_of,
    route_seconds,
    without_recursion,
)
from mpitrace.analysis.totals import difference, ratio
from mpitrace.profile.model import Rank
from mpitrace.profile.values import ELIDED

# A run may hide a path that it lacks in `other`, if that has this share of the path's time.
_MAY_HIDE = 0.5


@dataclass(frozen=True, slots=True)
class PathUsage:
    seconds: float | None = None
    share: float | None = None


@dataclass(frozen=True, slots=True)
class PathChange:
    route: Route
    baseline: PathUsage
    current: PathUsage
    seconds_change: float | None
    share_change: float | None


class ChangeTree:
    """The current run's tree, with the baseline's node for each. It has only the known changes."""

    def __init__(self, changes: Iterable[PathChange], stretch: float = 1.0) -> None:
        """`stretch` scales the baseline's seconds."""
        known = [each for each in changes if each.seconds_change is not None]
        self.root = call_tree((each.route, each.current.seconds or 0.0) for each in known)
        before = call_tree((each.route, stretch * (each.baseline.seconds or 0.0)) for each in known)
        self.baseline = dict(_twins(self.root, before))


class _Side:
    """One run's paths, from the ranks that have any."""

    def __init__(self, everyone: Iterable[Rank]) -> None:
        ranks = [rank for rank in everyone if rank.paths]
        totals = by_names((without_recursion(r), s) for r, s in route_seconds(ranks))
        self.seconds = {route: seconds / len(ranks) for route, seconds in totals.items()}
        self._observed = ratio(sum(rank.observed_seconds for rank in ranks), len(ranks)) or 0.0
        self._coverages = {rank.coverage for rank in ranks}
        self._unplaced = _unplaced(self.seconds)

    def usage(self, route: Route, in_the_other: float) -> PathUsage:
        seconds = self.seconds.get(route)
        if seconds is None and self._would_show(route, in_the_other):
            seconds = 0.0
        return PathUsage(seconds, ratio(seconds, self._observed))

    def _would_show(self, route: Route, seconds: float) -> bool:
        if route.function is None:
            is_watched = None in self._unplaced
        else:
            is_watched = all(each.watches(route.function) for each in self._coverages)
        may_be_hidden = self._unplaced.get(route.function, 0.0) > _MAY_HIDE * seconds
        return bool(self._coverages) and is_watched and not may_be_hidden


def path_changes(
    baseline: Iterable[Rank], current: Iterable[Rank], by_seconds: bool
) -> Sequence[PathChange]:
    """The largest first, in seconds or else in shares, and then the unknown ones."""
    before, after = _Side(baseline), _Side(current)
    changes = []
    for route in {**before.seconds, **after.seconds}:
        old = before.usage(route, after.seconds.get(route, 0.0))
        new = after.usage(route, before.seconds.get(route, 0.0))
        seconds, share = difference(old.seconds, new.seconds), difference(old.share, new.share)
        # These hold other paths in each run.
        if route.is_other or (_is_cut(route) and not (old.seconds and new.seconds)):
            seconds = share = None
        changes.append(PathChange(route, old, new, seconds, share))

    def size(change: PathChange) -> tuple[bool, float]:
        known = change.seconds_change if by_seconds else change.share_change
        unknown = change.current.seconds or change.baseline.seconds or 0.0
        return known is not None, unknown if known is None else abs(known)

    return sorted(changes, key=size, reverse=True)


def _is_cut(route: Route) -> bool:
    return name_of(route.frames[0]) == ELIDED.function


def _unplaced(seconds: Mapping[Route, float]) -> dict[str | None, float]:
    """For each function that has paths, the time whose outermost callers are not known."""
    totals = dict.fromkeys((route.function for route in seconds), 0.0)
    for route, spent in seconds.items():
        if route.frames == (OTHER,) or _is_cut(route):
            totals[route.function] += spent
    return totals


def _twins(node: Node, other: Node) -> Iterator[tuple[Node, Node]]:
    yield node, other
    for name, child in node.children.items():
        yield from _twins(child, other.children[name])
