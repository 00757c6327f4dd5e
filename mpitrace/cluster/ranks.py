"""The ranks of one launch on one node, from their series."""

import re
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from typing import cast, get_args

from mpitrace.cluster.query import Series
from mpitrace.profile.coverage import Backend, Coverage
from mpitrace.profile.ending import Ending, Sender, Signal
from mpitrace.profile.model import Call, Checkpoint, FunctionStats, Rank, RankState
from mpitrace.profile.notes import Note
from mpitrace.profile.values import Location

# By metric, without the prefix.
NodeSeries = defaultdict[str, list[Series]]

_SITE = re.compile(r"(?:(.+) \()?([^()]+):([0-9]{1,9})\)?")


def node_ranks(node: NodeSeries, host: str, window_start: float) -> tuple[Rank, ...]:
    by_rank: defaultdict[str, NodeSeries] = defaultdict(lambda: defaultdict(list))
    for name, every in node.items():
        for series in every:
            if "rank" in series.metric:
                by_rank[series.metric["rank"]][name].append(series)
    since = _baseline_time(node["rank_observed_seconds_total"], window_start)
    accuracy = {each.metric.get("function"): each.metric for each in node["function_accuracy_info"]}
    ranks = []
    for label, own in by_rank.items():
        if own["rank_info"] or own["earlier_info"]:
            functions = _functions(own, "rank_", since, accuracy)
            ranks.append(replace(_rank(label, own, host, since, window_start), functions=functions))
    if node["rank_calls_total"] or node["rank_call_seconds_total"]:
        return tuple(ranks)
    return _shared_out(_functions(node, "", since, accuracy), ranks)


def _baseline_time(observed: list[Series], window_start: float) -> float:
    """The scrape whose values count as zero; none, if all was observed within the window."""
    firsts = [series.values[0] for series in observed]
    if all(seconds <= at - window_start for at, seconds in firsts):
        return window_start - 1
    return min(at for at, _ in firsts)


def _running_totals(every: list[Series], since: float) -> dict[float, float]:
    """What a counter had gained at each scrape. A restarted agent counts from zero again."""
    gains: dict[float, float] = {}
    for series in every[:1]:
        at, first = series.values[0]
        total = gains[at] = first if at > since else 0.0
        for (_, before), (at, value) in pairwise(series.values):
            total += value - before if value >= before else value
            gains[at] = total
    return gains


def _gain(series: Series, since: float) -> float:
    return max(_running_totals([series], since).values())


def _rank(label: str, own: NodeSeries, host: str, since: float, window_start: float) -> Rank:
    def gauge(name: str) -> float | None:
        # Those of a rank that has ended may have gone since. A running rank's must be current.
        earlier = own[f"earlier_{name}"] if own["rank_ended"] else []
        return next((series.value[1] for series in own[name] or earlier), None)

    observed, mpi, unobserved = (
        _running_totals(own[f"rank_{kind}_seconds_total"], since)
        for kind in ("observed", "mpi", "unobserved")
    )
    history = [
        Checkpoint(at, seconds, mpi.get(at), unobserved.get(at, 0.0))
        for at, seconds in observed.items()
    ]
    if history and history[0].observed_seconds:
        history.insert(0, Checkpoint(history[0].at - history[0].observed_seconds, 0.0, 0.0))
    last = history[-1] if history else Checkpoint(0.0, 0.0, None)
    info = (own["rank_info"] or own["earlier_info"])[0].metric
    state = next((series.metric.get("state") for series in own["rank_ended"]), "running")
    # When MPI time becomes unknown its counter stands still, and only this gauge's absence tells.
    is_known = gauge("rank_estimated") is not None or not own["rank_info"]
    mpi_seconds = last.mpi_seconds if is_known else None
    ended_at = last.at if history else None
    stalled, progress_at = (
        gauge(f"rank_{name}") for name in ("stalled_seconds", "last_progress_timestamp_seconds")
    )
    call, ending = next(map(_call, own["rank_current_call_seconds"]), None), None
    if state != "running":
        ended_at, call = _end(history, window_start), None
        # A rank that was stuck before its agent came has no other record of it.
        stalled = None if progress_at or state == "finalized" else stalled
    for series in own["rank_ending_timestamp_seconds"][:1]:
        ending = _ending(series)
        if state == "died":
            ended_at, call = series.value[1], _call(series)
            call = replace(call, seconds=None) if call.function else None
    backend = cast(Backend, info.get("backend", "bpf"))
    return Rank(
        rank=int(label) if label.isdecimal() else None,
        host=host,
        pid=int(info["pid"]) if info.get("pid", "").isdecimal() else 0,
        backend=backend,
        # Metrics do not say what was watched, and the cap on series hides some functions' names.
        coverage=replace(Coverage.of(backend), has_stacks=False, has_gaps=True),
        observed_seconds=last.observed_seconds,
        mpi_seconds=None if mpi_seconds is None else min(mpi_seconds, last.observed_seconds),
        unobserved_seconds=last.unobserved_seconds,
        mpi_seconds_exact=gauge("rank_estimated") == 0,
        user=info.get("user"),
        command=info.get("command"),
        mpi=info.get("mpi"),
        started_at=history[0].at if history else None,
        ended_at=ended_at,
        ending=ending,
        current_call=call,
        last_call=Call("MPI_Abort", Location()) if ending and ending.how == "aborted" else None,
        last_progress_at=progress_at,
        stalled_seconds=stalled,
        notes=(Note("from_metrics"),),
        history=tuple(history),
    ).in_state(cast(RankState, state))


def _end(history: list[Checkpoint], window_start: float) -> float:
    """When observed time stopped rising. A rank is scraped for as long as its launch runs."""
    for before, after in reversed(list(pairwise(history))):
        if gain := after.observed_seconds - before.observed_seconds:
            return min(before.at + gain, after.at)
    return history[0].at if history else window_start


def _ending(series: Series) -> Ending:
    labels, signal = defaultdict(str, series.metric), None
    if labels["signal"]:
        sender = "kernel" if labels["sender"] == "oom_killer" else labels["sender"]
        signal = Signal(
            labels["signal"],
            sender=cast(Sender, sender) if sender in get_args(Sender) else None,
            is_out_of_memory=labels["sender"] == "oom_killer" or None,
        )
    return Ending(
        "aborted" if labels["how"] == "aborted" else "unknown",
        exit_status=int(labels["exit_status"]) if labels["exit_status"].isdecimal() else None,
        signal=signal,
    )


def _call(series: Series) -> Call:
    # The user's frame leads, and the calls that it made follow.
    site = series.metric.get("site", "").partition(" > ")[0]
    location = Location(function=site or None)
    if source := _SITE.fullmatch(site):
        location = Location(function=source[1], file=source[2], line=int(source[3]))
    return Call(series.metric.get("function", ""), location, series.value[1], seconds_exact=False)


def _functions(
    series: NodeSeries, prefix: str, since: float, accuracy: dict[str | None, dict[str, str]]
) -> dict[str, FunctionStats]:
    calls, seconds = series[f"{prefix}calls_total"], series[f"{prefix}call_seconds_total"]
    counts = {each.metric.get("function", ""): round(_gain(each, since)) for each in calls}
    times = {each.metric.get("function", ""): _gain(each, since) for each in seconds}
    functions = {}
    for name in sorted(counts.keys() | times.keys()):
        labels = accuracy.get(name, {})
        calls_exact, seconds_exact = (labels.get(of) == "exact" for of in ("calls", "seconds"))
        if labels.get("seconds") == "unknown":
            times.pop(name, None)
        if counts.get(name) or times.get(name):
            functions[name] = FunctionStats(
                counts.get(name),
                times.get(name),
                calls_exact,
                seconds_exact,
                state="timed" if seconds_exact else "counted" if calls_exact else "sampled",
                calls_may_be_high=labels.get("calls") in ("estimated", "unknown"),
            )
    return functions


def _shared_out(totals: dict[str, FunctionStats], ranks: list[Rank]) -> tuple[Rank, ...]:
    """Calls evenly, and time by each rank's MPI time. The node's sums stay true."""
    if len(ranks) == 1:
        return (replace(ranks[0], functions=totals),)
    mpi_seconds = sum(rank.mpi_seconds or 0.0 for rank in ranks)
    shared = []
    for index, rank in enumerate(ranks):
        share = (rank.mpi_seconds or 0.0) / mpi_seconds if mpi_seconds else 1 / len(ranks)
        functions = {
            name: FunctionStats(
                None if total.calls is None else (total.calls + index) // len(ranks),
                None if total.seconds is None else total.seconds * share,
                calls_exact=False,
                seconds_exact=False,
                state=total.state,
                calls_may_be_high=True,
            )
            for name, total in totals.items()
        }
        notes = (*rank.notes, Note("totals_shared_out"))
        shared.append(replace(rank, functions=functions, notes=notes))
    return tuple(shared)
