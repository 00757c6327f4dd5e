"""A profile as flat tables, which are the same in CSV, in JSON and in Python.

Figures are plain numbers in seconds and bytes, None is unknown, and exactness has its own columns.
"""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import NamedTuple

from mpitrace.analysis.attribution import Places, sites_of
from mpitrace.analysis.call_tree import name_of, route_seconds
from mpitrace.analysis.places import UserPlace
from mpitrace.analysis.totals import longest_call, mpi_share
from mpitrace.analysis.traffic import Volume
from mpitrace.errors import UnknownTableError
from mpitrace.output.places import chain, route
from mpitrace.output.wording import UNKNOWN
from mpitrace.profile.classes import function_class
from mpitrace.profile.model import CallSite, FunctionStats, Profile, Rank
from mpitrace.profile.notes import has_note
from mpitrace.profile.values import Location
from mpitrace.text import printable

Value = str | int | float | bool | None
Row = tuple[Value, ...]

# Seconds are given to the nanosecond.
DIGITS = 9

_LEAD = "job_id launch rank host pid"
_RANK = "command state observed_seconds mpi_seconds mpi_seconds_exact"
_CALLS = "function class calls seconds min_seconds max_seconds calls_exact seconds_exact"
_DATA = "sent_bytes fetched_bytes bytes_exact unsized_calls bytes_per_second"
_BOUNDS = "calls_lower_bound calls_per_second longest_seconds longest_exact"
_FUNCTION = f"{_CALLS} errors {_DATA} {_BOUNDS} place"
_CODE = "file line module"


class _Table(NamedTuple):
    # Those after the columns that name the rank.
    columns: str
    rows: Callable[[Rank, Places], Iterator[Row]]


def columns_of(name: str) -> list[str]:
    if name not in _TABLES:
        raise UnknownTableError(
            f"there is no table named {name!r}.", f"Choose one of {', '.join(_TABLES)}."
        )
    return f"{_LEAD} {_TABLES[name].columns}".split()


def rows_of(profile: Profile, name: str) -> Iterator[Row]:
    for job in profile.jobs:
        places = Places(job.ranks)
        for rank in job.ranks:
            lead = tuple(map(_plain, (job.job_id, job.launch, rank.rank, rank.host, rank.pid)))
            yield from ((*lead, *map(_plain, row)) for row in _TABLES[name].rows(rank, places))


def by_column(profile: Profile, name: str) -> dict[str, list[Value]]:
    table: dict[str, list[Value]] = {column: [] for column in columns_of(name)}
    for row in rows_of(profile, name):
        for values, value in zip(table.values(), row, strict=True):
            values.append(value)
    return table


def _plain(value: Value) -> Value:
    if isinstance(value, float):
        return round(value, DIGITS)
    return printable(value) or None if isinstance(value, str) else value


def _rank(rank: Rank) -> Row:
    is_exact = rank.mpi_seconds_exact and rank.mpi_seconds is not None
    return rank.command, rank.state, rank.observed_seconds, rank.mpi_seconds, is_exact


def _ranks(rank: Rank, _: Places) -> Iterator[Row]:
    start, end = rank.started_at, rank.ended_at
    paused = rank.pauses.seconds if rank.pauses else 0.0
    yield (
        *_rank(rank),
        *(mpi_share(rank), rank.unobserved_seconds, rank.overhead_seconds, start, end),
        *(end - start if start and end else None, rank.coverage.from_start and bool(rank.ending)),
        *(rank.backend, rank.mpi, None if has_note(rank.notes, "window") else paused),
    )


def _functions(rank: Rank, places: Places) -> Iterator[Row]:
    lead, costliest = _rank(rank), dict(places.costliest(rank))
    if not rank.functions:
        yield *lead, *[None] * len(_FUNCTION.split())
    for name, stats in sorted(rank.functions.items()):
        longest, accuracy = longest_call(rank, name)
        yield (
            *(*lead, *_calls(name, stats, stats), stats.errors, *_data(name, stats, stats)),
            stats.calls_lower_bound,
            round(stats.calls_per_second) if stats.calls_per_second else None,
            *(longest, accuracy == "exact", _place(costliest[name])),
        )


def _sites(rank: Rank, places: Places) -> Iterator[Row]:
    for name, stats in sorted(rank.functions.items()):
        for site in sites_of(stats):
            at = site.location
            place, _ = max(places.of_site(name, at), key=lambda each: each[1])
            yield (
                *(*_calls(name, stats, site), stats.calls_lower_bound and site.calls is not None),
                *(*_data(name, stats, site), at.function, *_code(at), at.offset, _place(place)),
            )


def _paths(rank: Rank, _: Places) -> Iterator[Row]:
    totals: dict[tuple[str, str | None], float] = {}
    for path, seconds in route_seconds([rank]):
        key = ";".join(name_of(frame).replace(";", ":") for frame in path.steps), path.function
        totals[key] = totals.get(key, 0.0) + seconds
    for key in sorted(totals, key=totals.__getitem__, reverse=True):
        yield *key, totals[key], False


def _hot(rank: Rank, _: Places) -> Iterator[Row]:
    for hot in rank.hot_functions:
        yield hot.location.function, *_code(hot.location), hot.seconds, False


def _history(rank: Rank, _: Places) -> Iterator[Row]:
    for point in rank.history:
        yield (
            *(point.at, point.at - rank.started_at if rank.started_at else None),
            *(point.observed_seconds, point.mpi_seconds),
            *(rank.mpi_seconds_exact and point.mpi_seconds is not None, point.unobserved_seconds),
        )


def _peers(rank: Rank, _: Places) -> Iterator[Row]:
    is_whole = not (rank.unplaced_messages or rank.coverage.undecoded) and all(
        stats.calls_exact for stats in rank.functions.values() if stats.payload
    )
    is_whole &= not rank.coverage.may_miss_calls
    for peer in rank.peers:
        is_sized = peer.unsized_messages < peer.messages
        yield (
            *(peer.rank, peer.communicator, peer.messages, is_whole),
            *(peer.sent_bytes if is_sized else None, is_whole and not peer.unsized_messages),
            peer.unsized_messages,
        )


def _calls(name: str, stats: FunctionStats, part: FunctionStats | CallSite) -> Row:
    return (
        *(name, function_class(name), part.calls, part.seconds, part.min_seconds, part.max_seconds),
        stats.calls_exact and part.calls is not None,
        stats.seconds_exact and part.seconds is not None,
    )


def _data(name: str, stats: FunctionStats, part: FunctionStats | CallSite) -> Row:
    if not part.payload:
        return (None,) * len(_DATA.split())
    volume = Volume(name)
    volume.add(stats, part)
    moved = (None, None) if volume.bytes is None else (volume.sent_bytes, volume.fetched_bytes)
    bandwidth = None if volume.bandwidth is None else round(volume.bandwidth)
    return *moved, volume.exact, volume.unsized_calls, bandwidth


def _code(at: Location) -> Row:
    return at.file, at.line, at.module


@lru_cache(maxsize=1 << 16)
def _place(where: UserPlace) -> str | None:
    return None if route(where) == UNKNOWN else chain(where)


_TABLES = {
    "functions": _Table(f"{_RANK} {_FUNCTION}", _functions),
    "ranks": _Table(
        f"{_RANK} mpi_share unobserved_seconds overhead_seconds started_at ended_at wall_seconds "
        "wall_seconds_exact backend mpi paused_seconds",
        _ranks,
    ),
    "sites": _Table(f"{_CALLS} calls_lower_bound {_DATA} caller {_CODE} offset place", _sites),
    "paths": _Table("path function seconds seconds_exact", _paths),
    "hot": _Table(f"function {_CODE} seconds seconds_exact", _hot),
    "history": _Table(
        "at elapsed_seconds observed_seconds mpi_seconds mpi_seconds_exact unobserved_seconds",
        _history,
    ),
    "peers": _Table(
        "peer communicator messages messages_exact sent_bytes bytes_exact unsized_messages", _peers
    ),
}
