"""Time goes into a flood of calls that each cost little more than the latency."""

from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from mpitrace.analysis.sites import costliest_site
from mpitrace.analysis.workload import Waste, Workload
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS, function_class
from mpitrace.profile.model import FunctionStats

# Histogram buckets below this hold calls of under 33 microseconds.
_SHORT_EXPONENT = 15
_NEARLY_ALL = 0.95


class Rate(NamedTuple):
    """Calls a second on each rank: a lower bound, or else an estimate."""

    per_second: float
    is_lower_bound: bool


class ShortCalls(Waste):
    kind = "short_calls"
    rate: Rate
    # The function whose short calls cost the most, and their mean length.
    function: str
    mean_seconds: float
    was_always_timed: bool


def short_calls_by_function(work: Workload) -> tuple[dict[str, float], dict[str, float]]:
    """For each function, the seconds in its short calls, and their number."""
    seconds: defaultdict[str, float] = defaultdict(float)
    calls: defaultdict[str, float] = defaultdict(float)
    for rank in work.ranks:
        for name, stats in rank.functions.items():
            if _is_message_call(name):
                short_seconds, short_calls = _short_part(stats, bool(work.contended))
                seconds[name] += short_seconds
                calls[name] += short_calls
    return seconds, calls


def rank_rate(work: Workload, share_of: Callable[[str, FunctionStats], float]) -> Rate:
    """`share_of` says what share of a function's calls to count."""
    seen = estimated = 0.0
    has_rates = True
    for rank in work.ranks:
        for name, stats in rank.functions.items():
            if share := share_of(name, stats):
                calls = stats.calls or 0
                seen += 0 if stats.calls_may_be_high else share * calls
                unprobed = (stats.calls_per_second or 0.0) * rank.observed_seconds
                estimated += share * max(calls, unprobed)
                has_rates &= stats.calls_accuracy in ("exact", "estimated") or unprobed > 0
    return Rate((estimated if has_rates else seen) / work.core_seconds, not has_rates)


def find(work: Workload) -> Waste | None:
    seconds, calls = short_calls_by_function(work)
    if not (wasted := work.notable_waste(sum(seconds.values()))):
        return None
    name = max(seconds, key=seconds.__getitem__)
    return ShortCalls(
        rank_rate(work, _short_share),
        name,
        seconds[name] / calls[name],
        all(rank.functions[name].seconds_exact for rank in work.ranks if name in rank.functions),
        site=costliest_site(work.ranks, {name}),
        confidence="high" if work.efficiency.exact else "medium",
        wasted_core_seconds=wasted,
    )


def _is_message_call(name: str) -> bool:
    return function_class(name) not in ("poll", "io") and name not in LIFECYCLE_FUNCTIONS


def _short_share(name: str, stats: FunctionStats) -> float:
    short = sum(calls for exponent, calls in stats.histogram if exponent < _SHORT_EXPONENT)
    return short / sum(n for _, n in stats.histogram) if short and _is_message_call(name) else 0.0


def _short_part(stats: FunctionStats, is_contended: bool) -> tuple[float, float]:
    """The seconds and the number of short calls. The timed calls stand for all of them."""
    if not stats.seconds or not stats.histogram or stats.histogram[0][0] >= _SHORT_EXPONENT:
        return 0.0, 0.0
    weights = [
        (exponent, calls, calls * 1.5e-9 * 2**exponent) for exponent, calls in stats.histogram
    ]
    short = [(calls, weight) for exponent, calls, weight in weights if exponent < _SHORT_EXPONENT]
    total = sum(weight for _, _, weight in weights)
    is_flood = sum(calls for calls, _ in short) >= _NEARLY_ALL * sum(n for _, n in stats.histogram)
    if is_flood and (is_contended or not stats.seconds_exact):
        # The few long calls are those in which a rank lost its CPU, and would outweigh the rest.
        total = sum(weight for _, weight in short)
    if not total:
        return 0.0, 0.0
    # A function whose calls were all timed may have one more in flight, and that is not short.
    scale = (stats.timed_seconds if stats.seconds_exact else stats.seconds) / total
    return scale * sum(weight for _, weight in short), scale * sum(calls for calls, _ in short)
