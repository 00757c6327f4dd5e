"""The kinds of panel. Each shows a missing value as unknown, and never as zero."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from string import ascii_uppercase
from typing import TypeVar

from grafana_foundation_sdk.builders import common, dashboard, heatmap, prometheus, timeseries
from grafana_foundation_sdk.builders import stat as stats
from grafana_foundation_sdk.builders import table as tables
from grafana_foundation_sdk.models import common as style
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from .page import DATASOURCE

# Colours, each with the value from which it holds.
Scale = Sequence[tuple[float | None, str]]
PLAIN: Scale = ((None, "text"),)
EFFICIENCY: Scale = ((None, "text"), (0, "red"), (0.6, "orange"), (0.8, "green"))
TROUBLE: Scale = ((None, "text"), (1, "red"))

SHARE = "percentunit"
ACCURACY = {0: "exact", 1: "estimated"}
COUNT_ACCURACY = {**ACCURACY, 2: "a lower bound", 3: "unknown"}
STALL = {0: "computing", 1: "hang or serial phase", 2: "all blocked in MPI"}

_Panel = TypeVar("_Panel", stats.Panel, tables.Panel, timeseries.Panel, heatmap.Panel)


@dataclass(frozen=True)
class Column:
    title: str
    query: str
    unit: str = "short"
    words: Mapping[int, str] | None = None
    missing: str = "unknown"


def stat(
    title: str,
    description: str,
    query: str,
    unit: str = "short",
    scale: Scale = PLAIN,
    words: Mapping[int, str] | None = None,
    width: int = 4,
) -> stats.Panel:
    steps = [model.Threshold(value, color) for value, color in scale]
    return (
        _frame(stats.Panel(), title, description, width, 4)
        .with_target(_query(0, query).instant())
        .unit(unit)
        .mappings(_mappings(words))
        .thresholds(dashboard.ThresholdsConfig().mode(model.ThresholdsMode.ABSOLUTE).steps(steps))
        .graph_mode(style.BigValueGraphMode.NONE)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
    )


def graph(
    title: str,
    description: str,
    queries: Mapping[str, str],
    unit: str = "short",
    width: int = 12,
    stacked: bool = False,
) -> timeseries.Panel:
    """`queries` are by legend."""
    legend = common.VizLegendOptions().show_legend(True).display_mode(style.LegendDisplayMode.LIST)
    panel = (
        _over_time(_frame(timeseries.Panel(), title, description, width, 8), queries)
        .unit(unit)
        .min(0)
        .legend(legend.placement(style.LegendPlacement.BOTTOM))
    )
    if stacked:
        panel.stacking(common.StackingConfig().mode(style.StackingMode.NORMAL)).fill_opacity(60)
    return panel


def share_map(title: str, description: str, legend: str, query: str) -> heatmap.Panel:
    """A row for each series, coloured from 0 to 100%."""
    colors = heatmap.HeatmapColorOptions().mode(HeatmapColorMode.SCHEME).scheme("Viridis")
    return (
        _over_time(_frame(heatmap.Panel(), title, description, 24, 11), {legend: query})
        .unit(SHARE)
        .calculate(False)
        .color(colors.steps(64).min(0).max(1))
        .rows_frame(heatmap.RowsHeatmapOptions().layout(style.HeatmapCellLayout.UNKNOWN))
        .cell_values(heatmap.CellValues().unit(SHARE))
        .cell_gap(0)
        # Grafana hides zeros by default, and they would pass for unknown.
        .filter_values(heatmap.FilterValueRange().le(-1))
        .mode(style.TooltipDisplayMode.SINGLE)
        .show_legend()
    )


def table(
    title: str,
    description: str,
    labels: Mapping[str, str],
    columns: Sequence[Column],
    links: Mapping[str, dashboard.DashboardLink] | None = None,
    width: int = 24,
    ascending: bool = False,
    empty: str = "None",
) -> tables.Panel:
    """Rows are joined on the labels that all queries share, and sorted by the first column.

    `labels` gives the heading of each label. A column with no title only supplies labels.
    """
    panel = _frame(tables.Panel(), title, description, width, 9).no_value(empty).filterable(True)
    headings = dict(labels)
    for label, heading in labels.items():
        # As a number, the launch 4812.10 would become 4812.1, in the cell and in its link.
        settings: dict[str, object] = {"unit": "string", "noValue": "-"}
        if links and label in links:
            settings["links"] = [links[label].build()]
        panel.override_by_name(heading, _properties(settings))
    for index, column in enumerate(columns):
        panel.with_target(_query(index, column.query).instant().format(PromQueryFormat.TABLE))
        if column.title:
            field = f"Value #{ascii_uppercase[index]}" if len(columns) > 1 else "Value"
            headings[field] = column.title
            settings = {
                "unit": column.unit,
                "noValue": column.missing,
                "mappings": _mappings(column.words),
            }
            panel.override_by_name(column.title, _properties(settings))
    steps: dict[str, object] = {
        "merge": {},
        "filterFieldsByName": {"include": {"names": list(headings)}},
        "organize": {
            "indexByName": {field: index for index, field in enumerate(headings)},
            "renameByName": headings,
        },
    }
    for name, options in steps.items():
        panel.with_transformation(model.DataTransformerConfig(name, options=options))
    order = common.TableSortByFieldState().display_name(columns[0].title).desc(not ascending)
    return panel.sort_by([order])


def cell(label: str) -> str:
    """For a link: the label's value in the row that was clicked."""
    return f"__data.fields.{label}"


def mean(series: str) -> str:
    return f"avg_over_time({series}[$__range])"


def total(series: str) -> str:
    """The sum over the time range, in minutes times the series' unit."""
    return f"sum_over_time({series}[$__range:1m])"


def top(count: int, series: str, on: str, pick: str = "topk", by: str = "avg") -> str:
    """The series that are highest over the time range: the same ones all along it."""
    return f"{series} and on ({on}) {pick}({count}, {by}_over_time({series}[$__range] @ end()))"


def marked(series: str, info: str, matchers: str, estimates: str | None = None) -> str:
    """Puts `≥` or `~` before the function's name where `info` says that its count is not exact.

    Where `estimates` has a function, it stands in for the series.
    """

    def where(accuracy: str) -> str:
        return f"({series}) and on (launch, function) {info}{{{matchers}, calls{accuracy}}}"

    def named(mark: str, query: str) -> str:
        with_mark = f'label_replace({query}, "mark", "{mark}", "", "")'
        return f'label_join({with_mark}, "function", " ", "mark", "function")'

    def without(query: str, accuracy: str) -> str:
        return f'{query} unless on (launch, function) {info}{{{matchers}, calls=~"{accuracy}"}}'

    bounds = without(where('="lower_bound"'), "estimated")
    parts = [
        without(f"({series})", "lower_bound|estimated|unknown"),
        named("≥", f"{bounds} unless on (launch, function) ({estimates})" if estimates else bounds),
        named("~", without(where('="estimated"'), "lower_bound")),
    ]
    return " or ".join([*parts, named("~", estimates)] if estimates else parts)


def _frame(panel: _Panel, title: str, description: str, width: int, height: int) -> _Panel:
    panel.title(title).description(description).datasource(DATASOURCE)
    return panel.span(width).height(height).no_value("unknown")


def _over_time(panel: _Panel, queries: Mapping[str, str]) -> _Panel:
    for index, (legend, query) in enumerate(queries.items()):
        panel.with_target(_query(index, query).range().legend_format(legend))
    # Over the default three hours, a step is the two minutes that the rules' rates span.
    return panel.interval("30s").max_data_points(90)


def _query(index: int, expression: str) -> prometheus.Dataquery:
    query = prometheus.Dataquery().datasource(DATASOURCE)
    return query.ref_id(ascii_uppercase[index]).expr(expression)


def _mappings(words: Mapping[int, str] | None) -> list[model.ValueMapping]:
    results = {str(value): model.ValueMappingResult(text) for value, text in (words or {}).items()}
    return [model.ValueMap(results)] if results else []


def _properties(settings: Mapping[str, object]) -> list[model.DynamicConfigValue]:
    return [model.DynamicConfigValue(name, value) for name, value in settings.items()]
