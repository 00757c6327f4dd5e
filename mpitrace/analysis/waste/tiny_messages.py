"""The short calls that the time goes into are messages that hardly carry anything."""

from mpitrace.analysis import traffic
from mpitrace.analysis.phrases import at
from mpitrace.analysis.result import Finding
from mpitrace.analysis.sites import program_site
from mpitrace.analysis.traffic import Volume
from mpitrace.analysis.waste.short_calls import rank_rate, short_calls_by_function
from mpitrace.analysis.workload import NOTABLE_SHARE, Workload, is_between_two_ranks
from mpitrace.output.wording import size
from mpitrace.profile.model import FunctionStats
from mpitrace.profile.values import Location

_TINY_EXPONENT = 8
_MOST = 0.8


def find(work: Workload) -> Finding | None:
    volumes = [v for v in traffic.function_volumes(work.ranks) if is_between_two_ranks(v.function)]
    total, tiny = traffic.whole(volumes), sum(map(_tiny_calls, volumes))
    messages = total.sized_calls + total.unsized_calls
    if not tiny or tiny < _MOST * messages:
        return None
    seconds, _ = short_calls_by_function(work)
    theirs = sum(part for name, part in seconds.items() if is_between_two_ranks(name))
    wasted = min(theirs, (1 - max(work.shares)) * work.core_seconds)
    if wasted <= 0 or wasted < NOTABLE_SHARE * work.core_seconds:
        return None
    # Otherwise it is the collectives that are many, and `short_calls` says so.
    if theirs < sum(seconds.values()) / 2:
        return None
    sites = [v for v in traffic.site_volumes(work.ranks) if is_between_two_ranks(v.function)]
    source = max(sites or volumes, key=_tiny_calls)
    where = at(program_site(work.ranks, source.function, source.location or Location()))
    rate, limit = rank_rate(work, _tiny_share), size(2**_TINY_EXPONENT)
    least = "at least " if total.unsized_calls else ""
    seen = "" if total.calls_accuracy == "exact" else " that were seen"
    mean = size(source.mean_bytes, source.exact)
    return Finding(
        kind="tiny_messages",
        verdict="inefficient",
        confidence="high" if work.efficiency.exact and total.exact else "medium",
        summary="the job is bound by latency, in a flood of tiny messages",
        evidence=(
            ("Evidence", f"{least}{tiny / messages:.0%} of the messages{seen} hold under {limit}"),
            ("Evidence", f"each rank sends {rate} of those a second"),
            ("Source", f"mostly {source.function}, with {mean} a call{where}"),
        ),
        advice="pack what goes to one rank into one message, by a buffer or a derived datatype",
        wasted_core_seconds=wasted,
    )


def _tiny_share(name: str, stats: FunctionStats) -> float:
    """The calls that were sized stand for all."""
    sizes = stats.payload.histogram if stats.payload and is_between_two_ranks(name) else ()
    tiny = sum(calls for exponent, calls in sizes if exponent <= _TINY_EXPONENT)
    return tiny / sum(calls for _, calls in sizes) if tiny else 0.0


def _tiny_calls(volume: Volume) -> int:
    return sum(calls for exponent, calls in volume.histogram.items() if exponent <= _TINY_EXPONENT)
