"""The short calls that the time goes into are messages that hardly carry anything."""

from mpitrace.analysis import traffic
from mpitrace.analysis.places import UserPlace
from mpitrace.analysis.sites import main_place
from mpitrace.analysis.traffic import Volume
from mpitrace.analysis.waste.short_calls import Rate, rank_rate, short_calls_by_function
from mpitrace.analysis.workload import Waste, Workload, is_between_two_ranks
from mpitrace.profile.model import FunctionStats
from mpitrace.profile.values import Location

# A tiny message holds under 2**8 bytes.
TINY_EXPONENT = 8
_MOST = 0.8


class TinyMessages(Waste):
    kind = "tiny_messages"
    rate: Rate
    # The tiny messages' share of `total`, which covers all messages.
    share: float
    total: Volume
    # The calls that send the most of them.
    source: Volume
    place: UserPlace


def find(work: Workload) -> Waste | None:
    volumes = [v for v in traffic.function_volumes(work.ranks) if is_between_two_ranks(v.function)]
    total, tiny = traffic.whole(volumes), sum(map(_tiny_calls, volumes))
    messages = total.sized_calls + total.unsized_calls
    if not tiny or tiny < _MOST * messages:
        return None
    seconds, _ = short_calls_by_function(work)
    theirs = sum(part for name, part in seconds.items() if is_between_two_ranks(name))
    wasted = work.notable_waste(theirs)
    # If most short calls are collectives, `short_calls` is the finding.
    if not wasted or theirs < sum(seconds.values()) / 2:
        return None
    sites = [v for v in traffic.site_volumes(work.ranks) if is_between_two_ranks(v.function)]
    source = max(sites or volumes, key=_tiny_calls)
    return TinyMessages(
        rate=rank_rate(work, _tiny_share),
        share=tiny / messages,
        total=total,
        source=source,
        place=main_place(work.ranks, source.function, source.location or Location()),
        confidence="high" if work.efficiency.exact and total.exact else "medium",
        wasted_core_seconds=wasted,
    )


def _tiny_share(name: str, stats: FunctionStats) -> float:
    """The share of a function's calls that are tiny, judged by those whose size is known."""
    sizes = stats.payload.histogram if stats.payload and is_between_two_ranks(name) else ()
    tiny = sum(calls for exponent, calls in sizes if exponent <= TINY_EXPONENT)
    return tiny / sum(calls for _, calls in sizes) if tiny else 0.0


def _tiny_calls(volume: Volume) -> int:
    return sum(calls for exponent, calls in volume.histogram.items() if exponent <= TINY_EXPONENT)
