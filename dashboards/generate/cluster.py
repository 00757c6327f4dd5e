"""Which jobs waste their allocation, and which are stuck."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from .page import Panel, assemble, link
from .panels import (
    ACCURACY,
    EFFICIENCY,
    SHARE,
    STALL,
    TROUBLE,
    Column,
    cell,
    graph,
    stat,
    table,
    top,
    total,
)

_IN_MPI = "launch:mpitrace_cores_in_mpi:sum"
_MEASURED = "launch:mpitrace_measured_ranks:count"
_RUNNING = "launch:mpitrace_running_ranks:count"
_STALL = "launch:mpitrace_stall:level"
_OWNER = "launch:mpitrace_owner:info"
_EFFICIENCY = f"1 - sum({_IN_MPI}) / sum({_MEASURED})"
# A count of nothing is zero only while some agent answers.
_OR_ZERO = "or 0 * count(mpitrace_agent_info)"

_LAUNCH_LABELS = {"job_id": "Job", "launch": "Launch", "user": "User", "command": "Command"}
_TO_LAUNCH = link("job", job_id=cell("job_id"), launch=cell("launch"))
_LAUNCH_LINKS = {"job_id": _TO_LAUNCH, "launch": _TO_LAUNCH}


def build() -> Dashboard:
    rows = {"Now": _now(), "Waste": _waste(), "Running": _running()}
    return assemble("cluster", "Every MPI job: which waste their cores, and which are stuck.", rows)


def _now() -> list[Panel]:
    return [
        stat(
            "Jobs",
            "Jobs with a running rank.",
            f"count(group by (job_id) ({_RUNNING})) {_OR_ZERO}",
        ),
        stat("Ranks", "Running ranks that an agent traces.", f"sum({_RUNNING}) {_OR_ZERO}"),
        stat(
            "Efficiency (estimate)",
            "The share of time outside MPI, over all ranks whose MPI time is known.",
            _EFFICIENCY,
            SHARE,
            EFFICIENCY,
        ),
        stat(
            "Ranks of unknown efficiency",
            "Running ranks that the efficiency and the waste leave out: they have just started, "
            "or their MPI time cannot be measured.",
            f"sum({_RUNNING}) - (sum({_MEASURED}) or vector(0)) {_OR_ZERO}",
        ),
        stat(
            "Stalled jobs",
            "Jobs in which every rank has been blocked in MPI for five minutes.",
            f"count(group by (job_id) ({_STALL} == 2)) {_OR_ZERO}",
            scale=TROUBLE,
        ),
        stat(
            "Agents down",
            "Nodes that do not answer. Their ranks are missing from every figure here.",
            'sum(1 - up{job="mpitrace"})',
            scale=TROUBLE,
        ).data_links([link("health")]),
        table(
            "Jobs without progress",
            "No rank has made an MPI call, other than a poll, for five minutes. Metrics cannot "
            "tell a serial phase from a rank that hangs outside MPI: `mpitrace diagnose` can.",
            _LAUNCH_LABELS,
            [
                Column("State", _by_launch(_STALL), words=STALL),
                Column(
                    "For at least",
                    _by_launch(f"launch:mpitrace_stalled_seconds:min and {_STALL}"),
                    "s",
                ),
                Column("Ranks", _by_launch(f"{_RUNNING} and {_STALL}")),
                Column("", _owners(_STALL)),
            ],
            _LAUNCH_LINKS,
        ).height(6),
        _causes(),
    ]


def _causes() -> Panel:
    every, judged = (
        f"max_over_time(launch:mpitrace_verdict:timestamp_seconds{matcher}[$__range])"
        for matcher in ("", '{verdict!=""}')
    )
    about = {"verdict": "Verdict", "kind": "Cause", "instance": "Node", "rank": "Rank"}
    return table(
        "Stuck and failed jobs",
        "Launches of the time range that are stuck, were killed while stuck, or failed. With "
        "unseen_ranks, no one node shows the cause: `mpitrace diagnose --job` reads them all.",
        {**_LAUNCH_LABELS, **about, "function": "Call", "site": "Place"},
        [
            Column(
                "Last seen",
                f"1000 * (topk by (job_id, launch) (1, {every}) and {judged})",
                "dateTimeAsIso",
            )
        ],
        {**_LAUNCH_LINKS, "instance": link("node", node=cell("instance"))},
    )


def _surroundings() -> list[Panel]:
    worst = "topk by (job_id, launch, kind) (1, mpitrace_waste_ratio)"
    worst = f"{worst} and on (job_id, launch) {_RUNNING}"
    with_owner = f"({worst}) * on (job_id, launch) group_left (user, command) {_OWNER}"
    memory = "launch:mpitrace_memory_limit:max_ratio"
    left = "launch:mpitrace_memory_left_seconds:min"
    tight = f"({memory} > 0.8 or {memory} and {left})"
    return [
        table(
            "Slow jobs, by cause",
            "What the agents find around running ranks: threads, quotas, neighbours, the kernel, "
            "I/O or memory. The cost is over the launch's life, on its worst node.",
            {**_LAUNCH_LABELS, "kind": "Cause", "instance": "Node"},
            [Column("Time lost (estimate)", with_owner, SHARE)],
            _LAUNCH_LINKS,
            width=14,
        ),
        table(
            "Jobs short of memory",
            "Launches that use over 80% of their cgroup's or their node's memory, or grow to it.",
            _LAUNCH_LABELS,
            [
                Column("Used", _by_launch(tight), SHARE),
                Column("Full in about", _by_launch(left), "s", missing="not growing"),
                Column("", _owners(tight)),
            ],
            _LAUNCH_LINKS,
            width=10,
        ),
    ]


def _waste() -> list[Panel]:
    wasted, used = (f"sum by (job_id) ({total(series)})" for series in (_IN_MPI, _MEASURED))
    owners = f"count_over_time({_OWNER}[$__range])"
    return [
        *_surroundings(),
        table(
            "Jobs by wasted core-hours",
            "Time in MPI during the time range, at one core a rank, finished jobs included. Some "
            "of it is communication that the job needs. Ranks of unknown MPI time are left out.",
            {"job_id": "Job", "user": "User", "command": "Command"},
            [
                Column("Wasted core-hours (estimate)", f"{wasted} / 60"),
                Column("Measured core-hours", f"{used} / 60"),
                Column("Efficiency", f"1 - {wasted} / {used}", SHARE),
                Column(
                    "MPI time",
                    "max by (job_id) (max_over_time(launch:mpitrace_estimated:max[$__range]))",
                    words=ACCURACY,
                ),
                Column("", f"topk by (job_id) (1, sum by (job_id, user, command) ({owners}))"),
            ],
            {"job_id": link("job", job_id=cell("job_id"))},
        ),
        graph(
            "Cores (estimate)",
            "What the running ranks do, at one core a rank.",
            {
                "working": f"sum({_MEASURED}) - sum({_IN_MPI})",
                "in MPI": f"sum({_IN_MPI})",
                "unknown": f"sum({_RUNNING}) - (sum({_MEASURED}) or vector(0))",
            },
            stacked=True,
        ),
        graph(
            "Cores in MPI, by launch (estimate)",
            "The ten launches that wasted most during the time range.",
            {"{{job_id}} {{launch}}": top(10, _IN_MPI, "job_id, launch", by="sum")},
        ).data_links([link("job", job_id="__field.labels.job_id", launch="__field.labels.launch")]),
    ]


def _running() -> list[Panel]:
    def running(figure: str) -> str:
        return _by_launch(f"launch:mpitrace_{figure} and {_RUNNING}")

    return [
        table(
            "Running launches",
            "Over the last two minutes. Efficiency is load balance times communication.",
            _LAUNCH_LABELS,
            [
                Column("Cores in MPI", running("cores_in_mpi:sum")),
                Column("Ranks", _by_launch(_RUNNING)),
                Column("Unseen ranks", running("unseen_ranks:count")),
                Column("Efficiency", running("parallel_efficiency:ratio"), SHARE),
                Column("Load balance", running("load_balance:ratio"), SHARE),
                Column("Communication", running("communication_efficiency:ratio"), SHARE),
                Column("MPI time", running("estimated:max"), words=ACCURACY),
                Column("", _owners(_RUNNING)),
            ],
            _LAUNCH_LINKS,
        )
    ]


def _by_launch(query: str) -> str:
    """Drops the metric's name, which would keep a table's rows from joining."""
    return f"max by (job_id, launch) ({query})"


def _owners(launches: str) -> str:
    return f"group by (job_id, launch, user, command) ({_OWNER} and on (job_id, launch) {launches})"
