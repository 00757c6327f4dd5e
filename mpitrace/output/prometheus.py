"""Turns snapshots into Prometheus metrics."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, get_args

from prometheus_client.metrics_core import Metric
from prometheus_client.registry import Collector

from mpitrace.analysis.attribution import Places
from mpitrace.analysis.totals import known_sum
from mpitrace.output.cap import OTHER, Allotment, Request, Splitter
from mpitrace.output.counters import (
    BOUND_EXPONENTS,
    CPU_STATES,
    SIZE_EXPONENTS,
    FunctionCounters,
    LaunchCounters,
    figures,
)
from mpitrace.output.families import LONGEST_LABEL, Exposition, call_labels, name_label
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.ending import Ending
from mpitrace.profile.model import FunctionState, FunctionStats, Job, Profile, Rank
from mpitrace.profile.values import Accuracy, sum_accuracy

_NO_CALL = {"function": "", "site": ""}

# The most series that each thing can take.
_SERIES_OF_THE_NODE = 1
_SERIES_OF_A_LAUNCH = 6  # Its own three, and three for `other`.
_SERIES_OF_A_RANK = 9  # And one more with `--messages`.
_SERIES_OF_A_FUNCTION = 4

_PER_FUNCTION = (("calls", "calls"), ("call_seconds", "seconds"))
_ERRORS = (("call_errors", "errors"),)
_DATA = tuple((figure, figure) for figure in ("unsized_calls", "sent_bytes", "fetched_bytes"))


class _Histogram(NamedTuple):
    metric: str
    bounds: list[str]
    # The names of a function's counters.
    buckets: str
    sum: str


_DURATIONS = _Histogram(
    "call_duration_seconds",
    [*(repr(2**exponent / 1e9) for exponent in BOUND_EXPONENTS), "+Inf"],
    "buckets",
    "timed_seconds",
)
_SIZES = _Histogram(
    "message_size_bytes",
    [*(repr(2.0**exponent - 1) for exponent in SIZE_EXPONENTS), "+Inf"],
    "size_buckets",
    "moved_bytes",
)


# A metric, its labels besides the launch's, and its value.
Sample = tuple[str, dict[str, str], float]


class _Detail(NamedTuple):
    """One kind of series, of which a launch may get some functions' or all."""

    request: Request
    export: Callable[[Exposition, set[str]], None]


class ProfileCollector(Collector):
    """Exports what `snapshot` returns at each scrape. A launch's series end when it leaves.

    `per_rank_functions` adds the series of each rank and function. With `max_series`, the totals of
    ranks are never cut. Then come `findings`, those with a culprit first, and the details.
    """

    def __init__(
        self,
        snapshot: Callable[[], Profile],
        *,
        per_rank_functions: bool = True,
        max_series: int | None = None,
        clock: Callable[[], float] = time.monotonic,
        findings: Callable[[Job], Sequence[Sample]] = lambda _: (),
    ) -> None:
        self._snapshot = snapshot
        self._per_rank_functions = per_rank_functions
        self._max_series = math.inf if max_series is None else max_series
        self._clock = clock
        self._findings = findings
        self._launches: dict[Hashable, _Launch] = {}
        self._allotments: defaultdict[str, Allotment] = defaultdict(Allotment)
        self._attach_failures = 0
        self._lock = threading.Lock()

    def collect(self) -> list[Metric]:
        with self._lock:
            profile = self._snapshot()
            self._update(profile)
            out = Exposition()
            out.add("attach_failures", {}, self._attach_failures)
            self._export_launches(out)
            return out.families()

    def _update(self, profile: Profile) -> None:
        self._attach_failures = max(self._attach_failures, profile.attach_failures)
        launches: dict[Hashable, _Launch] = {}
        for job in profile.jobs:
            key = (job.job_id, job.launch)
            launches[key] = self._launches.get(key) or _Launch(job)
            launches[key].update(job)
        self._launches = launches

    def _export_launches(self, out: Exposition) -> None:
        room = self._max_series - _SERIES_OF_THE_NODE
        for launch in self._launches.values():
            room -= _SERIES_OF_A_LAUNCH + _SERIES_OF_A_RANK * len(launch.counters.ranks)
            room -= len(launch.counters.senders)
        folded = dict.fromkeys(self._launches, 0)

        def export_what_fits(samples: Iterable[tuple[Hashable, Sample]]) -> None:
            nonlocal room
            for key, (metric, labels, value) in samples:
                if room >= 1:
                    out.add(metric, self._launches[key].labels | labels, value)
                    room -= 1
                else:
                    folded[key] += 1

        launches = self._launches.items()
        findings = [(key, each) for key, launch in launches for each in self._findings(launch.job)]
        export_what_fits(sorted(findings, key=lambda each: not each[1][1].get("rank")))
        wanted = {
            key: each.details(self._per_rank_functions) for key, each in self._launches.items()
        }
        for kind in next(iter(wanted.values()), ()):
            requests = {key: details[kind].request for key, details in wanted.items()}
            granted, room = self._allotments[kind].choose(requests, room, self._clock())
            for key, request in requests.items():
                wanted[key][kind].export(out, granted[key])
                left_out = len(request.weights) - len(granted[key])
                folded[key] += left_out * request.series_per_function
            if kind == "functions":
                export_what_fits((key, s) for key, each in launches for s in each.surroundings())
        for key, launch in self._launches.items():
            launch.export_totals(out)
            out.add("folded_series", launch.labels, folded[key])


class _Launch:
    def __init__(self, job: Job) -> None:
        self.labels = {"job_id": name_label(job.job_id), "launch": name_label(job.launch)}
        self.counters = LaunchCounters()
        self.job = job
        self._splitter = Splitter()

    def update(self, job: Job) -> None:
        self.job = job
        self.counters.update(job)

    def details(self, per_rank_functions: bool) -> dict[str, _Detail]:
        """In the order in which they get room."""
        functions = self.counters.functions
        working = {name: functions[name] for name in functions if name not in LIFECYCLE_FUNCTIONS}
        seconds = sum(each.seconds or 0.0 for each in working.values()) or 1.0
        calls = sum(each.calls or 0 for each in working.values()) or 1
        # Shares, so that a young job competes with an old one. Calls decide where time is unknown.
        weights = dict.fromkeys(functions, 0.0)
        for name, each in working.items():
            weights[name] = (each.seconds or 0.0) / seconds + 0.1 * (each.calls or 0) / calls
        request = Request(weights, _SERIES_OF_A_FUNCTION, 0)
        details = {"functions": _Detail(request, self._functions)}
        rates = _unprobed_rates(self.job)
        request = Request({name: weights[name] for name in rates}, 1, 0)
        details["rates"] = _Detail(request, partial(self._rates, rates))
        for kind, counters in (("errors", _ERRORS), ("data", _DATA)):
            known = {name: weights[name] for name in figures(functions, counters[0][1])}
            request = Request(known, len(counters), len(counters))
            details[kind] = _Detail(request, partial(self._optional_counters, counters))
        for histogram in (_DURATIONS, _SIZES):
            used = {name: weights[name] for name in self._with_buckets(histogram)}
            request = Request(used, len(histogram.bounds) + 2, len(histogram.bounds) + 2)
            details[histogram.metric] = _Detail(request, partial(self._histograms, histogram))
        if per_rank_functions:
            series = len(_PER_FUNCTION) * len(self.counters.ranks)
            details["ranks"] = _Detail(Request(weights, series, series), self._rank_functions)
        return details

    def surroundings(self) -> Iterator[Sample]:
        if ratios := list(_memory_ratios(self.job)):
            yield "memory_limit_ratio", {}, max(ratios)
        for state in CPU_STATES:
            spent = (self.counters.rank_figure(label, state) for label in self.counters.ranks)
            if (seconds := known_sum(spent)) is not None:
                yield "cpu_seconds", {"state": state}, seconds

    def export_totals(self, out: Exposition) -> None:
        counters = self.counters
        out.add("job_size", self.labels, self.job.size)
        dropped = (counters.rank_figure(label, "dropped_records") for label in counters.ranks)
        out.add("dropped_records", self.labels, known_sum(dropped))
        for label in counters.ranks:
            labels = {**self.labels, "rank": label}
            for kind in ("mpi", "observed", "unobserved", "overhead"):
                seconds = counters.rank_figure(label, f"{kind}_seconds")
                out.add(f"rank_{kind}_seconds", labels, seconds)
            if label in counters.senders:
                sent = counters.rank_functions(label, "sent_bytes").values()
                out.add("rank_sent_bytes", labels, known_sum(sent))
        # A label has one set of gauges, even if two processes claim its number.
        by_age = sorted(self.job.ranks, key=lambda rank: rank.state == "running")
        places = Places(by_age)
        for label, rank in {rank.label: rank for rank in by_age}.items():
            _export_rank_gauges(out, {**self.labels, "rank": label}, rank, places)

    def _functions(self, out: Exposition, named: set[str]) -> None:
        for metric, figure in _PER_FUNCTION:
            totals = figures(self.counters.functions, figure)
            for name, value in self._splitter.split(metric, totals, named).items():
                out.add(metric, {**self.labels, "function": name}, value)
        current: defaultdict[str, list[FunctionStats]] = defaultdict(list)
        for rank in self.job.ranks:
            for name, stats in rank.functions.items():
                current[name if name in named else OTHER].append(stats)
        doubtful = [rank for rank in self.job.ranks if rank.coverage.may_miss_calls]
        for name, every in current.items():
            labels = {**self.labels, "function": name}
            calls = _calls_accuracy(name, every, doubtful)
            accuracy = {"calls": calls, "seconds": _seconds_accuracy(every)}
            out.add("function_accuracy_info", labels | accuracy, 1)
            if name != OTHER:
                coarsest = max({each.state for each in every}, key=get_args(FunctionState).index)
                out.add("function_state", {**labels, "state": coarsest}, 1)

    def _rates(self, rates: dict[str, float], out: Exposition, named: set[str]) -> None:
        for name in sorted(named):
            out.add("unprobed_calls_per_second", {**self.labels, "function": name}, rates[name])

    def _optional_counters(
        self, counters: Iterable[tuple[str, str]], out: Exposition, named: set[str]
    ) -> None:
        for metric, figure in counters:
            values = self._splitter.split(metric, figures(self.counters.functions, figure), named)
            for name in values if named else ():
                out.add(metric, {**self.labels, "function": name}, values[name])

    def _with_buckets(self, histogram: _Histogram) -> dict[str, FunctionCounters]:
        functions = self.counters.functions.items()
        return {name: each for name, each in functions if any(getattr(each, histogram.buckets))}

    def _histograms(self, histogram: _Histogram, out: Exposition, named: set[str]) -> None:
        metric, functions = histogram.metric, self._with_buckets(histogram)
        sums = self._splitter.split(metric, figures(functions, histogram.sum), named)
        counts = {name: getattr(each, histogram.buckets) for name, each in functions.items()}
        buckets = [
            self._splitter.split((metric, at), {name: counts[name][at] for name in counts}, named)
            for at in range(len(histogram.bounds))
        ]
        for name in sums if named else ():
            labels = {**self.labels, "function": name}
            calls = 0.0
            for bound, bucket in zip(histogram.bounds, buckets, strict=True):
                calls += bucket[name]
                out.add(metric, {**labels, "le": bound}, calls, "_bucket")
            out.add(metric, labels, calls, "_count")
            out.add(metric, labels, sums[name], "_sum")

    def _rank_functions(self, out: Exposition, named: set[str]) -> None:
        for label in self.counters.ranks:
            for metric, figure in _PER_FUNCTION:
                totals = self.counters.rank_functions(label, figure)
                values = self._splitter.split((metric, label), totals, named)
                for name in values if named else ():
                    labels = {**self.labels, "rank": label, "function": name}
                    out.add(f"rank_{metric}", labels, values[name])


def _export_rank_gauges(
    out: Exposition, labels: dict[str, str], rank: Rank, places: Places
) -> None:
    texts = {"user": rank.user, "command": rank.command, "mpi": rank.mpi}
    about = {label: (text or "")[:LONGEST_LABEL] for label, text in texts.items()}
    out.add("rank_info", {**labels, "pid": str(rank.pid), **about, "backend": rank.backend}, 1)
    if rank.mpi_seconds is not None:
        out.add("rank_estimated", labels, int(not rank.mpi_seconds_exact))
    out.add("rank_last_progress_timestamp_seconds", labels, rank.last_progress_at)
    out.add("rank_stalled_seconds", labels, rank.stalled_seconds)
    call = rank.current_call
    where = call_labels(call.function, places.of_call(rank, call)) if call else _NO_CALL
    if ending := rank.ending:
        out.add("rank_ended", {**labels, "state": rank.state}, 1)
        labels = labels | _ending_labels(ending) | where
        out.add("rank_ending_timestamp_seconds", labels, ending.began_at or rank.ended_at)
    elif call:
        # The value is a lower bound, so zero is true of a call whose start is unknown.
        out.add("rank_current_call_seconds", labels | where, call.seconds or 0.0)


def _ending_labels(ending: Ending) -> dict[str, str]:
    signal = ending.signal
    texts = {
        "how": ending.how,
        "exit_status": ending.exit_status,
        "signal": signal and signal.name,
        "sender": signal and ("oom_killer" if signal.is_out_of_memory else signal.sender),
    }
    return {label: "" if text is None else str(text) for label, text in texts.items()}


def _memory_ratios(job: Job) -> Iterator[float]:
    for seen in (rank.surroundings for rank in job.ranks if rank.state == "running"):
        limit = seen.memory_limit.limit_bytes if seen and seen.memory_limit else 0
        if seen and limit and seen.usage.charged_bytes is not None:
            yield seen.usage.charged_bytes / limit


def _unprobed_rates(job: Job) -> dict[str, float]:
    """By function, where each running rank that has no probe on it has a rate."""
    rates: defaultdict[str, list[float | None]] = defaultdict(list)
    for rank in job.ranks:
        for name, stats in rank.functions.items() if rank.state == "running" else ():
            if stats.state == "sampled" or stats.calls_per_second:
                rates[name].append(stats.calls_per_second)
    return {name: sum(filter(None, each)) for name, each in rates.items() if all(each)}


def _calls_accuracy(name: str, every: list[FunctionStats], doubtful: list[Rank]) -> Accuracy:
    """`doubtful` are the ranks that may have called a function that their figures lack."""
    if all(each.calls is None for each in every):
        return "unknown"
    terms = {each.calls_accuracy for each in every}
    if any(name not in rank.functions and not rank.coverage.counts(name) for rank in doubtful):
        terms.add("lower_bound")
    return sum_accuracy(*terms)


def _seconds_accuracy(every: list[FunctionStats]) -> str:
    if all(each.seconds is None for each in every):
        return "unknown"
    return "exact" if all(s.seconds_exact and s.seconds is not None for s in every) else "estimated"
