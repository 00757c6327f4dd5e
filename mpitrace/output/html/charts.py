"""The figures behind the page's charts. Their size does not grow with the job's."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from operator import attrgetter
from types import SimpleNamespace
from typing import get_args

from mpitrace.analysis import matrix, traffic
from mpitrace.analysis.matrix import Flow, Matrix
from mpitrace.analysis.totals import by_share, ratio
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS, FunctionClass, function_class
from mpitrace.profile.model import Checkpoint, Job, Rank

TIME_KINDS = (*get_args(FunctionClass), "application", "unknown")

_BANDS = 32
_EXTREMES = 4
_COLUMNS = 60
_MATRIX_BANDS = 64
_LINKS = 10
_SITES = 100
# A heat map's colours span at least this factor, so that near-equal cells look near-equal.
_LEAST_CONTRAST = 10
_TOTALS = attrgetter("observed_seconds", "mpi_seconds", "unobserved_seconds")


@dataclass(frozen=True, slots=True)
class Row:
    # Why the rank is shown, in a job too large to show whole.
    group: str
    rank: Rank
    # The MPI share in each step of time, where it is known.
    steps: list[float | None]
    # Shares of the observed time, by TIME_KINDS.
    parts: dict[str, float]


@dataclass(frozen=True, slots=True)
class RankChart:
    rows: list[Row]
    # The length of all the steps together, or None if no rank has a history.
    seconds: float | None


@dataclass(frozen=True, slots=True)
class HeatMap:
    grid: Matrix
    # The weights at the two ends of a logarithmic scale.
    lightest: float
    heaviest: float

    def shade(self, flow: Flow) -> float:
        weight = max(self.grid.weight(flow), self.lightest)
        return math.log(weight / self.lightest) / math.log(self.heaviest / self.lightest)


def rank_chart(job: Job) -> RankChart:
    shown = _shown_ranks(job.ranks)
    histories = [_history(rank) for _, rank in shown]
    edges = _step_edges(histories)
    rows = [
        Row(group, rank, _steps(history, edges), _parts(rank))
        for (group, rank), history in zip(shown, histories, strict=True)
    ]
    return RankChart(rows, edges[-1] - edges[0] if edges else None)


def histograms(job: Job, functions: Sequence[str]) -> dict[str, list[tuple[int, int]]]:
    """By function, pairs of an exponent and a number of calls, over the same exponents in each."""
    calls: defaultdict[str, Counter[int]] = defaultdict(Counter)
    for name in functions:
        for rank in job.ranks:
            stats = rank.functions.get(name)
            for exponent, number in stats.histogram if stats else ():
                if number:
                    calls[name][exponent] += number
    used = [exponent for counter in calls.values() for exponent in counter]
    exponents = range(min(used, default=0), max(used, default=0) + 1)
    return {name: [(at, calls[name][at]) for at in exponents] for name in calls}


def extrapolated(job: Job) -> set[str]:
    """Hot polls, whose untimed calls the recorder puts in the bucket of the latest timed one."""
    recorded = (rank for rank in job.ranks if rank.backend == "native")
    return {n for rank in recorded for n, each in rank.functions.items() if each.state == "counted"}


def messages(job: Job, functions: Sequence[traffic.Volume]) -> SimpleNamespace:
    sites = traffic.site_volumes(job.ranks)
    used = {at for each in (*functions, *sites) for at, calls in each.histogram.items() if calls}
    grid = matrix.matrix(job.ranks, _MATRIX_BANDS)
    return SimpleNamespace(
        functions=functions,
        sites=sites[:_SITES],
        sites_left_out=len(sites[_SITES:]),
        # The exponents that every size histogram spans.
        exponents=range(min(used, default=0), max(used, default=0) + 1),
        heat_map=_heat_map(grid) if grid else None,
        busiest=matrix.busiest(job.ranks, _LINKS, translated=True),
        untranslated=matrix.busiest(job.ranks, _LINKS, translated=False),
    )


def _heat_map(grid: Matrix) -> HeatMap:
    heaviest = max(grid.heaviest, 2)
    lightest = min(*map(grid.weight, grid.cells.values()), heaviest / _LEAST_CONTRAST)
    return HeatMap(grid, max(lightest, 1), heaviest)


def _shown_ranks(ranks: Sequence[Rank]) -> list[tuple[str, Rank]]:
    """Of a large job, typical ranks and also the extremes, which any mean would hide."""
    if len(ranks) <= _BANDS + 2 * _EXTREMES:
        return [("", rank) for rank in ranks]
    size = math.ceil(len(ranks) / _BANDS)
    bands = [by_share(ranks[first : first + size]) for first in range(0, len(ranks), size)]
    ordered = by_share(ranks)
    return [
        *(("The lowest shares", rank) for rank in ordered[:_EXTREMES]),
        *((f"The median of every {size:,} ranks", band[len(band) // 2]) for band in bands),
        *(("The highest shares", rank) for rank in ordered[-_EXTREMES:]),
    ]


def _history(rank: Rank) -> list[Checkpoint]:
    """Checkpoints at distinct times, from the rank's start to its end."""
    if not rank.history:
        return []
    points = list(rank.history)
    if rank.started_at is not None:
        points.insert(0, Checkpoint(rank.started_at, 0.0, 0.0))
    if rank.ended_at is not None:
        points.append(Checkpoint(rank.ended_at, *_TOTALS(rank)))
    return sorted({point.at: point for point in points}.values(), key=lambda point: point.at)


def _step_edges(histories: list[list[Checkpoint]]) -> list[float]:
    drawn = [history for history in histories if len(history) > 1]
    if not drawn:
        return []
    start, end = min(each[0].at for each in drawn), max(each[-1].at for each in drawn)
    steps = min(max(map(len, drawn)) - 1, _COLUMNS)
    return [start + (end - start) * step / steps for step in range(steps + 1)]


def _steps(history: list[Checkpoint], edges: list[float]) -> list[float | None]:
    totals = [_totals_at(history, edge) for edge in edges]
    return [
        _share(before, after) if before and after else None for before, after in pairwise(totals)
    ]


def _share(before: list[float], after: list[float]) -> float | None:
    """Unknown if the rank was mostly out of sight, when little MPI time would mean nothing."""
    observed, mpi, unobserved = (late - early for early, late in zip(before, after, strict=True))
    return None if unobserved > observed / 2 else ratio(mpi, observed)


def _totals_at(history: list[Checkpoint], at: float) -> list[float] | None:
    """The observed, MPI and unobserved seconds, interpolated."""
    if len(history) < 2:
        return None
    index = bisect_left(history, at, 1, len(history) - 1, key=lambda point: point.at)
    before, after = history[index - 1], history[index]
    if before.mpi_seconds is None or after.mpi_seconds is None:
        return None
    part = min(max((at - before.at) / (after.at - before.at), 0.0), 1.0)
    return [
        early + part * (late - early)
        for early, late in zip(_TOTALS(before), _TOTALS(after), strict=True)
    ]


def _parts(rank: Rank) -> dict[str, float]:
    if rank.mpi_seconds is None or rank.observed_seconds <= 0:
        return {"unknown": 1.0}
    seconds = dict.fromkeys(TIME_KINDS, 0.0)
    for name, stats in rank.functions.items():
        if name not in LIFECYCLE_FUNCTIONS:
            seconds[function_class(name)] += stats.seconds or 0.0
    # Functions add up the time of every thread, while MPI time is the busiest thread's.
    in_functions = sum(seconds.values())
    if in_functions > max(rank.mpi_seconds, 0.0):
        seconds = {kind: part * rank.mpi_seconds / in_functions for kind, part in seconds.items()}
    else:
        seconds["other"] += rank.mpi_seconds - in_functions
    seconds["application"] = rank.observed_seconds - rank.mpi_seconds - rank.unobserved_seconds
    seconds["unknown"] = rank.unobserved_seconds
    return {kind: part / rank.observed_seconds for kind, part in seconds.items() if part > 0}
