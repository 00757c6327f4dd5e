"""The calls that other tools in a rank, such as a preloaded profiler, made for themselves."""

from collections import Counter
from collections.abc import Callable, Sequence

from mpitrace.capture.records import RECORD, Records
from mpitrace.profile.values import Location, ToolCalls

_TOOL = RECORD.constants["MPITRACE_SITE_TOOL"]
_PAUSED = RECORD.constants["MPITRACE_SITE_PAUSED"]


def read_tool_calls(
    sites: Records, names: Sequence[str], locate: Callable[[int], Location]
) -> tuple[ToolCalls, ...]:
    counts: Counter[tuple[str | None, str]] = Counter()
    own = sites[(sites["flags"] & (_TOOL | _PAUSED) == _TOOL) & (sites["function"] < len(names))]
    for address, function, calls in own[["return_address", "function", "calls"]].tolist():
        counts[locate(address).module, names[function]] += calls
    return tuple(ToolCalls(*key, calls) for key, calls in counts.most_common() if calls)
