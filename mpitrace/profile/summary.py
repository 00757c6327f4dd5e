"""A job's figures, summed over its ranks."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TypeVar

from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.model import CallSite, FunctionStats, Job, Rank
from mpitrace.profile.values import Location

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
    calls_exact: bool
    seconds_exact: bool


@dataclass(frozen=True, slots=True)
class FunctionTotal(Total):
    name: str
    # Of each rank's seconds. A rank that never made the call spent none.
    spread: Spread | None
    # The calls that returned an error.
    errors: int | None
    errors_exact: bool


@dataclass(frozen=True, slots=True)
class SiteTotal(Total):
    function: str
    location: Location
    ranks: int
    max_seconds: float | None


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
    totals = [each.total(name, job.ranks) for name, each in sums.items()]
    totals.sort(key=lambda total: (total.name in LIFECYCLE_FUNCTIONS, *_weight(total), total.name))
    return totals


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
    calls_exact: bool = True
    seconds_exact: bool = True
    callers: int = 0
    untimed_callers: int = 0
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
            self.calls_exact = False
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

    def total(self, name: str, ranks: Sequence[Rank]) -> FunctionTotal:
        known = self.errors if self.unchecked_callers < self.callers else None
        errors = known, not self.unchecked_callers
        if self.untimed_callers == self.callers:
            return FunctionTotal(self.calls, None, self.calls_exact, False, name, None, *errors)
        least = self.least
        if self.callers < len(ranks):
            least = 0.0, next(rank.label for rank in ranks if name not in rank.functions)
        mean = self.seconds / (len(ranks) - self.untimed_callers)
        over_ranks = Spread(least[0], mean, self.most[0], least[1], self.most[1])
        figures = (self.calls, self.seconds, self.calls_exact, self.seconds_exact)
        return FunctionTotal(*figures, name, over_ranks, *errors)


@dataclass(slots=True)
class _SiteSum:
    function: str
    location: Location
    calls: int | None = None
    seconds: float | None = None
    calls_exact: bool = True
    seconds_exact: bool = True
    max_seconds: float | None = None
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
            self.calls_exact = False
        if site.seconds is None or not stats.seconds_exact:
            self.seconds_exact = False
        if site.max_seconds is not None and site.max_seconds > (self.max_seconds or 0.0):
            self.max_seconds = site.max_seconds

    def total(self) -> SiteTotal:
        figures = (self.calls, self.seconds, self.calls_exact, self.seconds_exact)
        return SiteTotal(*figures, self.function, self.location, self.ranks, self.max_seconds)
