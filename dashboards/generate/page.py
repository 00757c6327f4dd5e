"""What every dashboard has: a frame, variables, and links to the others."""

from collections.abc import Mapping, Sequence

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.models import dashboard as model

DATASOURCE = model.DataSourceRef("prometheus", "${datasource}")

Panel = Builder[model.Panel]

_TITLES = {"cluster": "Cluster", "job": "Job", "node": "Node and rank", "health": "Tracer health"}


def chosen(label: str, variable: str | None = None) -> str:
    """A matcher for a variable's value, whatever characters it holds.

    Grafana's default escaping varies by version, and misses quotes. Its `regex` format is right
    inside a raw string. The two characters that would still count, ` and $, are never exported.
    """
    return f"{label}=~`${{{variable or label}:regex}}`"


def variable(
    name: str, title: str, series: str, label: str | None = None
) -> dashboard.QueryVariable:
    """A choice among the values that a label of `series` has in the time range."""
    return (
        dashboard.QueryVariable(name)
        .label(title)
        .datasource(DATASOURCE)
        .query(f"label_values({series}, {label or name})")
        .refresh(model.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .sort(model.VariableSort.NATURAL_ASC)
    )


def url(page: str, **variables: str) -> str:
    """Keeps the data source and the time range. Each value names a field or a variable."""
    settings = (f"&var-{name}=${{{source}:percentencode}}" for name, source in variables.items())
    return f"/d/mpitrace-{page}?${{datasource:queryparam}}&${{__url_time_range}}{''.join(settings)}"


def link(page: str, **variables: str) -> dashboard.DashboardLink:
    return (
        dashboard.DashboardLink(_TITLES[page])
        .type(model.DashboardLinkType.LINK)
        .icon("dashboard")
        .url(url(page, **variables))
    )


def assemble(
    page: str,
    description: str,
    rows: Mapping[str, Sequence[Panel]],
    variables: Sequence[dashboard.QueryVariable] = (),
) -> model.Dashboard:
    """Panels fill each row from the left, in lines 24 units wide."""
    builder = (
        dashboard.Dashboard(f"mpitrace: {_TITLES[page]}")
        .uid(f"mpitrace-{page}")
        .description(description)
        .tags(["mpitrace"])
        .time("now-3h", "now")
        .refresh("1m")
        .tooltip(model.DashboardCursorSync.CROSSHAIR)
        .links([link(other) for other in ("cluster", "health") if other != page])
        .with_variable(
            dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus")
        )
    )
    for each in variables:
        builder.with_variable(each)
    for title, panels in rows.items():
        builder.with_row(dashboard.Row(title))
        for panel in panels:
            builder.with_panel(panel)
    built = builder.build()
    for number, placed in enumerate(built.panels or (), 1):
        placed.id_val = number
    return built
