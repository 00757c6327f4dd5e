"""The data that a job's calls moved, summed over its ranks. It needs `--messages`."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mpitrace.analysis.totals import ratio
from mpitrace.profile.model import CallSite, FunctionStats, Payload, Rank
from mpitrace.profile.payloads import PayloadSum
from mpitrace.profile.values import Accuracy, Location, line_key, sum_accuracy

# The names of the calls that return before their data has moved, in any letter case.
STARTS_ONLY = (
    "[^_]*_((i|file_i|start|pready|r?(put|get|accumulate)|fetch_and|compare_and).*"
    "|.*_(init|begin|enqueue)(_c)?)"
)


@dataclass(slots=True)
class Volume(PayloadSum):
    """What the calls to one function moved, from one place or from all."""

    function: str = ""
    location: Location | None = None
    seconds: float | None = 0.0
    seconds_exact: bool = True
    # A lower bound if some calls were not seen at all, as while a function was sampled.
    calls_accuracy: Accuracy = "exact"

    @property
    def bytes(self) -> int | None:
        return self.sent_bytes + self.fetched_bytes if self.sized_calls or self.exact else None

    @property
    def exact(self) -> bool:
        return self.accuracy == "exact"

    @property
    def accuracy(self) -> Accuracy:
        """Of the bytes."""
        return sum_accuracy(self.calls_accuracy, "lower_bound" if self.unsized_calls else "exact")

    @property
    def mean_bytes(self) -> float | None:
        """Of the calls that were sized, and so an estimate unless `exact`."""
        return ratio(self.bytes, self.sized_calls)

    @property
    def unsized_share(self) -> float | None:
        return ratio(self.unsized_calls, self.sized_calls + self.unsized_calls)

    @property
    def bandwidth(self) -> float | None:
        """Bytes over the time in the calls, waiting included: what one rank gets.

        Unknown where the time covers calls that the bytes do not, beyond a few.
        """
        is_alike = self.calls_accuracy == "exact" and (self.unsized_share or 0.0) <= 0.01
        if not (is_alike and has_bandwidth(self.function)) or self.seconds is None:
            return None
        return ratio(self.bytes, self.seconds)

    def add(self, stats: FunctionStats, part: FunctionStats | CallSite) -> None:
        """`part` is the function's figures or one of its sites'. With no payload, it is unsized."""
        self.add_payload(part.payload or Payload(unsized_calls=part.calls or 0))
        if self.seconds is not None:
            self.seconds = None if part.seconds is None else self.seconds + part.seconds
        self.seconds_exact &= stats.seconds_exact
        if part.calls is None or not stats.calls_exact:
            term = "lower_bound" if part.calls is None else stats.calls_accuracy
            self.calls_accuracy = sum_accuracy(self.calls_accuracy, term)


def has_bandwidth(function: str) -> bool:
    """A call that only starts a transfer takes a time that says nothing about it."""
    return not re.fullmatch(STARTS_ONLY, function, re.IGNORECASE)


def has_messages(ranks: Iterable[Rank]) -> bool:
    return any(rank.coverage.has_arguments for rank in ranks)


def function_volumes(ranks: Sequence[Rank]) -> list[Volume]:
    """Most bytes first. A rank that ran without `--messages` adds calls of unknown size."""
    volumes = {name: Volume(name) for name in _moving_functions(ranks)}
    for rank in ranks if volumes else ():
        for name, stats in rank.functions.items():
            if name in volumes and (stats.payload or not rank.coverage.has_arguments):
                volumes[name].add(stats, stats)
    return _ordered(volumes.values())


def site_volumes(ranks: Sequence[Rank]) -> list[Volume]:
    """Most bytes first."""
    moving = _moving_functions(ranks)
    volumes: dict[object, Volume] = {}
    for rank in ranks if moving else ():
        for name, stats in rank.functions.items():
            for site in stats.sites if name in moving else ():
                if site.payload or not rank.coverage.has_arguments:
                    key = name, line_key(site.location)
                    if key not in volumes:
                        volumes[key] = Volume(name, site.location)
                    volumes[key].add(stats, site)
    return _ordered(volumes.values())


def whole(volumes: Sequence[Volume]) -> Volume:
    """Has no time."""
    total = Volume(seconds=None, calls_accuracy=sum_accuracy(*(v.calls_accuracy for v in volumes)))
    for each in volumes:
        total.add_payload(each.payload())
    return total


def _moving_functions(ranks: Sequence[Rank]) -> set[str]:
    return {
        name
        for rank in ranks
        if rank.coverage.has_arguments
        for name, stats in rank.functions.items()
        if stats.payload
    }


def _ordered(volumes: Iterable[Volume]) -> list[Volume]:
    """Those with no call that moved data stay out."""
    used = (each for each in volumes if each.sized_calls or not each.exact)
    return sorted(used, key=lambda each: (-(each.bytes or 0), -each.unsized_calls, each.function))
