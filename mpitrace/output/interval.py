"""What happened between two snapshots."""

from collections import defaultdict
from dataclasses import dataclass

from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.model import FunctionStats, Job, Payload, Profile, Rank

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
    calls_per_second: int | None
    calls_exact: bool
    seconds_exact: bool
    # Whether its calls move data and their arguments are read.
    has_payload: bool
    bytes_per_second: float | None
    bytes_exact: bool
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
    calls_exact: bool = True
    seconds_exact: bool = True
    has_payload: bool = False
    bytes: int | None = None
    bytes_exact: bool = True
    errors: int = 0

    def add(self, before: FunctionStats, now: FunctionStats) -> None:
        if now.calls is not None and before.calls is not None:
            self.calls = (self.calls or 0) + max(now.calls - before.calls, 0)
        if now.seconds is not None and before.seconds is not None:
            self.seconds = (self.seconds or 0.0) + max(now.seconds - before.seconds, 0.0)
        self.calls_exact &= now.calls_exact and now.calls is not None
        self.seconds_exact &= now.seconds_exact and now.seconds is not None
        self.errors += max((now.errors or 0) - (before.errors or 0), 0)
        if now.payload:
            self._add_payload(before.payload or Payload(), now.payload)

    def _add_payload(self, before: Payload, now: Payload) -> None:
        self.has_payload = True
        is_exact = now.unsized_calls <= before.unsized_calls and self.calls_exact
        self.bytes_exact &= is_exact
        if is_exact or now.sized_calls > before.sized_calls:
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
            if stats.calls != old.calls or stats.seconds != old.seconds:
                growth[name].add(old, stats)
    functions = [
        FunctionInterval(
            name,
            None if grown.seconds is None else grown.seconds / sum(spans),
            None if grown.calls is None else round(grown.calls / max(spans)),
            grown.calls_exact,
            grown.seconds_exact,
            grown.has_payload,
            None if grown.bytes is None else grown.bytes / max(spans),
            grown.bytes_exact,
            grown.errors,
        )
        for name, grown in growth.items()
        if name not in LIFECYCLE_FUNCTIONS
    ]
    functions.sort(key=lambda each: (-(each.share or 0.0), -(each.calls_per_second or 0)))
    return Interval(job, ranks, functions)
