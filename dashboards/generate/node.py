"""One node's ranks, and one of them closely."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from .page import Panel, assemble, chosen, link, variable
from .panels import ACCURACY, SHARE, Column, cell, graph, marked, mean, share_map, table

_NODE = chosen("instance", "node")
_JOB = f"{_NODE}, {chosen('job_id')}"
_LAUNCH = f"{_JOB}, {chosen('launch')}"
_RANK = f"{_LAUNCH}, {chosen('rank')}"
_SHARE = "rank:mpitrace_mpi_share:ratio"


def build() -> Dashboard:
    info = "mpitrace_rank_info"
    variables = [
        variable("node", "Node", "mpitrace_agent_info", "instance"),
        variable("job_id", "Job", f"{info}{{{_NODE}}}"),
        variable("launch", "Launch", f"{info}{{{_JOB}}}"),
        variable("rank", "Rank", f"{info}{{{_LAUNCH}}}"),
    ]
    rows = {"Node": _node(), "The launch on this node": _launch(), "Rank": _rank()}
    return assemble("node", "The ranks of one node, and one rank closely.", rows, variables)


def _node() -> list[Panel]:
    share = f"launch_node:mpitrace_mpi_share:avg{{{_NODE}}}"
    excess = f"launch_node:mpitrace_excess_work:ratio{{{_NODE}}}"
    ranks = f"max_over_time(launch_node:mpitrace_running_ranks:count{{{_NODE}}}[$__range])"
    by_launch = "max by (job_id, launch)"
    launch = {"job_id": cell("job_id"), "launch": cell("launch")}
    return [
        table(
            "Launches",
            "Over the time range. A node with extra work in every job is probably slow.",
            {"job_id": "Job", "launch": "Launch"},
            [
                Column("Work above the median node's", f"{by_launch} ({mean(excess)})", SHARE),
                Column("MPI share (estimate)", f"{by_launch} ({mean(share)})", SHARE),
                Column("Ranks", f"{by_launch} ({ranks})"),
            ],
            {"job_id": link("job", **launch), "launch": link("node", node="node", **launch)},
            width=12,
        ).height(8),
        graph(
            "Tracing overhead (estimate)",
            "The share of its time that tracing takes from the rank that pays most.",
            {
                "overhead": f"node:mpitrace_overhead:max_ratio{{{_NODE}}}",
                "budget": f"mpitrace_agent_overhead_budget_ratio{{{_NODE}}}",
            },
            SHARE,
        ),
    ]


def _launch() -> list[Panel]:
    def now(name: str, labels: str = "rank") -> str:
        return f"max by ({labels}) ({name}{{{_LAUNCH}}})"

    ended = now("mpitrace_rank_ended")
    died = f'2 * max by (rank) (mpitrace_rank_ended{{{_LAUNCH}, state="died"}})'
    to_rank = link("node", node="node", job_id="job_id", launch="launch", rank=cell("rank"))
    return [
        share_map(
            "MPI share by rank",
            "A dark row among bright ones is a rank that the others wait for. A gap is unknown.",
            "{{rank}}",
            f"{_SHARE}{{{_LAUNCH}}}",
        ),
        table(
            "Ranks now",
            "Each rank's process, and the call that it is in.",
            {
                "rank": "Rank",
                "pid": "PID",
                "command": "Command",
                "backend": "Backend",
                "function": "Call",
                "site": "Called from",
            },
            [
                Column("MPI share", now(_SHARE), SHARE),
                Column("MPI time is", now("mpitrace_rank_estimated"), words=ACCURACY),
                Column("No progress for at least", now("mpitrace_rank_stalled_seconds"), "s"),
                Column(
                    "State",
                    f"{died} or {ended} or 0 * {now('mpitrace_rank_info')}",
                    words={0: "running", 1: "finalized", 2: "died"},
                ),
                Column("", now("mpitrace_rank_info", "rank, pid, command, backend")),
                Column("", now("mpitrace_rank_current_call_seconds", "rank, function, site")),
            ],
            {"rank": to_rank},
            ascending=True,
        ),
        graph(
            "Time by function",
            "The average number of this node's ranks inside each function: an estimate wherever "
            "their MPI time is one.",
            {"{{function}}": _seconds()},
            stacked=True,
        ),
        graph(
            "Calls by function",
            "Over this node's ranks. A function whose probes were shed has an estimate (~) or a "
            "lower bound (≥).",
            {"{{function}}": _calls()},
            "cps",
        ),
    ]


def _seconds() -> str:
    unknown = f'mpitrace_function_accuracy_info{{{_LAUNCH}, seconds="unknown"}}'
    return f"rate(mpitrace_call_seconds_total{{{_LAUNCH}}}[2m]) unless on (function) {unknown}"


def _calls() -> str:
    seen = f"rate(mpitrace_calls_total{{{_LAUNCH}}}[2m])"
    estimates = f"{seen} + mpitrace_unprobed_calls_per_second{{{_LAUNCH}}}"
    return marked(seen, "mpitrace_function_accuracy_info", _LAUNCH, estimates)


def _rank() -> list[Panel]:
    def rate(kind: str) -> str:
        return f"rate(mpitrace_rank_{kind}_seconds_total{{{_RANK}}}[2m])"

    launch = f"{chosen('job_id')}, {chosen('launch')}"
    return [
        graph(
            "The rank's time",
            "Its MPI share, of the time that could be seen, beside the launch's average. The "
            "table above says whether it is an estimate.",
            {
                "in MPI": f"{_SHARE}{{{_RANK}}}",
                "average rank in MPI": f"1 - launch:mpitrace_parallel_efficiency:ratio{{{launch}}}",
                "unobserved": f"{rate('unobserved')} / ({rate('observed')} > 0)",
                "tracing (estimate)": rate("overhead"),
            },
            SHARE,
        ).max(1),
        graph(
            "Time without progress",
            "A lower bound. Progress is any MPI call other than a poll.",
            {"no progress": f"mpitrace_rank_stalled_seconds{{{_RANK}}}"},
            "s",
        ),
    ]
