"""The figures behind the page's part on messages. Their size does not grow with the job's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from mpitrace.analysis import matrix, traffic
from mpitrace.analysis.matrix import Flow, Link, Matrix
from mpitrace.analysis.traffic import Volume
from mpitrace.profile.model import Job

_BANDS = 64
_LINKS = 10
_SITES = 100
# The colours span at least this factor, so that near-equal cells look near-equal.
_LEAST_CONTRAST = 10


@dataclass(frozen=True, slots=True)
class HeatMap:
    grid: Matrix
    # The weights at the two ends of a logarithmic scale.
    lightest: float
    heaviest: float

    def shade(self, flow: Flow) -> float:
        weight = max(self.grid.weight(flow), self.lightest)
        return math.log(weight / self.lightest) / math.log(self.heaviest / self.lightest)


@dataclass(frozen=True, slots=True)
class Data:
    functions: Sequence[Volume]
    sites: list[Volume]
    sites_left_out: int
    # The exponents that every size histogram spans.
    exponents: range
    heat_map: HeatMap | None
    busiest: list[Link]
    untranslated: list[Link]


def data(job: Job, functions: Sequence[Volume]) -> Data:
    sites = traffic.site_volumes(job.ranks)
    used = {at for each in (*functions, *sites) for at, calls in each.histogram.items() if calls}
    grid = matrix.matrix(job.ranks, _BANDS)
    return Data(
        functions,
        sites[:_SITES],
        len(sites[_SITES:]),
        range(min(used, default=0), max(used, default=0) + 1),
        _heat_map(grid) if grid else None,
        matrix.busiest(job.ranks, _LINKS, translated=True),
        matrix.busiest(job.ranks, _LINKS, translated=False),
    )


def _heat_map(grid: Matrix) -> HeatMap:
    heaviest = max(grid.heaviest, 2)
    lightest = min(*map(grid.weight, grid.cells.values()), heaviest / _LEAST_CONTRAST)
    return HeatMap(grid, max(lightest, 1), heaviest)
