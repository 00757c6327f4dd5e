"""The ranks whose efficiency is judged, and the figures that the rules share."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from mpitrace.analysis.efficiency import efficiency, useful_shares
from mpitrace.analysis.result import Efficiency
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS, FunctionClass, function_class
from mpitrace.profile.model import Rank

# A cause that wastes less of the job's core time than this is not reported.
NOTABLE_SHARE = 0.1

_CONTENDED_SHARE = 0.2
_IDLE_SHARE = 0.3


@dataclass(frozen=True, slots=True)
class Workload:
    everyone: Sequence[Rank]
    # Those whose MPI time is known.
    ranks: Sequence[Rank]
    # Each rank's share of useful time.
    shares: Sequence[float]
    efficiency: Efficiency
    core_seconds: float
    # The ranks that often waited for a CPU. That makes any rank look slow, or late.
    contended: Sequence[Rank]
    # A master that serves these ranks, and is not judged with them.
    coordinator: Rank | None

    @property
    def contention_doubts(self) -> tuple[str, ...]:
        return ("how much of this comes of waiting for a CPU",) if self.contended else ()


def workload(ranks: Sequence[Rank], master: Rank | None = None) -> Workload:
    known = useful_shares(ranks)
    measured = [rank for rank, _ in known]
    return Workload(
        everyone=ranks,
        ranks=measured,
        shares=[share for _, share in known],
        efficiency=efficiency(measured),
        core_seconds=len(measured) * max((rank.observed_seconds for rank in measured), default=0.0),
        contended=[rank for rank in ranks if run_queue_share(rank) >= _CONTENDED_SHARE],
        coordinator=master,
    )


def is_between_two_ranks(function: str) -> bool:
    """Whether its time goes to messages of the kind that the matrix holds."""
    return function_class(function) in ("point-to-point", "wait", "one-sided")


def run_queue_share(rank: Rank) -> float:
    return (rank.inspection and rank.inspection.run_queue_share) or 0.0


def hidden_share(rank: Rank) -> float:
    """Time that no sample saw, and that may be all MPI's or all useful.

    Waiting for a CPU is left out, since it falls on both alike.
    """
    if rank.observed_seconds <= 0:
        return 0.0
    return max(rank.unobserved_seconds / rank.observed_seconds - run_queue_share(rank), 0.0)


def misses_calls(rank: Rank) -> bool:
    """Some functions were not traced, as under --functions, so time in them looks useful.

    Hooks then vouch neither for the MPI time nor for progress.
    """
    knows_progress = rank.last_progress_at is not None or rank.stalled_seconds is not None
    if rank.mpi_seconds_exact or knows_progress or rank.backend == "sample":
        return False
    # Samples stand in for probes that were shed.
    return all(stats.state != "sampled" for stats in rank.functions.values())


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
    sites = {site.location for each in theirs for site in each.sites}
    has_own_code = not theirs or (bool(stats.sites) and stats.sites[0].location not in sites)
    serves_all = (stats.calls or 0) >= 0.8 * sum(each.calls or 0 for each in theirs) > 0
    serves_all &= not any(each.calls_lower_bound for each in theirs)
    # A rank with no work in a halo exchange waits in the same place as the rest, and as often.
    return master if has_own_code or (serves_all and len(theirs) > 1) else None


@dataclass(frozen=True, slots=True)
class ClassTime:
    functions: set[str]
    # Those that spend the most in them.
    ranks: list[Rank]
    seconds: float
    wasted_seconds: float


def time_in_class(work: Workload, kind: FunctionClass) -> ClassTime | None:
    """None unless it is notable. What ranks spend waiting for a busier one is the imbalance's."""
    called = {name for rank in work.ranks for name in rank.functions}
    names = {name for name in called if function_class(name) == kind}
    spent = [
        sum(rank.functions[name].seconds or 0.0 for name in names & rank.functions.keys())
        for rank in work.ranks
    ]
    wasted = min(sum(spent), (1 - max(work.shares)) * work.core_seconds)
    if wasted <= 0 or wasted < NOTABLE_SHARE * work.core_seconds:
        return None
    half = max(spent) / 2
    ranks = [rank for rank, seconds in zip(work.ranks, spent, strict=True) if seconds >= half]
    return ClassTime(names, ranks, sum(spent), wasted)
