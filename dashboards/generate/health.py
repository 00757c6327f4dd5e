"""Whether the agents run, what they cost, and what they miss."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from .page import Panel, assemble, link
from .panels import SHARE, TROUBLE, Column, cell, graph, stat, table

_UP = 'up{job="mpitrace"}'
_OVERHEAD = "node:mpitrace_overhead:max_ratio"
_BUDGET = "mpitrace_agent_overhead_budget_ratio"
_CPU = "rate(mpitrace_agent_process_cpu_seconds_total[2m])"
_MEMORY = "mpitrace_agent_process_resident_memory_bytes"
_SERIES = 'scrape_samples_scraped{job="mpitrace"}'


def build() -> Dashboard:
    rows = {"Agents": _agents(), "Cost": _cost(), "Coverage": _coverage()}
    return assemble("health", "Whether the agents run, what they cost, and what they miss.", rows)


def _agents() -> list[Panel]:
    def by_node(query: str) -> str:
        return f"sum by (instance) ({query})"

    failures = "increase(mpitrace_attach_failures_total[$__range])"
    errors = "increase(mpitrace_agent_errors_total[$__range])"
    return [
        stat("Agents up", "Agents that answered the last scrape.", f"sum({_UP})", width=6),
        stat("Agents down", "Agents that did not.", f"sum(1 - {_UP})", scale=TROUBLE, width=6),
        stat(
            "Highest overhead (estimate)",
            "The share of its time that tracing takes from the rank that pays most.",
            f"max({_OVERHEAD})",
            SHARE,
            width=6,
        ),
        stat(
            "Ranks not traced",
            "About how many ranks were found and could not be traced, during the time range. "
            "The agent's log says why.",
            f"round(sum({failures}))",
            scale=TROUBLE,
            width=6,
        ),
        table(
            "Agents",
            "Failures and errors are those of the time range. With the discovery `scan`, an agent "
            "gets no process events, and finds new ranks later.",
            {
                "instance": "Node",
                "version": "Version",
                "returns": "Return probes",
                "discovery": "Discovery",
            },
            [
                Column("State", by_node(_UP), words={0: "down", 1: "up"}),
                Column("Overhead (estimate)", by_node(_OVERHEAD), SHARE),
                Column("CPU", by_node(_CPU), SHARE),
                Column("Memory", by_node(_MEMORY), "bytes"),
                Column("Spool", by_node("mpitrace_agent_spool_bytes"), "bytes", missing="-"),
                Column("Ranks not traced", f"round({by_node(failures)})"),
                Column("Errors", f"round({by_node(errors)})"),
                Column(
                    "", "group by (instance, version, returns, discovery) (mpitrace_agent_info)"
                ),
            ],
            {"instance": link("node", node=cell("instance"))},
            ascending=True,
        ),
    ]


def _cost() -> list[Panel]:
    def spread(title: str, description: str, query: str, unit: str, **more: str) -> Panel:
        queries = {"highest node": f"max({query})", "median node": f"quantile(0.5, {query})"}
        return graph(title, description, queries | more, unit, width=8)

    return [
        spread(
            "Overhead (estimate)",
            "What tracing takes from each node's most burdened rank.",
            _OVERHEAD,
            SHARE,
            budget=f"min({_BUDGET})",
        ),
        spread("CPU", "The share of one core that an agent uses.", _CPU, SHARE),
        spread("Memory", "An agent's resident memory.", _MEMORY, "bytes"),
        spread(
            "Descriptors",
            "An agent's open files. They follow the number of ranks.",
            "mpitrace_agent_process_open_fds",
            "short",
        ),
        spread(
            "Scrape time",
            "How long Prometheus waits for an agent.",
            'scrape_duration_seconds{job="mpitrace"}',
            "s",
        ),
        spread("Series", "Series in one scrape. `--max-series` caps them.", _SERIES, "short"),
    ]


def _coverage() -> list[Panel]:
    return [
        graph(
            "Ranks by backend",
            "How the ranks are traced. `sample` gives no counts.",
            {"{{backend}}": "backend:mpitrace_ranks:count"},
            stacked=True,
        ),
        graph(
            "Functions by state",
            "Each counts once for a launch and node. `timed` has exact times, `counted` has exact "
            "counts and estimated times, and `sampled` counts only some calls.",
            {"{{state}}": "state:mpitrace_functions:count"},
            stacked=True,
        ),
        graph(
            "Losses",
            "Records that the tracer had no room for, and failures that an agent went on from.",
            {
                "dropped records": "sum(node:mpitrace_dropped_records:rate2m)",
                "{{stage}} errors": "sum by (stage) (rate(mpitrace_agent_errors_total[2m]))",
            },
            "cps",
        ),
        graph(
            "Folded series",
            "Series that the cap leaves out. Their counts are in the function `other`.",
            {"all nodes": "sum(node:mpitrace_folded_series:sum)"},
        ),
    ]
