"""The names and meanings of the metrics. docs/metrics.md describes each."""

from prometheus_client.metrics_core import Metric

from mpitrace.analysis.places import UserPlace
from mpitrace.output.places import route
from mpitrace.output.table import shorten
from mpitrace.output.wording import UNKNOWN, printable

_PREFIX = "mpitrace_"
LONGEST_LABEL = 200

_COUNTERS = {
    "calls": "MPI calls of the node's ranks that were seen; see function_accuracy_info.",
    "call_seconds": "Time that the node's ranks spent in the function, with calls in flight.",
    "call_errors": "Calls that returned an error.",
    "sent_bytes": "Payload that the node's ranks sent or wrote, in calls of known size.",
    "fetched_bytes": "Payload of gets, file reads, and broadcasts and scatters away from the root.",
    "unsized_calls": "Calls that moved an unknown amount of data.",
    # Peers have no series, since those would grow with the square of the ranks.
    "rank_sent_bytes": "Payload that one rank sent or wrote, in calls of known size.",
    "rank_calls": "MPI calls of one rank that were seen; see function_accuracy_info.",
    "rank_call_seconds": "Time that one rank spent in the function, with calls in flight.",
    "rank_mpi_seconds": "Observed time that the rank spent in MPI.",
    # A counter cannot fall, so time that was scraped before Init was seen stays in.
    "rank_observed_seconds": "Time for which the rank was watched, without Init and Finalize.",
    "rank_unobserved_seconds": "Observed time in which the rank's whereabouts are unknown.",
    "rank_overhead_seconds": "Estimated time that tracing took from the rank.",
    "cpu_seconds": "Time for which the node's ranks ran, or were ready to and had no CPU.",
    "dropped_records": "Records that the tracer had no room for.",
    "attach_failures": "Ranks that were found but could not be traced.",
}
_GAUGES = {
    "function_state": "How the function is measured now: timed, counted or sampled.",
    "function_accuracy_info": "Whether a figure is exact, a lower_bound, estimated or unknown.",
    "unprobed_calls_per_second": "Estimated rate of the calls that have no probe to count them.",
    "rank_info": "The process behind a rank.",
    "rank_estimated": "1 if the rank's MPI time is an estimate, 0 if it is exact.",
    "rank_last_progress_timestamp_seconds": "When the rank last made a call that is not a poll.",
    "rank_stalled_seconds": "For how long the rank has certainly made no progress.",
    "rank_current_call_seconds": "For how long, at least, the rank has been in its current call.",
    "rank_ended": "The rank has finalized or died.",
    "rank_ending_timestamp_seconds": "When the rank ended, how, and in which call.",
    "verdict_info": "What this node shows of a job that stands still, has failed or is over.",
    "waste_ratio": "The share of the node's ranks' time so far that a cause outside MPI has cost.",
    "memory_limit_ratio": "How full the tightest memory limit over the node's ranks is.",
    "memory_full_timestamp_seconds": "When steady growth will reach that limit.",
    "job_size": "Ranks in the whole launch, on all nodes.",
    "folded_series": 'Series that the cap left out. Their counts are in function="other".',
}
_HISTOGRAMS = {
    "call_duration_seconds": "Durations of completed, timed calls; of hot polls, an estimate.",
    "message_size_bytes": "The payload of each call whose size is known.",
}


def name_label(name: str) -> str:
    """A job's or launch's name as a label. Grafana has no way to quote these two characters."""
    return printable(name).replace("`", r"\x60").replace("$", r"\x24")


def call_labels(function: str | None, place: UserPlace) -> dict[str, str]:
    site = route(place)
    site = "" if site == UNKNOWN else shorten(site, LONGEST_LABEL)
    return {"function": (function or "")[:LONGEST_LABEL], "site": site}


class Exposition:
    """The samples of one scrape. An unknown value is left out, and no series appears twice."""

    def __init__(self) -> None:
        kinds = (("counter", _COUNTERS), ("gauge", _GAUGES), ("histogram", _HISTOGRAMS))
        self._families = {
            name: Metric(_PREFIX + name, meaning, kind)
            for kind, meanings in kinds
            for name, meaning in meanings.items()
        }
        self._series: set[tuple[str, ...]] = set()

    def add(self, name: str, labels: dict[str, str], value: float | None, suffix: str = "") -> None:
        if value is None:
            return
        sample = _PREFIX + name + ("_total" if name in _COUNTERS else suffix)
        texts = tuple(map(printable, labels.values()))
        if (sample, *texts) not in self._series:
            self._series.add((sample, *texts))
            self._families[name].add_sample(sample, dict(zip(labels, texts, strict=True)), value)

    def families(self) -> list[Metric]:
        return [family for family in self._families.values() if family.samples]
