"""The ranks whose efficiency is judged, and the figures that the rules share."""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from statistics import fmean

from mpitrace.analysis.arrivals import Split, split_collectives
from mpitrace.analysis.efficiency import efficiency, useful_shares
from mpitrace.analysis.finding import Finding, Unknown, Verdict
from mpitrace.analysis.places import UserPlace
from mpitrace.analysis.resources import run_queue_share as run_queue_share
from mpitrace.analysis.sites import costliest_site
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS, FunctionClass, function_class
from mpitrace.profile.model import Rank
from mpitrace.profile.values import line_key

# A cause that wastes less of the job's core time than this is not reported.
NOTABLE_SHARE = 0.1
# A rank that spends this much of its time in the run queue is short of a CPU.
CONTENDED_SHARE = 0.2

_IDLE_SHARE = 0.3
_NOTABLE_HIDDEN_SHARE = 0.05


class Waste(Finding, kw_only=True):
    """A finding about a job that makes progress."""

    verdict: Verdict = "inefficient"
    # Where most of the time is lost.
    site: UserPlace | None = None


class Workload:
    """`coordinator` is a master that serves the ranks, and is not judged with them."""

    def __init__(self, everyone: Sequence[Rank], coordinator: Rank | None = None) -> None:
        self.everyone, self.coordinator = everyone, coordinator
        # Those whose MPI time is known, with their shares of useful time and without.
        self.useful = useful_shares(everyone)
        self.ranks = ranks = [rank for rank, _ in self.useful]
        self.untimed_count = len(everyone) - len(ranks)
        self.busiest_share = max((share for _, share in self.useful), default=0.0)
        self.efficiency = efficiency(ranks)
        self.core_seconds = len(ranks) * max((rank.observed_seconds for rank in ranks), default=0.0)
        self.misses_calls = any(map(misses_calls, ranks))
        # The ranks that often waited for a CPU. That makes any rank look slow, or late.
        self.contended = [rank for rank in everyone if run_queue_share(rank) >= CONTENDED_SHARE]
        self.contention_unknowns: Sequence[Unknown] = ["contention"] if self.contended else []

    @cached_property
    def collectives(self) -> Split | None:
        return split_collectives([*self.everyone, *filter(None, [self.coordinator])])

    @property
    def notable_hidden_share(self) -> float:
        share = fmean(map(hidden_share, self.ranks)) if self.ranks else 0.0
        return share if share >= _NOTABLE_HIDDEN_SHARE else 0.0

    def notable_waste(self, mpi_seconds: float) -> float:
        """The part of some MPI time that is not a wait for a busier rank, or 0 if that is small."""
        wasted = min(mpi_seconds, (1 - self.busiest_share) * self.core_seconds)
        return wasted if wasted >= NOTABLE_SHARE * self.core_seconds else 0.0


def is_between_two_ranks(function: str) -> bool:
    """Whether its time goes to messages of the kind that the matrix holds."""
    return function_class(function) in ("point-to-point", "wait", "one-sided")


def hidden_share(rank: Rank) -> float:
    """Time that no sample saw, and that may be all MPI's or all useful.

    Waiting for a CPU is left out, since it falls on both alike.
    """
    if rank.observed_seconds <= 0:
        return 0.0
    return max(rank.unobserved_seconds / rank.observed_seconds - run_queue_share(rank), 0.0)


def misses_calls(rank: Rank) -> bool:
    """Whether time in MPI may pass for useful time, as under --functions."""
    # Stack samples see every function, also where they stand in for probes that were shed.
    is_sampled = any(stats.state == "sampled" for stats in rank.functions.values())
    # Hooks that miss functions vouch neither for the MPI time nor for progress.
    knows_progress = rank.last_progress_at is not None or rank.stalled_seconds is not None
    return rank.coverage.has_counts and not (is_sampled or rank.mpi_seconds_exact or knows_progress)


def coordinator(ranks: Sequence[Rank]) -> Rank | None:
    """The master of a master-worker program, whose job it is to wait for the others' messages."""
    idle = [rank for rank, share in useful_shares(ranks) if share < _IDLE_SHARE]
    if len(idle) != 1 or len(ranks) < 3:
        return None
    [master] = idle
    workers = [rank for rank in ranks if rank is not master]
    seconds = Counter({name: stats.seconds or 0.0 for name, stats in master.functions.items()})
    name = next((n for n, _ in seconds.most_common() if n not in LIFECYCLE_FUNCTIONS), "")
    if function_class(name) not in ("point-to-point", "wait", "poll"):
        return None
    stats = master.functions[name]
    theirs = [worker.functions[name] for worker in workers if name in worker.functions]
    sites = {line_key(site.location) for each in theirs for site in each.sites}
    has_own_code = not theirs or (
        bool(stats.sites) and line_key(stats.sites[0].location) not in sites
    )
    serves_all = (stats.calls or 0) >= 0.8 * sum(each.calls or 0 for each in theirs) > 0
    serves_all &= not any(each.calls_lower_bound for each in theirs)
    # A rank with no work in a halo exchange waits in the same place as the rest, and as often.
    return master if has_own_code or (serves_all and len(theirs) > 1) else None


def time_in_class(
    work: Workload, kind: FunctionClass
) -> tuple[float, list[Rank], UserPlace | None]:
    """The seconds in such functions, the ranks that spend the most there, and at which site."""
    called = {name for rank in work.ranks for name in rank.functions}
    names = {name for name in called if function_class(name) == kind}
    spent = [seconds_in(rank, names) for rank in work.ranks]
    half = max(spent) / 2
    ranks = [rank for rank, seconds in zip(work.ranks, spent, strict=True) if seconds >= half]
    return sum(spent), ranks, costliest_site(ranks, names)


def seconds_in(rank: Rank, functions: set[str]) -> float:
    return sum(stats.seconds or 0.0 for name, stats in rank.functions.items() if name in functions)
