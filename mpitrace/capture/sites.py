"""Makes one call site of each source line, of which a compiler may have made several calls."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from mpitrace.profile.model import CallSite, FunctionStats, Rank
from mpitrace.profile.payloads import add_payloads
from mpitrace.profile.values import line_key

_Number = TypeVar("_Number", int, float)


def with_line_sites(rank: Rank) -> Rank:
    merged = {
        name: replace(stats, sites=sites)
        for name, stats in rank.functions.items()
        if len(stats.sites) > 1 and len(sites := _by_line(stats)) < len(stats.sites)
    }
    return replace(rank, functions={**rank.functions, **merged}) if merged else rank


def _by_line(stats: FunctionStats) -> tuple[CallSite, ...]:
    lines: dict[object, list[CallSite]] = {}
    for site in stats.sites:
        lines.setdefault(line_key(site.location), []).append(site)
    sites = (_joined(copies) if len(copies) > 1 else copies[0] for copies in lines.values())
    return tuple(sorted(sites, key=lambda site: (-(site.seconds or 0.0), -(site.calls or 0))))


def _joined(copies: Sequence[CallSite]) -> CallSite:
    return CallSite(
        # The lowest address stands for the line, so that it stays the same from poll to poll.
        min((each.location for each in copies), key=lambda at: at.offset or 0),
        _of_known(sum, (each.calls for each in copies)),
        _of_known(sum, (each.seconds for each in copies)),
        _of_known(min, (each.min_seconds for each in copies)),
        _of_known(max, (each.max_seconds for each in copies)),
        add_payloads(each.payload for each in copies),
        _of_known(max, (each.in_flight_seconds for each in copies)),
    )


def _of_known(
    combine: Callable[[list[_Number]], _Number], values: Iterable[_Number | None]
) -> _Number | None:
    known = [value for value in values if value is not None]
    return combine(known) if known else None
