"""CSV: a row for each rank and function. An unknown figure is an empty cell."""

import csv
from collections.abc import Iterator
from functools import cache
from typing import TextIO

from mpitrace.analysis.attribution import Places
from mpitrace.analysis.places import UserPlace
from mpitrace.analysis.totals import longest_call
from mpitrace.analysis.traffic import Volume
from mpitrace.output.places import chain, route
from mpitrace.output.wording import UNKNOWN, printable
from mpitrace.profile.classes import function_class
from mpitrace.profile.model import FunctionStats, Job, Profile, Rank

_RANK_COLUMNS = "job_id,launch,rank,host,pid,command,state,observed_seconds,mpi_seconds"
_FUNCTION_COLUMNS = "function,class,calls,seconds,min_seconds,max_seconds,calls_exact,seconds_exact"
_DATA_COLUMNS = "sent_bytes,fetched_bytes,bytes_exact,unsized_calls,bytes_per_second"
_BOUND_COLUMNS = "calls_lower_bound,calls_per_second,longest_seconds,longest_exact"
_NO_DATA = (None,) * len(_DATA_COLUMNS.split(","))
_BOOLEANS = {True: "true", False: "false"}


def write_csv(profile: Profile, stream: TextIO) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    function_columns = f"{_FUNCTION_COLUMNS},errors,{_DATA_COLUMNS},{_BOUND_COLUMNS},place".split(
        ","
    )
    writer.writerow([*_RANK_COLUMNS.split(","), "mpi_seconds_exact", *function_columns])
    for job, rank, places in _each_rank(profile):
        lead = (
            *(_text(job.job_id), _text(job.launch), rank.rank, _text(rank.host), rank.pid),
            *(_text(rank.command or ""), rank.state),
            *(_seconds(rank.observed_seconds), _seconds(rank.mpi_seconds)),
            _BOOLEANS[rank.mpi_seconds_exact and rank.mpi_seconds is not None],
        )
        if not rank.functions:
            writer.writerow([*lead, *[None] * len(function_columns)])
        writer.writerows(
            (
                *(*lead, _text(name), function_class(name), stats.calls, _seconds(stats.seconds)),
                *(_seconds(stats.min_seconds), _seconds(stats.max_seconds)),
                _BOOLEANS[stats.calls_exact and stats.calls is not None],
                _BOOLEANS[stats.seconds_exact and stats.seconds is not None],
                stats.errors,
                *(_data(name, stats) if stats.payload else _NO_DATA),
                *_bounds(rank, name, stats),
                _place(places[name]),
            )
            for name, stats in sorted(rank.functions.items())
        )


def _each_rank(profile: Profile) -> Iterator[tuple[Job, Rank, dict[str, UserPlace]]]:
    for job in profile.jobs:
        places = Places(job.ranks)
        yield from ((job, rank, dict(places.costliest(rank))) for rank in job.ranks)


@cache
def _place(where: UserPlace) -> str | None:
    return None if route(where) == UNKNOWN else _text(chain(where))


def _data(name: str, stats: FunctionStats) -> tuple[object, ...]:
    volume = Volume(name)
    volume.add(stats, stats)
    moved = (None, None) if volume.bytes is None else (volume.sent_bytes, volume.fetched_bytes)
    bandwidth = None if volume.bandwidth is None else round(volume.bandwidth)
    return *moved, _BOOLEANS[volume.exact], volume.unsized_calls, bandwidth


def _bounds(rank: Rank, name: str, stats: FunctionStats) -> tuple[object, ...]:
    longest, accuracy = longest_call(rank, name)
    return (
        _BOOLEANS[stats.calls_lower_bound],
        round(stats.calls_per_second) if stats.calls_per_second else None,
        _seconds(longest),
        _BOOLEANS[accuracy == "exact"],
    )


def _seconds(seconds: float | None) -> str | None:
    return None if seconds is None else f"{seconds:.9f}"


@cache
def _text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from taking a name for a formula.

    Some locales split cells at semicolons, so the text after each one is guarded too.
    """
    return ";".join(
        f"'{part}" if part.lstrip(' "').startswith(("=", "+", "-", "@")) else part
        for part in printable(text).split(";")
    )
