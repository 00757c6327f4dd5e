"""Time goes into a flood of calls that each cost little more than the latency."""

from collections import defaultdict
from collections.abc import Callable

from mpitrace.analysis.result import Finding
from mpitrace.analysis.sites import costliest_call
from mpitrace.analysis.workload import NOTABLE_SHARE, Workload
from mpitrace.output.wording import duration, rate
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS, function_class
from mpitrace.profile.model import FunctionStats

# Histogram buckets below this hold calls of under 33 microseconds.
_SHORT_EXPONENT = 15
_NEARLY_ALL = 0.95


def short_calls_by_function(work: Workload) -> tuple[dict[str, float], dict[str, float]]:
    """Their seconds, and their number."""
    seconds: defaultdict[str, float] = defaultdict(float)
    calls: defaultdict[str, float] = defaultdict(float)
    for rank in work.ranks:
        for name, stats in rank.functions.items():
            if _is_message_call(name):
                short_seconds, short_calls = _short_part(stats, bool(work.contended))
                seconds[name] += short_seconds
                calls[name] += short_calls
    return seconds, calls


def rank_rate(work: Workload, share_of: Callable[[str, FunctionStats], float]) -> str:
    """The calls a second on each rank, of which `share_of` says how many of a function's count."""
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
    if has_rates:
        return rate(estimated / work.core_seconds, "estimated")
    return f"at least {int(seen / work.core_seconds):,}"


def find(work: Workload) -> Finding | None:
    seconds, calls = short_calls_by_function(work)
    wasted = min(sum(seconds.values()), (1 - max(work.shares)) * work.core_seconds)
    if not wasted or wasted < NOTABLE_SHARE * work.core_seconds:
        return None
    name = max(seconds, key=seconds.__getitem__)
    often = rank_rate(work, _short_share)
    mean = duration(seconds[name] / calls[name], exact=False)
    is_timed = all(r.functions[name].seconds_exact for r in work.ranks if name in r.functions)
    takes = f"takes {mean}" if is_timed else f"took {mean} while it was timed"
    return Finding(
        kind="short_calls",
        verdict="inefficient",
        confidence="high" if work.efficiency.exact else "medium",
        summary="the job is bound by latency, in a flood of short calls",
        evidence=(
            ("Evidence", f"{often} short calls a second on each rank; {name} {takes}"),
            ("Waiting", f"all ranks{costliest_call(work.ranks, {name})}"),
        ),
        advice="pack many small messages or reductions into one; more bandwidth will not help",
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
