"""Rebuilds the last minutes of a job from the metrics that its agents gave to Prometheus."""

import contextlib
import json
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from urllib.parse import urlsplit

from mpitrace.cluster.allocation import as_on_nodes
from mpitrace.cluster.query import PrometheusApi, Series
from mpitrace.cluster.ranks import NodeSeries, node_ranks
from mpitrace.cluster.silence import with_silent_nodes
from mpitrace.errors import TargetError
from mpitrace.output.families import name_label
from mpitrace.profile.merge import merge
from mpitrace.profile.model import Job, Profile, Rank
from mpitrace.profile.notes import Note
from mpitrace.target.squeue import step_pattern

# How far back to look for nodes that have fallen silent, and for ranks that have ended.
_MEMORY = "6h"
# And for a job that is no longer served.
_HISTORY = "15d"
_WARNINGS = 3
_COUNTERS = (
    "rank_observed_seconds_total",
    "rank_mpi_seconds_total",
    "rank_unobserved_seconds_total",
    "rank_calls_total",
    "rank_call_seconds_total",
    "calls_total",
    "call_seconds_total",
)
_GAUGES = (
    "job_size",
    "function_accuracy_info",
    "rank_estimated",
    "rank_stalled_seconds",
    "rank_current_call_seconds",
    "rank_last_progress_timestamp_seconds",
    "verdict_info",
)
_OF_ENDED_RANKS = ("rank_ended", "rank_ending_timestamp_seconds")
_BEFORE_THE_END = ("rank_stalled_seconds", "rank_last_progress_timestamp_seconds")

# The job's id, the launch, and Prometheus's name for the node.
_Part = tuple[str, str, str]


def read_job(url: str, job: str, window_seconds: float) -> Profile:
    """Each figure is what was added during the window that ends now, or at the job's end."""
    api = PrometheusApi(url)
    selector, current = _find(api, job)
    # Prometheus's clock, not ours, and the same moment for every query.
    now = current[0].value[0]
    parts: defaultdict[_Part, NodeSeries] = defaultdict(lambda: defaultdict(list))
    queries = {
        **{name: f"mpitrace_{name}{selector}[{math.ceil(window_seconds)}s]" for name in _COUNTERS},
        **{name: f"mpitrace_{name}{selector}" for name in _GAUGES},
        **{name: _latest(name, selector) for name in _OF_ENDED_RANKS},
        **{f"earlier_{name}": _latest(name, selector) for name in _BEFORE_THE_END},
        "earlier_info": _latest("rank_info", selector),
    }
    for name, expression in queries.items():
        for series in api.query(expression, now):
            parts[_part(series)][name].append(series)
    for series in current:
        parts[_part(series)]["rank_info"].append(series)

    # An agent that has changed its settings has two series, and the current one counts.
    agents = {
        series.metric.get("instance", ""): series.metric
        for expression in (f"last_over_time(mpitrace_agent_info[{_MEMORY}])", "mpitrace_agent_info")
        for series in api.query(expression, now)
    }
    jobs, silent = [], {}
    verdicts: list[Note] = []
    # Those that run or, if none does, those that are still served.
    running = {part[1] for part, node in parts.items() if _has_running_rank(node, "rank_info")}
    launches = running or {part[1] for part, node in parts.items() if node["rank_info"]}
    for (job_id, launch, instance), node in parts.items():
        agent = agents.get(instance, {})
        host = agent.get("host") or _host_in(instance)
        if launch not in launches:
            continue
        if agent.get("functions") == "chosen":
            # Its MPI time is then unknown: a hang in any other function would read as work.
            node["rank_estimated"].clear()
        if not node["rank_info"] and _has_running_rank(node, "earlier_info"):
            silent[host] = "Prometheus no longer gets this job's metrics from there"
        else:
            size = next((int(series.value[1]) for series in node["job_size"]), None)
            verdicts += _agents_verdict(node["verdict_info"], host)
            jobs.append(Job(job_id, launch, size, node_ranks(node, host, now - window_seconds)))
    profile = merge([Profile(tuple(jobs), tuple(verdicts[:_WARNINGS]))])
    scrapes = (len(s.values) for n in parts.values() for s in n["rank_observed_seconds_total"])
    if max(scrapes, default=0) < 2 and not any(r.observed_seconds for _, r in profile.each_rank()):
        raise TargetError(
            f"the last {window_seconds:g} s hold fewer than two scrapes of job {job}.",
            "Give a --duration of at least twice the scrape interval, or try again after the next.",
        )
    jobs = [_with_warnings(_aligned(each), api) for each in profile.jobs]
    return with_silent_nodes(replace(profile, jobs=tuple(jobs)), silent)


def _host_in(instance: str) -> str:
    """A site may relabel it to any text."""
    with contextlib.suppress(ValueError):
        return urlsplit(f"//{instance}").hostname or instance
    return instance


def _latest(metric: str, selector: str) -> str:
    return f"last_over_time(mpitrace_{metric}{selector}[{_MEMORY}])"


def _agents_verdict(every: list[Series], host: str) -> Iterator[Note]:
    for labels in (series.metric for series in every if "rank" in series.metric):
        place = " at ".join(labels[name] for name in ("function", "site") if name in labels)
        text = f"{labels.get('kind')}, with rank {labels['rank']} in {place or 'an unknown place'}"
        yield Note("agent_verdict", (host,), text)


def _with_warnings(job: Job, api: PrometheusApi) -> Job:
    """Prometheus does not say which series a warning is about, so it holds for every rank."""
    notes = tuple(Note("metrics_partial", cause=text) for text in list(api.warnings)[:_WARNINGS])
    return replace(job, ranks=tuple(replace(r, notes=r.notes + notes) for r in job.ranks))


def _aligned(job: Job) -> Job:
    """Ends every stall at the oldest of the nodes' last scrapes.

    Nodes are scraped at different moments, so ranks that take turns to wait look deadlocked.
    """
    moments = (rank.ended_at for rank in job.ranks if rank.state == "running")
    oldest = min(filter(None, moments), default=0.0)

    def aligned(rank: Rank) -> Rank:
        if rank.ending or rank.stalled_seconds is None or rank.ended_at is None:
            return rank
        stalled = max(rank.stalled_seconds - (rank.ended_at - oldest), 0.0)
        return replace(rank, stalled_seconds=stalled)

    return replace(job, ranks=tuple(map(aligned, job.ranks)))


def _find(api: PrometheusApi, job: str) -> tuple[str, list[Series]]:
    """The selector of the job's series, and its ranks as they are now, or were last served."""
    names = dict.fromkeys((job, as_on_nodes(job)))
    selectors = [selector for name in names for selector in _selectors(name)]
    for selector in selectors:
        if current := api.query(f"mpitrace_rank_info{selector}"):
            return selector, current
    for selector in selectors:
        served_at = _last_served_at(api, selector)
        if served_at and (last := api.query(f"mpitrace_rank_info{selector}", served_at)):
            return selector, last
    if api.warnings:
        raise TargetError(
            f"{api.url} gave no metrics of job {job}, and warned: {next(iter(api.warnings))}.",
            "Its data may be incomplete: try again once that is mended.",
        )
    if any(
        api.query(f"count(last_over_time(mpitrace_rank_info{s}[{_MEMORY}]))") for s in selectors
    ):
        raise TargetError(
            f"{api.url} no longer gets metrics of job {job}, and did not see it end.",
            "Its agents may be down. On a node, `mpitrace diagnose --job` reads what they saved.",
        )
    raise TargetError(
        f"{api.url} has no metrics of job {job}.",
        "Check the id, and that Prometheus scrapes `mpitrace agent` on the job's nodes.",
    )


def _selectors(name: str) -> tuple[str, str]:
    """For a job of this name, and for a launch."""
    # A JSON string is a PromQL string, so the job's name stays a name.
    text = json.dumps(name_label(name), ensure_ascii=False)
    step = step_pattern(name)
    return f"{{job_id={text}}}", f'{{launch=~"{step}"}}' if step else f"{{launch={text}}}"


def _last_served_at(api: PrometheusApi, selector: str) -> float | None:
    """For a job that was seen to end, the last scrape in the minutes after."""
    ends = f"max(max_over_time(mpitrace_rank_ending_timestamp_seconds{selector}[{_HISTORY}]))"
    for end in api.query(ends):
        # The end is by a node's clock, so look to both sides. Each node has one of these series.
        nodes = api.query(f"mpitrace_folded_series{selector}[10m]", end.value[1] + 300)
        return max((series.values[-1][0] for series in nodes), default=None)
    return None


def _part(series: Series) -> _Part:
    labels = series.metric
    return labels.get("job_id", ""), labels.get("launch", ""), labels.get("instance", "")


def _has_running_rank(node: NodeSeries, info: str) -> bool:
    ended = {series.metric.get("rank") for series in node["rank_ended"]}
    return any(series.metric.get("rank") not in ended for series in node[info])
