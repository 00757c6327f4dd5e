"""One launch: how efficient it is, where its time goes, and which ranks hold it up."""

from typing import get_args

from grafana_foundation_sdk.builders.common import ScaleDistributionConfig
from grafana_foundation_sdk.builders.timeseries import Panel as Graph
from grafana_foundation_sdk.models.common import ScaleDistribution
from grafana_foundation_sdk.models.dashboard import Dashboard, VariableSort

from mpitrace.analysis.traffic import STARTS_ONLY
from mpitrace.profile.classes import CLASS_RULES, FunctionClass

from .page import Panel, assemble, chosen, link, variable
from .panels import (
    ACCURACY,
    COUNT_ACCURACY,
    EFFICIENCY,
    SHARE,
    Column,
    cell,
    graph,
    marked,
    mean,
    share_map,
    stat,
    table,
    top,
    total,
)
from .surroundings import surroundings

_MATCHERS = f"{chosen('job_id')}, {chosen('launch')}"
_LAUNCH = f"{{{_MATCHERS}}}"
_PARALLEL = f"launch:mpitrace_parallel_efficiency:ratio{_LAUNCH}"
_COMMUNICATION = f"launch:mpitrace_communication_efficiency:ratio{_LAUNCH}"
_RUNNING = f"launch:mpitrace_running_ranks:count{_LAUNCH}"
_MEASURED = f"launch:mpitrace_measured_ranks:count{_LAUNCH}"
_RANK_SHARE = f"rank:mpitrace_mpi_share:ratio{_LAUNCH}"
_NODE_SHARE = f"launch_node:mpitrace_mpi_share:avg{_LAUNCH}"
_SECONDS = "launch_function:mpitrace_call_seconds:rate2m"
_CALLS = f"launch_function:mpitrace_calls:rate2m{_LAUNCH}"
_ACCURACY = "launch_function:mpitrace_accuracy:info"
_BUCKETS = f"launch_function_le:mpitrace_call_duration_seconds_bucket:rate2m{_LAUNCH}"

_MAP_ROWS = 256
_QUANTILES = {"median": 0.5, "90th percentile": 0.9, "99th percentile": 0.99}
_TO_NODE = link("node", node=cell("instance"), job_id="job_id", launch="launch")
_TO_RANK = link("node", node=cell("instance"), job_id="job_id", launch="launch", rank=cell("rank"))
_RANK_LINKS = {"rank": _TO_RANK, "instance": _TO_NODE}
_NEEDS_TIMED_CALLS = "Needs timed calls: `mpitrace run`, or an agent with `--returns auto` or `on`."
_NEEDS_MESSAGES = "Needs a job that is traced with `--messages`."


def build() -> Dashboard:
    owners = "launch:mpitrace_owner:info"
    variables = [
        variable("job_id", "Job", owners).sort(VariableSort.NATURAL_DESC),
        variable("launch", "Launch", f"{owners}{{{chosen('job_id')}}}").sort(
            VariableSort.NATURAL_DESC
        ),
    ]
    rows = {
        "Efficiency": _efficiency(),
        "Ranks": _ranks(),
        "CPU and memory": surroundings(_LAUNCH),
        "Functions": _functions(),
        "Latency": _latency(),
        "Messages": _messages(),
        "Nodes": _nodes(),
    }
    return assemble("job", "One launch of one job, rank by rank.", rows, variables)


def _efficiency() -> list[Panel]:
    return [
        stat(
            "Parallel efficiency",
            "The average rank's share of time outside MPI, over the time range. It is load "
            "balance times communication efficiency. Ranks of unknown MPI time are left out.",
            mean(_PARALLEL),
            SHARE,
            EFFICIENCY,
        ),
        stat(
            "Load balance",
            "The average rank's work over the busiest rank's. Where MPI time is estimated, the "
            "noise of sampling lowers it a little.",
            f"{mean(_PARALLEL)} / ({mean(_COMMUNICATION)} > 0.01)",
            SHARE,
            EFFICIENCY,
        ),
        stat(
            "Communication efficiency",
            "The busiest rank's share of time outside MPI.",
            mean(_COMMUNICATION),
            SHARE,
            EFFICIENCY,
        ),
        stat(
            "MPI time is",
            "Estimated where any rank's MPI time comes from stack samples, as it does by the "
            "agent's default. Every share and time on this page is then an estimate.",
            f"max_over_time(launch:mpitrace_estimated:max{_LAUNCH}[$__range])",
            "none",
            words=ACCURACY,
        ),
        stat(
            "Wasted core-hours (estimate)",
            "Time in MPI during the time range, at one core a rank.",
            f"{total(f'launch:mpitrace_cores_in_mpi:sum{_LAUNCH}')} / 60",
        ),
        stat(
            "No progress for at least",
            "The time since any rank made an MPI call other than a poll. It is unknown if it is "
            "unknown of one running rank, and once the launch has ended.",
            f"launch:mpitrace_stalled_seconds:min{_LAUNCH}",
            "s",
            ((None, "text"), (300, "red")),
        ),
        graph(
            "Efficiency over time",
            "The POP efficiencies, each over two minutes.",
            {
                "parallel": _PARALLEL,
                "load balance": f"launch:mpitrace_load_balance:ratio{_LAUNCH}",
                "communication": _COMMUNICATION,
            },
            SHARE,
        ).max(1),
        graph(
            "Ranks behind these figures",
            "Only measured ranks count in the shares. No agent reports an unseen rank.",
            {
                "measured": _MEASURED,
                "MPI time unknown": f"sum({_RUNNING}) - (sum({_MEASURED}) or vector(0))",
                "unseen": f"launch:mpitrace_unseen_ranks:count{_LAUNCH}",
            },
            stacked=True,
        ),
    ]


def _ranks() -> list[Panel]:
    calls = f"mpitrace_rank_current_call_seconds{_LAUNCH}"
    stalled = f"mpitrace_rank_stalled_seconds{_LAUNCH}"
    # Ranks outside MPI come first, since the others may be waiting for them.
    rarity = f"(0 * {stalled} unless ignoring (function, site) {calls}) or 1 / (1 + {stalled})"
    suspects = f"on (rank, instance) bottomk(20, {rarity})"
    return [
        share_map(
            "MPI share by rank",
            "A dark row among bright ones is a rank that the others wait for. A gap is unknown. "
            f"Of a larger launch, the {_MAP_ROWS} ranks with the lowest share are shown.",
            "{{rank}}",
            top(_MAP_ROWS, _RANK_SHARE, "rank", "bottomk"),
        ),
        table(
            "Stragglers",
            "The ranks that spent least time in MPI during the time range, and so worked longest.",
            {"rank": "Rank", "instance": "Node"},
            [Column("MPI share", f"bottomk(10, {mean(_RANK_SHARE)})", SHARE)],
            _RANK_LINKS,
            width=8,
            ascending=True,
            empty="unknown",
        ),
        table(
            "Where the ranks are now",
            "Ranks inside each call. In a hang, look at the calls with the fewest.",
            {"function": "Call", "site": "Called from"},
            [Column("Ranks", f"count by (function, site) ({calls})")],
            width=8,
            empty="No rank is known to be in MPI",
        ),
        table(
            "Ranks to look at in a stall",
            "Twenty ranks: those not seen in a call, then those longest without progress.",
            {"rank": "Rank", "instance": "Node", "function": "Call"},
            [
                Column(
                    "No progress for", f"max by (rank, instance) ({stalled} and {suspects})", "s"
                ),
                Column("", f"group by (rank, instance, function) ({calls} and {suspects})"),
            ],
            _RANK_LINKS,
            width=8,
            empty="unknown",
        ),
    ]


def _functions() -> list[Panel]:
    seconds = f"{_SECONDS}{_LAUNCH}"

    frequent = top(10, _CALLS, "function", by="sum")
    counts = "exact", "estimated", "lower_bound", "unknown"
    estimates = f"{_CALLS} + launch_function:mpitrace_unprobed_calls_per_second:sum{_LAUNCH}"

    def inexact(label: str, *values: str) -> str:
        """The place in `values` of the last that the label has had."""
        return " or ".join(
            f"{place} * group by (function) "
            f'(present_over_time({_ACCURACY}{{{_MATCHERS}, {label}="{value}"}}[$__range]))'
            for place, value in reversed(list(enumerate(values)))
        )

    return [
        graph(
            "Time by class",
            "The average number of ranks inside each kind of call.",
            {kind: _class_seconds(kind) for kind in get_args(FunctionClass)},
            width=8,
            stacked=True,
        ),
        graph(
            "Time by function",
            "The average number of ranks inside each of the ten costliest functions.",
            {"{{function}}": top(10, seconds, "function", by="sum")},
            width=8,
            stacked=True,
        ),
        graph(
            "Calls by function",
            "The ten most frequent, over all ranks. A function whose probes were shed to keep the "
            "overhead budget has an estimate (~) or a lower bound (≥).",
            {"{{function}}": marked(frequent, _ACCURACY, _MATCHERS, estimates)},
            "cps",
            width=8,
        ),
        table(
            "Functions",
            "Over the time range and all ranks. Sums are taken from rates, so they are close and "
            "not exact. `other` holds the functions that the agent's cap on series leaves out.",
            {"function": "Function"},
            [
                Column("Core-hours", f"sum by (function) ({total(seconds)}) / 60"),
                Column("Time is", inexact("seconds", "exact", "estimated"), words=ACCURACY),
                Column("Calls a second", f"sum by (function) ({mean(_CALLS)})", "cps"),
                Column(
                    "Count is",
                    inexact("calls", *counts),
                    words=COUNT_ACCURACY,
                ),
            ],
            empty="unknown",
        ),
    ]


def _class_seconds(kind: FunctionClass) -> str:
    """As in reports, a function has the first class that matches it."""
    matchers = [_MATCHERS]
    for name, rule in CLASS_RULES:
        pattern = f'"(?i)[^_]*_({rule})(_c)?"'
        if name == kind:
            matchers.append(f"function=~{pattern}")
            break
        matchers.append(f"function!~{pattern}")
    return f"sum({_SECONDS}{{{', '.join(matchers)}}})"


def _latency() -> list[Panel]:
    def latency(title: str, description: str, queries: dict[str, str]) -> Graph:
        return (
            graph(
                f"{title} (timed calls)",
                f"{description} Estimated from buckets a factor of 4 apart; the last stands for "
                f"1.07 s and more. {_NEEDS_TIMED_CALLS}",
                queries,
                "s",
            )
            .min(1e-7)
            .scale_distribution(ScaleDistributionConfig().type(ScaleDistribution.LOG).log(10))
            .no_value("No timed calls: see this panel's description")
        )

    def quantile(share: float, labels: str) -> str:
        # The comparison drops the NaN of a step with no calls.
        return f"histogram_quantile({share}, sum by ({labels}) ({_BUCKETS})) >= 0"

    return [
        latency(
            "Duration of calls",
            "Of all completed calls.",
            {name: quantile(share, "le") for name, share in _QUANTILES.items()},
        ),
        latency(
            "99th percentile by function",
            "Of each function's completed calls.",
            {"{{function}}": quantile(0.99, "function, le")},
        ),
    ]


def _messages() -> list[Panel]:
    moved = f"launch_function:mpitrace_bytes:rate2m{_LAUNCH}"
    unsized = f"launch_function:mpitrace_unsized_calls:rate2m{_LAUNCH}"
    sizes = f"launch_le:mpitrace_message_size_bytes_bucket:rate2m{_LAUNCH}"
    errors = f"launch_function:mpitrace_call_errors:rate2m{_LAUNCH}"
    blocking = f'{_SECONDS}{{{_MATCHERS}, function!~"(?i){STARTS_ONLY}"}}'
    most = top(10, moved, "function", by="sum")
    uncounted = f'on (launch, function) {_ACCURACY}{{{_MATCHERS}, calls!="exact"}}'

    def panel(title: str, description: str, queries: dict[str, str], unit: str) -> Graph:
        built = graph(title, f"{description} {_NEEDS_MESSAGES}", queries, unit, width=8)
        return built.no_value("No sizes: see this panel's description")

    return [
        panel(
            "Data by function",
            "Payload sent or fetched by all ranks, in calls of known size, for the ten functions "
            "that move most. ≥ marks one whose calls were not all seen.",
            {"{{function}}": marked(most, _ACCURACY, _MATCHERS)},
            "binBps",
        ),
        panel(
            "Bandwidth inside calls",
            "Bytes over the time in the call, with any waiting: what one rank gets. Calls that "
            "only start a transfer are left out, as are those that were not all seen. It is too "
            "low where sizes are unknown.",
            {"{{function}}": f"({most}) / ({blocking} > 0) unless {uncounted}"},
            "binBps",
        ),
        panel(
            "Ranks that send most",
            "The ten ranks that sent most during the time range. It is a lower bound where a "
            "function that sends is marked ≥.",
            {"{{rank}}": top(10, f"rank:mpitrace_sent_bytes:rate2m{_LAUNCH}", "rank", by="sum")},
            "binBps",
        ),
        panel(
            "Size of messages",
            "Of each call's payload. Estimated from buckets a factor of 4 apart; the last stands "
            "for 16 MiB and more.",
            {
                name: f"histogram_quantile({share}, sum by (le) ({sizes})) >= 0"
                for name, share in _QUANTILES.items()
            },
            "bytes",
        ),
        panel(
            "Calls of unknown size",
            "Their share of each function's calls. The other panels leave them out.",
            {"{{function}}": f"{unsized} / ({_CALLS} > 0)"},
            SHARE,
        ).max(1),
        graph(
            "Calls that returned an error",
            f"The five functions with most. {_NEEDS_TIMED_CALLS}",
            {"{{function}}": top(5, errors, "function", by="sum")},
            "cps",
            width=8,
        ),
    ]


def _nodes() -> list[Panel]:
    excess = f"launch_node:mpitrace_excess_work:ratio{_LAUNCH}"
    ranks = f"max_over_time(launch_node:mpitrace_running_ranks:count{_LAUNCH}[$__range])"
    return [
        share_map(
            "MPI share by node",
            "The average of each node's ranks. A dark row is a node that is slow or has more work.",
            "{{instance}}",
            top(_MAP_ROWS, _NODE_SHARE, "instance", "bottomk"),
        ),
        table(
            "Nodes",
            "Over the time range. The others wait for a node with much extra work.",
            {"instance": "Node"},
            [
                Column(
                    "Work above the median node's", f"max by (instance) ({mean(excess)})", SHARE
                ),
                Column("MPI share", f"max by (instance) ({mean(_NODE_SHARE)})", SHARE),
                Column("Ranks", f"max by (instance) ({ranks})"),
            ],
            {"instance": _TO_NODE},
        ),
    ]
