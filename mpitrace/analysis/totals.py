"""A job's figures, summed over its ranks."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import TypeVar

from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.coverage import Coverage
from mpitrace.profile.model import CallSite, FunctionStats, Job, Rank
from mpitrace.profile.packed_functions import own_figures
from mpitrace.profile.values import Accuracy, line_key, sum_accuracy

_Number = TypeVar("_Number", int, float)


@dataclass(frozen=True, slots=True)
class Spread:
    """One figure over the ranks that know it."""

    min: float
    mean: float
    max: float
    min_rank: str
    max_rank: str


@dataclass(slots=True, kw_only=True)
class Total:
    """A sum is inexact if a term is inexact or unknown, and unknown if every term is."""

    calls: int | None = None
    seconds: float | None = None
    calls_accuracy: Accuracy = "exact"
    seconds_exact: bool = True
    # How many made such calls.
    ranks: int = 0

    def _add(self, stats: FunctionStats, part: FunctionStats | CallSite) -> None:
        if part.calls is not None:
            self.calls = (self.calls or 0) + part.calls
        if part.seconds is not None:
            self.seconds = (self.seconds or 0.0) + part.seconds
        if part.calls is None or not stats.calls_exact:
            term = "lower_bound" if part.calls is None else stats.calls_accuracy
            self.calls_accuracy = sum_accuracy(self.calls_accuracy, term)
        if part.seconds is None or not stats.seconds_exact:
            self.seconds_exact = False


@dataclass(slots=True)
class FunctionTotal(Total):
    name: str
    # The calls that returned an error.
    errors: int | None = None
    # Of the ranks on which it has no probe now.
    calls_per_second: list[float] = field(default_factory=list)
    _knows_all_errors: bool = True
    # The ranks whose seconds are known, and the two extremes among them.
    _timed_ranks: int = 0
    _least: tuple[float, str] = (math.inf, "")
    _most: tuple[float, str] = (-math.inf, "")

    @property
    def spread(self) -> Spread | None:
        """Of each rank's seconds. A rank that watched the function and never called it has 0."""
        if self.seconds is None:
            return None
        (least, least_rank), (most, most_rank) = self._least, self._most
        return Spread(least, self.seconds / self._timed_ranks, most, least_rank, most_rank)

    @property
    def errors_accuracy(self) -> Accuracy:
        is_exact = self._knows_all_errors and self.calls_accuracy == "exact"
        return "exact" if is_exact else "lower_bound"

    def add(self, rank: Rank, stats: FunctionStats) -> None:
        self._add(stats, stats)
        self.ranks += 1
        if stats.calls_per_second:
            self.calls_per_second.append(stats.calls_per_second)
        if stats.errors is None:
            self._knows_all_errors = False
        else:
            self.errors = (self.errors or 0) + stats.errors
        if (seconds := stats.seconds) is not None:
            self._timed_ranks += 1
            if seconds < self._least[0]:
                self._least = seconds, rank.label
            if seconds > self._most[0]:
                self._most = seconds, rank.label

    def add_absent(self, coverage: Coverage, ranks: Sequence[Rank]) -> None:
        """Ranks whose figures lack the function, and that were all watched alike."""
        if not coverage.counts(self.name):
            self.calls_accuracy = sum_accuracy(self.calls_accuracy, "lower_bound")
            self.seconds_exact = False
        if coverage.watches(self.name):
            self._timed_ranks += len(ranks)
            self._least = 0.0, ranks[0].label


def ratio(part: float | None, whole: float) -> float | None:
    """Unknown if the part is, or if the whole is too small to measure."""
    return None if part is None or whole < 1e-9 else part / whole


def difference(before: float | None, after: float | None) -> float | None:
    return None if before is None or after is None else after - before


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
    totals: dict[str, FunctionTotal] = {}
    groups: defaultdict[Coverage, list[Rank]] = defaultdict(list)
    for rank in job.ranks:
        groups[rank.coverage].append(rank)
        for name, stats in own_figures(rank.functions).items():
            if name not in totals:
                totals[name] = FunctionTotal(name)
            totals[name].add(rank, stats)
    for name, total in totals.items():
        for coverage, ranks in groups.items() if total.ranks < len(job.ranks) else ():
            if absent := [rank for rank in ranks if name not in rank.functions]:
                total.add_absent(coverage, absent)
    return sorted(
        totals.values(),
        key=lambda each: (each.name in LIFECYCLE_FUNCTIONS, _weight(each), each.name),
    )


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
        and (not site or line_key(site.location) == line_key(call.location))
    ):
        in_flight = call.seconds
    is_in_flight = (in_flight or 0.0) > (part.max_seconds or 0.0)
    seconds = in_flight if is_in_flight else part.max_seconds
    if stats.calls_may_be_high:
        return seconds, "estimated"
    is_exact = stats.seconds_exact and seconds is not None and not is_in_flight
    return seconds, "exact" if is_exact else "lower_bound"


def missing_ranks(job: Job) -> list[range]:
    """The stretches of rank numbers that the job has and the profile lacks."""
    if job.size is None or any(rank.rank is None for rank in job.ranks):
        return []
    return missing_runs((rank.rank for rank in job.ranks if rank.rank is not None), job.size)


def missing_runs(numbers: Iterable[int], size: int) -> list[range]:
    gaps = pairwise([-1, *sorted(number for number in numbers if number < size), size])
    return [range(before + 1, after) for before, after in gaps if after > before + 1]


def known_sum(values: Iterable[_Number | None]) -> _Number | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _weight(total: Total) -> tuple[float, int]:
    return -(total.seconds or 0.0), -(total.calls or 0)
