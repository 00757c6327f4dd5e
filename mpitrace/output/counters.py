"""Counters that only rise, fed by snapshots whose totals may fall, vanish or come back.

Each process's highest totals are remembered, and only what exceeds them is added to a series.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

from mpitrace.analysis.totals import known_sum
from mpitrace.profile.model import FunctionStats, Job, Payload, Rank

# Bucket bounds, as powers of two of nanoseconds: from 1.024 us to 1.07 s, a factor of 4 apart.
BOUND_EXPONENTS = range(10, 31, 2)
_BUCKET_OF_EXPONENT = [sum(bound <= power for bound in BOUND_EXPONENTS) for power in range(64)]
# Likewise of bytes. A bucket holds the sizes below its power: under 16 B, and so on to 16 MiB.
SIZE_EXPONENTS = range(4, 25, 2)
_BUCKET_OF_SIZE = [sum(bound < power for bound in SIZE_EXPONENTS) for power in range(64)]

_RANK_FIGURES = (
    "mpi_seconds",
    "observed_seconds",
    "unobserved_seconds",
    "overhead_seconds",
    "dropped_records",
)
# The kernel's `Usage` has the seconds of each.
CPU_STATES = ("user", "kernel", "run_queue")


@dataclass(slots=True)
class FunctionCounters:
    """Totals of one function. A figure that was never known is None."""

    calls: float | None = None
    seconds: float | None = None
    timed_seconds: float = 0.0
    buckets: list[int] = field(default_factory=lambda: [0] * (len(BOUND_EXPONENTS) + 1))
    errors: float | None = None
    sent_bytes: float | None = None
    fetched_bytes: float | None = None
    unsized_calls: float | None = None
    size_buckets: list[int] = field(default_factory=list)

    @property
    def moved_bytes(self) -> float:
        return (self.sent_bytes or 0) + (self.fetched_bytes or 0)

    def raise_to(self, stats: FunctionStats, total: "FunctionCounters") -> None:
        """Takes each of `stats`' figures that is higher, and adds the rise to `total`."""
        if stats.calls is not None and (self.calls is None or stats.calls > self.calls):
            total.calls = (total.calls or 0) + (stats.calls - (self.calls or 0))
            self.calls = stats.calls
        if stats.seconds is not None and (self.seconds is None or stats.seconds > self.seconds):
            total.seconds = (total.seconds or 0.0) + (stats.seconds - (self.seconds or 0.0))
            self.seconds = stats.seconds
        if stats.timed_seconds > self.timed_seconds:
            total.timed_seconds += stats.timed_seconds - self.timed_seconds
            self.timed_seconds = stats.timed_seconds
        _raise_buckets(self.buckets, total.buckets, stats.histogram, _BUCKET_OF_EXPONENT)
        if stats.errors is not None and stats.errors != self.errors:
            self._raise("errors", stats.errors, total)
        if stats.payload:
            self._raise_payload(stats.payload, total)

    def _raise_payload(self, payload: Payload, total: "FunctionCounters") -> None:
        self._raise("unsized_calls", payload.unsized_calls, total)
        if payload.sized_calls or not payload.unsized_calls:
            self._raise("sent_bytes", payload.sent_bytes, total)
            self._raise("fetched_bytes", payload.fetched_bytes, total)
        for each in (self, total):
            each.size_buckets = each.size_buckets or [0] * (len(SIZE_EXPONENTS) + 1)
        _raise_buckets(self.size_buckets, total.size_buckets, payload.histogram, _BUCKET_OF_SIZE)

    def _raise(self, figure: str, value: int, total: "FunctionCounters") -> None:
        highest = getattr(self, figure) or 0
        setattr(total, figure, (getattr(total, figure) or 0) + max(value - highest, 0))
        setattr(self, figure, max(value, highest))


def _raise_buckets(
    own: list[int], total: list[int], histogram: Iterable[tuple[int, int]], bucket_of: list[int]
) -> None:
    counts = [0] * len(own)
    for exponent, number in histogram:
        counts[bucket_of[exponent]] += number
    if counts != own:
        for index, highest in enumerate(own):
            if counts[index] > highest:
                total[index] += counts[index] - highest
                own[index] = counts[index]


@dataclass(slots=True)
class _Process:
    figures: dict[str, float] = field(default_factory=dict)
    functions: defaultdict[str, FunctionCounters] = field(
        default_factory=lambda: defaultdict(FunctionCounters)
    )
    first_start: float | None = None
    observed_at_first_start: float = 0.0

    def seconds_before_init(self, rank: Rank) -> float:
        """What was exported as observed before Init was seen, which moved the rank's start."""
        if rank.started_at is None:
            return 0.0
        if self.first_start is None or rank.started_at <= self.first_start:
            self.first_start, self.observed_at_first_start = rank.started_at, rank.observed_seconds
        return min(rank.started_at - self.first_start, self.observed_at_first_start)


class LaunchCounters:
    """The counters of one launch. A rank that has left keeps its last values."""

    def __init__(self) -> None:
        self.functions: defaultdict[str, FunctionCounters] = defaultdict(FunctionCounters)
        # By rank label, then by process: a rank that is restarted goes on in the same series.
        self.ranks: defaultdict[str, defaultdict[tuple[str, int], _Process]] = defaultdict(
            lambda: defaultdict(_Process)
        )
        # The labels of the ranks that are traced with `--messages`.
        self.senders: set[str] = set()

    def update(self, job: Job) -> None:
        for rank in job.ranks:
            process = self.ranks[rank.label][rank.host, rank.pid]
            if rank.coverage.has_arguments:
                self.senders.add(rank.label)
            values = {figure: getattr(rank, figure) for figure in _RANK_FIGURES}
            # Waiting for it to catch up would hold observed time still while MPI time rises.
            values["observed_seconds"] += process.seconds_before_init(rank)
            if rank.surroundings:
                usage = rank.surroundings.usage
                values |= {state: getattr(usage, f"{state}_seconds") for state in CPU_STATES}
            for figure, value in values.items():
                if value is not None:
                    process.figures[figure] = max(value, process.figures.get(figure, 0))
            for name, stats in rank.functions.items():
                process.functions[name].raise_to(stats, self.functions[name])

    def rank_figure(self, label: str, figure: str) -> float | None:
        return known_sum(process.figures.get(figure) for process in self.ranks[label].values())

    def rank_functions(self, label: str, figure: str) -> dict[str, float]:
        totals: dict[str, float] = {}
        for process in self.ranks[label].values():
            for name, value in figures(process.functions, figure).items():
                totals[name] = totals.get(name, 0) + value
        return totals


def figures(functions: dict[str, FunctionCounters], figure: str) -> dict[str, float]:
    """One figure by function, where it is known."""
    return {
        name: value
        for name, each in functions.items()
        if (value := getattr(each, figure)) is not None
    }
