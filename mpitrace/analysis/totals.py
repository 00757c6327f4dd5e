"""A job's figures, summed over its ranks."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.coverage import Coverage
from mpitrace.profile.model import CallSite, FunctionStats, Job, Rank
from mpitrace.profile.values import Accuracy, Location, sum_accuracy

_Number = TypeVar("_Number", int, float)


@dataclass(frozen=True, slots=True)
class Spread:
    """One figure over the ranks that know it."""

    min: float
    mean: float
    max: float
    min_rank: str
    max_rank: str


@dataclass(frozen=True, slots=True)
class Total:
    """A sum is inexact if a term is inexact or unknown, and unknown if every term is."""

    calls: int | None
    seconds: float | None
    calls_accuracy: Accuracy
    seconds_exact: bool


@dataclass(frozen=True, slots=True)
class FunctionTotal(Total):
    name: str
    # Of each rank's seconds. A rank that watched the function and never called it spent none.
    spread: Spread | None
    # The calls that returned an error.
    errors: int | None
    errors_exact: bool

    @property
    def errors_accuracy(self) -> Accuracy:
        return "exact" if self.errors_exact else "lower_bound"


@dataclass(frozen=True, slots=True)
class SiteTotal(Total):
    function: str
    location: Location
    ranks: int
    # With the calls in flight.
    longest_seconds: float | None
    longest_accuracy: Accuracy


@dataclass(frozen=True, slots=True)
class HotTotal:
    location: Location
    seconds: float
    max_seconds: float
    max_rank: str


def ratio(part: float | None, whole: float) -> float | None:
    """Unknown if the part is, or if the whole is too small to measure."""
    return None if part is None or whole < 1e-9 else part / whole


def mpi_share(rank: Rank) -> float | None:
    return ratio(rank.mpi_seconds, rank.observed_seconds)


def by_share(ranks: Sequence[Rank]) -> list[Rank]:
    """Lowest MPI share first. Ranks with none are left out, unless no rank has one."""
    known = [rank for rank in ranks if mpi_share(rank) is not None]
    return sorted(known or ranks, key=lambda rank: mpi_share(rank) or 0.0)


def spread(labels: Sequence[str], values: Sequence[float | None]) -> Spread | None:
    known = [value for value in values if value is not None]
    if not known:
        return None
    low, high = min(known), max(known)
    mean = sum(known) / len(known)
    return Spread(low, mean, high, labels[values.index(low)], labels[values.index(high)])


def function_totals(job: Job) -> list[FunctionTotal]:
    """Most time first, then most calls; Init and Finalize last, being outside observed time."""
    # Rank by rank, as they lie in memory: a large job is far larger than the cache.
    sums: defaultdict[str, _FunctionSum] = defaultdict(_FunctionSum)
    for rank in job.ranks:
        for name, stats in rank.functions.items():
            sums[name].add(rank, stats)
    groups: defaultdict[Coverage, list[Rank]] = defaultdict(list)
    for rank in job.ranks:
        groups[rank.coverage].append(rank)
    for name, each in sums.items():
        for watched, ranks in groups.items() if each.callers < len(job.ranks) else ():
            each.add_absent(name, watched, [rank for rank in ranks if name not in rank.functions])
    totals = [each.total(name, len(job.ranks)) for name, each in sums.items()]
    totals.sort(key=lambda total: (total.name in LIFECYCLE_FUNCTIONS, *_weight(total), total.name))
    return totals


def without_calls(ranks: Iterable[Rank]) -> list[Rank]:
    """Those that reached Finalize with no other call seen, though every call was to be counted."""
    return [
        rank
        for rank in ranks
        if rank.state == "finalized"
        and rank.functions.keys() <= LIFECYCLE_FUNCTIONS
        and rank.coverage.has_counts
        and rank.coverage.patterns == ()
    ]


def site_totals(job: Job) -> list[SiteTotal]:
    """Most time first, without Init and Finalize."""
    sums: dict[tuple[object, ...], _SiteSum] = {}
    for rank in job.ranks:
        for name, stats in rank.functions.items():
            for site in () if name in LIFECYCLE_FUNCTIONS else stats.sites:
                key = site_key(name, site.location)
                if key not in sums:
                    sums[key] = _SiteSum(name, site.location)
                sums[key].add(rank, stats, site)
    return sorted((each.total() for each in sums.values()), key=_weight)


def site_key(function: str, at: Location) -> tuple[object, ...]:
    """Addresses of one source line are one site."""
    return (function, at.function, at.file, at.line) if at.line else (function, at)


def longest_call(
    rank: Rank, function: str, site: CallSite | None = None
) -> tuple[float | None, Accuracy]:
    """With the calls in flight. It is a lower bound if it is one, or if some were not timed."""
    stats = rank.functions[function]
    part, call = site or stats, rank.current_call
    in_flight = part.in_flight_seconds
    if (
        in_flight is None
        and call
        and call.function == function
        and (not site or site_key(function, site.location) == site_key(function, call.location))
    ):
        in_flight = call.seconds
    is_in_flight = (in_flight or 0.0) > (part.max_seconds or 0.0)
    seconds = in_flight if is_in_flight else part.max_seconds
    if stats.calls_may_be_high:
        return seconds, "estimated"
    is_exact = stats.seconds_exact and seconds is not None and not is_in_flight
    return seconds, "exact" if is_exact else "lower_bound"


def hot_totals(job: Job) -> list[HotTotal]:
    """The application's own functions, most time first."""
    seconds: defaultdict[object, float] = defaultdict(float)
    most: dict[object, tuple[float, Rank, Location]] = {}
    for rank in job.ranks:
        own: dict[object, float] = {}
        for hot in rank.hot_functions:
            at = hot.location
            key = (at.module, at.function or at.offset)
            seconds[key] += hot.seconds
            own[key] = own.get(key, 0.0) + hot.seconds
            if key not in most or own[key] > most[key][0]:
                most[key] = own[key], rank, at
    totals = (HotTotal(at, seconds[key], top, rank.label) for key, (top, rank, at) in most.items())
    return sorted(totals, key=lambda total: -total.seconds)


def missing_ranks(job: Job) -> list[range]:
    """The stretches of rank numbers that the job has and the profile lacks."""
    if job.size is None or any(rank.rank is None for rank in job.ranks):
        return []
    seen = sorted(rank.rank for rank in job.ranks if rank.rank is not None and rank.rank < job.size)
    gaps = zip([-1, *seen], [*seen, job.size], strict=True)
    return [range(before + 1, after) for before, after in gaps if after > before + 1]


def known_sum(values: Iterable[_Number | None]) -> _Number | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _weight(total: Total) -> tuple[float, int]:
    return -(total.seconds or 0.0), -(total.calls or 0)


@dataclass(slots=True)
class _FunctionSum:
    calls: int | None = None
    seconds: float = 0.0
    calls_accuracy: Accuracy = "exact"
    seconds_exact: bool = True
    callers: int = 0
    untimed_callers: int = 0
    unwatched_ranks: int = 0
    errors: int = 0
    unchecked_callers: int = 0
    least: tuple[float, str] = (math.inf, "")
    most: tuple[float, str] = (-math.inf, "")

    def add(self, rank: Rank, stats: FunctionStats) -> None:
        self.callers += 1
        if stats.errors is None:
            self.unchecked_callers += 1
        else:
            self.errors += stats.errors
        if stats.calls is not None:
            self.calls = (self.calls or 0) + stats.calls
        if stats.calls is None or not stats.calls_exact:
            self.calls_accuracy = sum_accuracy(self.calls_accuracy, stats.calls_accuracy)
        if stats.seconds is None or not stats.seconds_exact:
            self.seconds_exact = False
        if (seconds := stats.seconds) is None:
            self.untimed_callers += 1
            return
        self.seconds += seconds
        if seconds < self.least[0]:
            self.least = seconds, rank.label
        if seconds > self.most[0]:
            self.most = seconds, rank.label

    def add_absent(self, name: str, watched: Coverage, ranks: Sequence[Rank]) -> None:
        """Ranks whose figures lack the function, and that were all watched alike."""
        if not ranks:
            return
        if not watched.counts(name):
            self.calls_accuracy = sum_accuracy(self.calls_accuracy, "lower_bound")
            self.seconds_exact = False
        if not watched.watches(name):
            self.unwatched_ranks += len(ranks)
        else:
            self.least = 0.0, ranks[0].label

    def total(self, name: str, ranks: int) -> FunctionTotal:
        known = self.errors if self.unchecked_callers < self.callers else None
        errors = known, not self.unchecked_callers and self.calls_accuracy == "exact"
        if self.untimed_callers == self.callers:
            return FunctionTotal(self.calls, None, self.calls_accuracy, False, name, None, *errors)
        mean = self.seconds / (ranks - self.untimed_callers - self.unwatched_ranks)
        over_ranks = Spread(self.least[0], mean, self.most[0], self.least[1], self.most[1])
        figures = (self.calls, self.seconds, self.calls_accuracy, self.seconds_exact)
        return FunctionTotal(*figures, name, over_ranks, *errors)


@dataclass(slots=True)
class _SiteSum:
    function: str
    location: Location
    calls: int | None = None
    seconds: float | None = None
    calls_accuracy: Accuracy = "exact"
    seconds_exact: bool = True
    longest: tuple[float, Accuracy] = (0.0, "unknown")
    ranks: int = 0
    latest_rank: Rank | None = None

    def add(self, rank: Rank, stats: FunctionStats, site: CallSite) -> None:
        if rank is not self.latest_rank:
            self.ranks += 1
            self.latest_rank = rank
        if site.calls is not None:
            self.calls = (self.calls or 0) + site.calls
        if site.seconds is not None:
            self.seconds = (self.seconds or 0.0) + site.seconds
        if site.calls is None or not stats.calls_exact:
            term = "lower_bound" if site.calls is None else stats.calls_accuracy
            self.calls_accuracy = sum_accuracy(self.calls_accuracy, term)
        if site.seconds is None or not stats.seconds_exact:
            self.seconds_exact = False
        seconds, accuracy = longest_call(rank, self.function, site)
        if seconds and seconds > self.longest[0]:
            self.longest = seconds, accuracy

    def total(self) -> SiteTotal:
        figures = (self.calls, self.seconds, self.calls_accuracy, self.seconds_exact)
        seconds, accuracy = self.longest
        if accuracy == "exact" and not self.seconds_exact:
            accuracy = "lower_bound"
        longest = seconds or None, accuracy
        return SiteTotal(*figures, self.function, self.location, self.ranks, *longest)
