"""What happened between two snapshots."""

from collections import defaultdict
from dataclasses import dataclass

from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.model import FunctionStats, Job, Payload, Profile, Rank
from mpitrace.profile.values import Accuracy, sum_accuracy

_UNCALLED = FunctionStats(calls=0, seconds=0.0)


@dataclass(frozen=True, slots=True)
class RankInterval:
    rank: Rank
    share: float | None


@dataclass(frozen=True, slots=True)
class FunctionInterval:
    name: str
    # Of the time of all ranks, and by all ranks together.
    share: float | None
    calls_per_second: float | None
    calls_accuracy: Accuracy
    seconds_exact: bool
    # Whether its calls move data and their arguments are read.
    has_payload: bool
    bytes_per_second: float | None
    bytes_accuracy: Accuracy
    errors: int


@dataclass(frozen=True, slots=True)
class Interval:
    job: Job
    ranks: list[RankInterval]
    # The functions that were in use, busiest first.
    functions: list[FunctionInterval]

    @property
    def errors(self) -> int:
        return sum(function.errors for function in self.functions)


@dataclass(slots=True)
class _Growth:
    calls: int | None = None
    seconds: float | None = None
    calls_accuracy: Accuracy = "exact"
    # On the ranks where the function has no probe: the calls that were still seen, and the sum of
    # the briefly measured rates, which is None if a rank has none.
    unprobed_calls: int = 0
    unprobed_rate: float | None = 0.0
    seconds_exact: bool = True
    has_payload: bool = False
    bytes: int | None = None
    bytes_accuracy: Accuracy = "exact"
    errors: int = 0

    def add(self, before: FunctionStats, now: FunctionStats, span: float) -> None:
        calls = 0
        if now.calls is not None and before.calls is not None:
            calls = max(now.calls - before.calls, 0)
            self.calls = (self.calls or 0) + calls
        if now.state == "sampled" or now.calls_per_second:
            self.unprobed_calls += calls
            # A brief count that saw no call is no measure of a function that is in use.
            if now.calls_per_second and self.unprobed_rate is not None:
                self.unprobed_rate += now.calls_per_second
            else:
                self.unprobed_rate = None
        if now.seconds is not None and before.seconds is not None:
            seconds = max(now.seconds - before.seconds, 0.0)
            # Samples arrive late and in batches, so an interval can get more than its own.
            seconds = seconds if now.seconds_exact else min(seconds, span)
            self.seconds = (self.seconds or 0.0) + seconds
        if now.calls is None or not now.calls_exact:
            self.calls_accuracy = sum_accuracy(self.calls_accuracy, now.calls_accuracy)
        self.seconds_exact &= now.seconds_exact and now.seconds is not None
        self.errors += max((now.errors or 0) - (before.errors or 0), 0)
        if now.payload:
            self._add_payload(before.payload or Payload(), now.payload)

    def call_rate(self, seconds: float) -> tuple[float | None, Accuracy]:
        if self.unprobed_rate:
            probed = (self.calls or 0) - self.unprobed_calls
            return probed / seconds + self.unprobed_rate, "estimated"
        return None if self.calls is None else self.calls / seconds, self.calls_accuracy

    def _add_payload(self, before: Payload, now: Payload) -> None:
        self.has_payload = True
        sizes: Accuracy = "exact" if now.unsized_calls <= before.unsized_calls else "lower_bound"
        self.bytes_accuracy = sum_accuracy(self.bytes_accuracy, self.calls_accuracy, sizes)
        if sizes == self.calls_accuracy == "exact" or now.sized_calls > before.sized_calls:
            moved = now.sent_bytes - before.sent_bytes + now.fetched_bytes - before.fetched_bytes
            self.bytes = (self.bytes or 0) + max(moved, 0)


def measure(before: Profile, now: Profile) -> list[Interval]:
    earlier = {(job.launch, rank.label): rank for job, rank in before.each_rank()}
    return [
        _job(job, [earlier.get((job.launch, rank.label)) for rank in job.ranks]) for job in now.jobs
    ]


def _job(job: Job, earlier: list[Rank | None]) -> Interval:
    ranks, spans = [], []
    growth: defaultdict[str, _Growth] = defaultdict(_Growth)
    for rank, before in zip(job.ranks, earlier, strict=True):
        span = rank.observed_seconds - (before.observed_seconds if before else 0.0)
        mpi_before = before.mpi_seconds if before else 0.0
        share = None
        if span > 0 and rank.mpi_seconds is not None and mpi_before is not None:
            share = min(max((rank.mpi_seconds - mpi_before) / span, 0.0), 1.0)
        ranks.append(RankInterval(rank, share))
        if span <= 0:
            continue
        spans.append(span)
        functions_before = before.functions if before else {}
        for name, stats in rank.functions.items():
            old = functions_before.get(name, _UNCALLED)
            if stats.calls != old.calls or stats.seconds != old.seconds or stats.calls_per_second:
                growth[name].add(old, stats, span)
    functions = [
        FunctionInterval(
            name,
            None if grown.seconds is None else grown.seconds / sum(spans),
            *grown.call_rate(max(spans)),
            grown.seconds_exact,
            grown.has_payload,
            None if grown.bytes is None else grown.bytes / max(spans),
            grown.bytes_accuracy,
            grown.errors,
        )
        for name, grown in growth.items()
        if name not in LIFECYCLE_FUNCTIONS
    ]
    functions.sort(key=lambda each: (-(each.share or 0.0), -(each.calls_per_second or 0)))
    return Interval(job, ranks, functions)
