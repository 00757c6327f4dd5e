"""The figures behind the page's part on messages. Their size does not grow with the job's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from types import SimpleNamespace

from mpitrace.analysis import matrix, traffic
from mpitrace.analysis.matrix import Flow, Matrix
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


def data(job: Job, functions: Sequence[Volume]) -> SimpleNamespace:
    sites = traffic.site_volumes(job.ranks)
    used = {at for each in (*functions, *sites) for at, calls in each.histogram.items() if calls}
    grid = matrix.matrix(job.ranks, _BANDS)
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
