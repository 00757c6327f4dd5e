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


@dataclass(slots=True)
class FunctionInterval:
    """The calls of all ranks together."""

    name: str
    # The time that was observed: the longest on one rank, and the sum over the ranks.
    span: float
    summed_spans: float
    calls: int | None = None
    seconds: float | None = None
    counts_accuracy: Accuracy = "exact"
    # On the ranks where the function has no probe: the calls that were still seen, and the sum of
    # the briefly measured rates, which is None if a rank has none.
    unprobed_calls: int = 0
    unprobed_rate: float | None = 0.0
    seconds_exact: bool = True
    # Whether its calls move data and their arguments are read.
    has_payload: bool = False
    bytes: int | None = None
    bytes_accuracy: Accuracy = "exact"
    errors: int = 0

    @property
    def share(self) -> float | None:
        return None if self.seconds is None else self.seconds / self.summed_spans

    @property
    def calls_per_second(self) -> float | None:
        if self.unprobed_rate:
            return ((self.calls or 0) - self.unprobed_calls) / self.span + self.unprobed_rate
        return None if self.calls is None else self.calls / self.span

    @property
    def calls_accuracy(self) -> Accuracy:
        return "estimated" if self.unprobed_rate else self.counts_accuracy

    @property
    def bytes_per_second(self) -> float | None:
        return None if self.bytes is None else self.bytes / self.span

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
            self.counts_accuracy = sum_accuracy(self.counts_accuracy, now.calls_accuracy)
        self.seconds_exact &= now.seconds_exact and now.seconds is not None
        self.errors += max((now.errors or 0) - (before.errors or 0), 0)
        if now.payload:
            self._add_payload(before.payload or Payload(), now.payload)

    def _add_payload(self, before: Payload, now: Payload) -> None:
        self.has_payload = True
        sizes: Accuracy = "exact" if now.unsized_calls <= before.unsized_calls else "lower_bound"
        self.bytes_accuracy = sum_accuracy(self.bytes_accuracy, self.counts_accuracy, sizes)
        if sizes == self.counts_accuracy == "exact" or now.sized_calls > before.sized_calls:
            moved = now.sent_bytes - before.sent_bytes + now.fetched_bytes - before.fetched_bytes
            self.bytes = (self.bytes or 0) + max(moved, 0)


@dataclass(frozen=True, slots=True)
class Interval:
    job: Job
    ranks: list[RankInterval]
    # The functions that were in use, busiest first.
    functions: list[FunctionInterval]

    @property
    def errors(self) -> int:
        return sum(function.errors for function in self.functions)


def measure(before: Profile, now: Profile) -> list[Interval]:
    earlier = {(job.launch, rank.label): rank for job, rank in before.each_rank()}
    return [
        _job(job, [earlier.get((job.launch, rank.label)) for rank in job.ranks]) for job in now.jobs
    ]


def _job(job: Job, earlier: list[Rank | None]) -> Interval:
    ranks, spans = [], []
    changes: defaultdict[str, list[tuple[FunctionStats, FunctionStats, float]]] = defaultdict(list)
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
                changes[name].append((old, stats, span))
    used = [name for name in changes if name not in LIFECYCLE_FUNCTIONS]
    functions = [FunctionInterval(name, max(spans), sum(spans)) for name in used]
    for function in functions:
        for change in changes[function.name]:
            function.add(*change)
    functions.sort(key=lambda each: (-(each.share or 0.0), -(each.calls_per_second or 0)))
    return Interval(job, ranks, functions)
