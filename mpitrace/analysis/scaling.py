"""One program at several sizes. Each figure is relative to the median of the smallest size."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from operator import attrgetter
from statistics import median
from typing import Generic, TypeVar

from mpitrace.analysis.call_tree import Route, by_names, route_seconds, without_recursion
from mpitrace.analysis.efficiency import efficiency
from mpitrace.analysis.path_changes import path_changes
from mpitrace.analysis.totals import known_sum, ratio
from mpitrace.analysis.whole_run import LEAST_SECONDS, WholeRun
from mpitrace.errors import ProfileError
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.model import Job, Profile

_Name = TypeVar("_Name", str, Route)

# What loses less than this share of the largest size's time is not named.
_NOTABLE_SHARE = 0.01
_MOST_PATHS = 100


@dataclass(frozen=True, slots=True)
class Measures:
    """Of a run or, as medians, of a size. The factors are POP's, and None is unknown.

    global_efficiency = parallel_efficiency * computation_scalability
    """

    wall_seconds: float
    # A rank's mean time between Init and Finalize: that which is observed, and that in pauses.
    observed_seconds: float
    paused_seconds: float
    # By wall time without the pauses. In weak scaling, the speed-up counts the larger problem.
    speedup: float
    efficiency: float
    global_efficiency: float | None
    computation_scalability: float | None
    parallel_efficiency: float | None
    load_balance: float | None
    communication_efficiency: float | None
    serialization_efficiency: float | None
    transfer_efficiency: float | None
    factors_exact: bool


@dataclass(frozen=True, slots=True)
class Size:
    ranks: int
    runs: Sequence[tuple[WholeRun, Measures]]
    median: Measures

    def range_of(self, measure: str) -> tuple[float, float]:
        values = [getattr(measures, measure) for _, measures in self.runs]
        return min(values), max(values)


@dataclass(frozen=True, slots=True)
class Growth(Generic[_Name]):
    name: _Name
    # A rank's mean time at each size.
    seconds: tuple[float | None, ...]
    # At the largest size, over what perfect scaling would give.
    excess_seconds: float
    seconds_exact: bool


@dataclass(frozen=True, slots=True)
class Scaling:
    is_weak: bool
    # The smallest first.
    sizes: Sequence[Size]
    # The largest excess first.
    functions: Sequence[Growth[str]]
    paths: Sequence[Growth[Route]]

    @property
    def runs(self) -> list[WholeRun]:
        return [run for size in self.sizes for run, _ in size.runs]


def runs_in(profiles: Iterable[tuple[str, Profile]]) -> list[WholeRun]:
    """Joins the files of one run's nodes. Runs whose launches share a name stay apart."""
    found: list[tuple[str, Job]] = []
    for source, profile in profiles:
        if not profile.jobs:
            raise ProfileError(f"{source} has no rank.", "Give a profile of a job that was traced.")
        for job in profile.jobs:
            for index, (first, known) in enumerate(found):
                if joined := _joined(known, job):
                    found[index] = first, joined
                    break
            else:
                found.append((source, job))
    return [WholeRun(*each) for each in found]


def scaling(runs: Sequence[WholeRun], is_weak: bool) -> Scaling:
    """Raises ProfileError for runs that are no such study."""
    by_size = attrgetter("size")
    groups = [list(group) for _, group in groupby(sorted(runs, key=by_size), by_size)]
    _check(runs, groups)
    base, last = groups[0], groups[-1]
    base_seconds, base_useful = median(map(_seconds, base)), _median(map(_useful_seconds, base))

    def ideal_share(run: WholeRun) -> float:
        """Of a rank's time at the smallest size."""
        return 1.0 if is_weak else base[0].size / run.size

    def measures(run: WholeRun) -> Measures:
        factors, useful = efficiency(run.job.ranks), _useful_seconds(run)
        scaled = base_seconds * ideal_share(run) / _seconds(run)
        computation = ratio(base_useful and base_useful * ideal_share(run), useful or 0.0)
        parallel = factors.parallel
        return Measures(
            *(run.wall_seconds, run.observed_seconds, run.paused_seconds),
            speedup=scaled * run.size / base[0].size,
            efficiency=scaled,
            global_efficiency=None if parallel is None else computation and computation * parallel,
            computation_scalability=computation,
            parallel_efficiency=parallel,
            load_balance=factors.load_balance,
            communication_efficiency=factors.communication,
            serialization_efficiency=factors.serialization,
            transfer_efficiency=factors.transfer,
            factors_exact=factors.exact and useful is not None,
        )

    def growing(
        names: Iterable[_Name],
        seconds_in: Callable[[WholeRun, _Name], float | None],
        is_exact: Callable[[_Name], bool],
    ) -> list[Growth[_Name]]:
        found, least = [], _NOTABLE_SHARE * median(map(_seconds, last))
        for name in names:
            times = tuple(_median(seconds_in(run, name) for run in group) for group in groups)
            if times[0] is not None and times[-1] is not None:
                # More ranks cannot shorten Init or Finalize, so only their growth counts.
                share = 1.0 if name in LIFECYCLE_FUNCTIONS else ideal_share(last[0])
                excess = times[-1] - times[0] * share
                found += [Growth(name, times, excess, is_exact(name))] * (excess >= least)
        return sorted(found, key=lambda each: -each.excess_seconds)

    sizes = []
    for group in groups:
        measured = [(run, measures(run)) for run in group]
        sizes.append(Size(group[0].size, measured, _medians([each for _, each in measured])))
    functions = growing(
        sorted({name for run in last for name in run.function_seconds}),
        WholeRun.seconds_in,
        lambda name: all(run.has_exact_seconds(name) for run in runs),
    )
    paths = {id(run): _path_seconds(run) for run in runs}
    few, many = ([rank for run in group for rank in run.job.ranks] for group in (base, last))
    changes = path_changes(few, many, by_seconds=True)
    routes = growing(
        (change.route for change in changes if change.seconds_change is not None),
        lambda run, route: paths[id(run)].get(route, 0.0) if paths[id(run)] else None,
        lambda _: False,
    )
    return Scaling(is_weak, sizes, functions, routes[:_MOST_PATHS])


def _joined(known: Job, job: Job) -> Job | None:
    if (known.job_id, known.launch, known.size) != (job.job_id, job.launch, job.size):
        return None
    ranks = {rank.label: rank for rank in known.ranks}
    process = attrgetter("host", "pid", "started_at", "ended_at")
    if any(process(ranks.setdefault(rank.label, rank)) != process(rank) for rank in job.ranks):
        return None
    return replace(known, ranks=tuple(ranks.values()))


def _check(runs: Sequence[WholeRun], groups: Sequence[Sequence[WholeRun]]) -> None:
    programs = {run.program: run.source for run in reversed(runs) if run.program}
    if len(programs) > 1:
        some = " and ".join(f"{name} in {source}" for name, source in sorted(programs.items())[:2])
        raise ProfileError(
            f"these are runs of different programs: {some}.",
            "Give --scaling the runs of one program.",
        )
    if len(groups) < 2:
        raise ProfileError(
            f"--scaling needs runs of at least two sizes, and has only one size: {runs[0].size:,}.",
            "Add a run with another number of ranks. --baseline compares two runs of one size.",
        )


def _seconds(run: WholeRun) -> float:
    return max(run.wall_seconds - run.paused_seconds, run.observed_seconds)


def _useful_seconds(run: WholeRun) -> float | None:
    """A rank's mean. None also if it is too little to divide by."""
    in_mpi = [rank.mpi_seconds for rank in run.job.ranks]
    useful = run.observed_seconds - (known_sum(in_mpi) or 0.0) / run.size
    return None if None in in_mpi or useful < LEAST_SECONDS else useful


def _path_seconds(run: WholeRun) -> dict[Route, float]:
    ranks = [rank for rank in run.job.ranks if rank.paths]
    totals = by_names((without_recursion(route), each) for route, each in route_seconds(ranks))
    return {route: seconds / len(ranks) for route, seconds in totals.items()}


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def _medians(every: Sequence[Measures]) -> Measures:
    names = (name for name in Measures.__dataclass_fields__ if name != "factors_exact")
    medians = {name: _median(map(attrgetter(name), every)) for name in names}
    return replace(every[0], factors_exact=all(each.factors_exact for each in every), **medians)  # type: ignore[arg-type]
