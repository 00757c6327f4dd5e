"""The plots of a scaling study. Positions are shares of the axes, from the lower left."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from mpitrace.analysis.scaling import Scaling
from mpitrace.output.scaling import FACTORS
from mpitrace.output.wording import duration

_FUNCTIONS = 5
_MOST_TICKS = 5
# Labels on the axis of ranks are at least this far apart.
_LABEL_GAP = 0.12
_IDEAL = "Ideal"


class Point(NamedTuple):
    x: float
    y: float
    title: str


class Line(NamedTuple):
    name: str
    points: list[Point]
    is_ideal: bool


@dataclass(frozen=True, slots=True)
class Plot:
    title: str
    lines: list[Line]
    # The x, the lowest y and the highest y of each size's repeats.
    ranges: list[tuple[float, float, float]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def plots(study: Scaling) -> list[Plot]:
    ranks, first = [size.ranks for size in study.sizes], study.sizes[0]

    def medians(measure: str) -> list[float | None]:
        return [getattr(size.median, measure) for size in study.sizes]

    def measured(
        title: str, measure: str, ideal: Sequence[float], spell: Callable[[float], str]
    ) -> Plot:
        ranges = [size.range_of(measure) for size in study.sizes]
        return _plot(title, ranks, {title: medians(measure), _IDEAL: ideal}, spell, ranges)

    factors = [each / first.ranks for each in ranks]
    ideal = [first.median.wall_seconds / (1 if study.is_weak else each) for each in factors]
    pop = {FACTORS[name]: medians(name) for name in list(FACTORS)[:5]}
    functions = {each.name: each.seconds for each in study.functions[:_FUNCTIONS]}
    every = [
        measured("Wall time", "wall_seconds", ideal, duration),
        measured("Speed-up", "speedup", factors, "{:.3g}".format),
        _plot("POP factors", ranks, pop, "{:.0%}".format),
        _plot("A rank's time in the functions that scale worst", ranks, functions, duration),
    ]
    return [plot for plot in every if plot.lines]


def _plot(
    title: str,
    ranks: Sequence[int],
    series: Mapping[str, Sequence[float | None]],
    spell: Callable[[float], str],
    ranges: Sequence[tuple[float, float]] = (),
) -> Plot:
    """The axis of ranks is logarithmic."""
    xs = [math.log(each / ranks[0]) / math.log(ranks[-1] / ranks[0]) for each in ranks]
    values = [value or 0.0 for each in (*series.values(), *ranges) for value in each]
    ticks = _ticks(max([*values, 1e-9]))
    top, lines = ticks[-1], []
    for name, each in series.items():
        points = [
            Point(x, value / top, f"{name} at {size:,}: {spell(value)}")
            for x, size, value in zip(xs, ranks, each, strict=True)
            if value is not None
        ]
        lines += [Line(name, points, name == _IDEAL)] * bool(points)
    x_ticks: list[tuple[float, str]] = []
    for x, size in zip(reversed(xs), reversed(ranks), strict=True):
        if not x_ticks or x_ticks[-1][0] - x >= _LABEL_GAP:
            x_ticks.append((x, f"{size:,}"))
    bars = [(x, low / top, high / top) for x, (low, high) in zip(xs, ranges, strict=False)]
    y_ticks = [(tick / top, spell(tick)) for tick in ticks]
    return Plot(title, lines, [bar for bar in bars if bar[1] < bar[2]], x_ticks, y_ticks)


def _ticks(highest: float) -> list[float]:
    """Round numbers from 0 to at least `highest`."""
    power = 10.0 ** math.floor(math.log10(highest / _MOST_TICKS))
    step = next(power * each for each in (1, 2, 5, 10, 20) if power * each * _MOST_TICKS >= highest)
    return [step * at for at in range(math.ceil(highest / step - 1e-9) + 1)]
