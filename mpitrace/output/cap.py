"""Keeps the number of series bounded, by folding the least significant functions into `other`."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping
from dataclasses import dataclass

OTHER = "other"

# A function with a series keeps it against one that weighs less than this many times as much.
_INCUMBENT_ADVANTAGE = 2.0
# A folded function stays so for this long, since a series that comes and goes has no rate.
_FOLDED_SECONDS = 600.0


@dataclass(frozen=True, slots=True)
class Request:
    """What one launch needs for one kind of detail."""

    weights: Mapping[str, float]
    series_per_function: int
    # What `other` takes, once any function is granted.
    series_for_other: int


class Allotment:
    """Chooses, scrape after scrape, the functions that get one kind of detail."""

    def __init__(self) -> None:
        self._granted: set[tuple[Hashable, str]] = set()
        self._folded_at: dict[tuple[Hashable, str], float] = {}

    def choose(
        self, requests: Mapping[Hashable, Request], room: float, now: float
    ) -> tuple[dict[Hashable, set[str]], float]:
        """The functions of each launch that fit in `room` series, and the room that is left."""
        self._folded_at = {
            key: at
            for key, at in self._folded_at.items()
            if key[0] in requests and now - at < _FOLDED_SECONDS
        }
        weights = {
            (launch, name): weight
            * (_INCUMBENT_ADVANTAGE if (launch, name) in self._granted else 1)
            for launch, request in requests.items()
            for name, weight in request.weights.items()
            if name != OTHER and (launch, name) not in self._folded_at
        }
        chosen: dict[Hashable, set[str]] = {launch: set() for launch in requests}
        for launch, name in sorted(
            weights, key=lambda key: (-weights[key], key not in self._granted)
        ):
            request = requests[launch]
            cost = request.series_per_function + (0 if chosen[launch] else request.series_for_other)
            if cost <= room:
                room -= cost
                chosen[launch].add(name)
        granted = {(launch, name) for launch, names in chosen.items() for name in names}
        self._folded_at.update(dict.fromkeys(self._granted - granted, now))
        self._granted = granted
        return chosen, room


class Splitter:
    """Gives each rise of a counter to its own series or to `other`, so that every rate is true.

    What a series has once been given stays there. Moving it would read as a burst of calls.
    """

    def __init__(self) -> None:
        self._kept: defaultdict[Hashable, dict[str, float]] = defaultdict(dict)
        self._given: defaultdict[Hashable, dict[str, float]] = defaultdict(dict)

    def split(
        self, counter: Hashable, totals: Mapping[str, float], named: Collection[str]
    ) -> dict[str, float]:
        kept, given = self._kept[counter], self._given[counter]
        for name, total in totals.items():
            rising, still = (kept, given) if name in named else (given, kept)
            # Rounding must not make it fall.
            rising[name] = max(total - still.get(name, 0), rising.get(name, 0))
        values = {name: kept[name] for name in totals if name in named}
        if given:
            values[OTHER] = sum(given.values())
        return values
