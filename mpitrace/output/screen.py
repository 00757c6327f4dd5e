"""The live view on a terminal. Lines are laid out here, as rich's tables cost ten times more."""

from typing import TextIO

from rich.console import Console
from rich.live import Live
from rich.segment import Segment, Segments
from rich.style import Style

from mpitrace.analysis.attribution import Places
from mpitrace.output.interval import FunctionInterval, Interval, RankInterval
from mpitrace.output.overview import job_title
from mpitrace.output.places import chain
from mpitrace.output.table import Column, shorten, table
from mpitrace.output.wording import (
    bandwidth,
    duration,
    percent,
    plural,
    printable,
    rate,
)
from mpitrace.profile.model import Rank

_FUNCTIONS = 5
_LINES_OF_A_SMALL_JOB = 6
_BOLD = Style(bold=True)

# A line of text, and whether it is a heading.
Line = tuple[str, bool]


class Screen:
    """Redraws below the cursor, and leaves nothing behind. Other messages scroll by above it."""

    def __init__(self, stream: TextIO) -> None:
        self._console = Console(file=stream)
        self._live = Live(
            console=self._console, auto_refresh=False, transient=True, redirect_stdout=False
        )
        self._live.start()
        # A hidden cursor would outlive SIGKILL.
        self._console.show_cursor(True)

    def draw(self, intervals: list[Interval], elapsed: float) -> None:
        width, height = self._console.size
        blocks = "#." if self._console.options.ascii_only else "█·"
        segments = []
        for text, is_heading in frame(intervals, elapsed, width, height - 1, blocks):
            segments += [Segment(text, _BOLD if is_heading else None), Segment.line()]
        self._live.update(Segments(segments), refresh=True)

    def close(self) -> None:
        self._live.stop()


def frame(
    intervals: list[Interval], elapsed: float, width: int, height: int, blocks: str
) -> list[Line]:
    """At most `height` lines of at most `width` cells."""
    shown = intervals[: max((height - 1) // _LINES_OF_A_SMALL_JOB, 1)]
    lines: list[Line] = []
    for interval in shown:
        lines += _job(interval, width, (height - 1) // len(shown) - 1, blocks)
        lines.append(("", False))
    status = f"{elapsed:.0f} s traced; figures are since the last update; Ctrl-C for the report"
    if len(shown) < len(intervals):
        status = f"{plural(len(intervals) - len(shown), 'more job')}; {status}"
    lines.append((status if intervals else "Waiting for MPI ranks", False))
    return [(shorten(text, width), is_heading) for text, is_heading in lines[:height]]


def _job(interval: Interval, width: int, height: int, blocks: str) -> list[Line]:
    shown = interval.functions[: max(min(_FUNCTIONS, (height - 6) // 2), 0)]
    functions = [("", False), *_functions(shown, width)] if shown else []
    ranks = _ranks(interval.ranks, width, height - len(functions) - 2, blocks)
    errors = f"; {plural(interval.errors, 'call')} returned an error" if interval.errors else ""
    return [(f"Job {job_title(interval.job)}{errors}", True), *ranks, *functions]


def _functions(functions: list[FunctionInterval], width: int) -> list[Line]:
    columns = [Column("Function", text=True), Column("Share"), Column("Calls/s", expendable=1)]
    rows = [
        [
            printable(function.name),
            percent(function.share, function.seconds_exact),
            rate(function.calls_per_second, function.calls_accuracy),
        ]
        for function in functions
    ]
    if any(function.has_payload for function in functions):
        columns.append(Column("Data", expendable=2))
        for row, each in zip(rows, functions, strict=True):
            moved = bandwidth(each.bytes_per_second, each.bytes_accuracy)
            row.append(moved if each.has_payload else "-")
    return _table(columns, rows, width)


def _ranks(ranks: list[RankInterval], width: int, rows: int, blocks: str) -> list[Line]:
    """Every rank if they fit; otherwise those with the lowest and the highest shares."""
    shown, low = ranks, 0
    if len(ranks) > max(rows, 3):
        ordered = sorted(ranks, key=lambda each: (each.rank.state != "died", each.share or 0.0))
        low = max(rows // 2, 1)
        shown = ordered[:low] + ordered[-max(rows - 1 - low, 1) :]
    bar_width = min(width // 5, 30)
    columns = [
        Column("Rank"),
        Column("In MPI".ljust(bar_width), expendable=1),
        Column("Share"),
        Column("Now", text=True),
    ]
    places = Places([each.rank for each in shown])
    cells = [
        [
            printable(each.rank.label),
            _bar(each.share, bar_width, blocks),
            percent(each.share, each.rank.mpi_seconds_exact),
            _whereabouts(each.rank, places),
        ]
        for each in shown
    ]
    lines = _table(columns, cells, width)
    if low:
        lines.insert(1 + low, (f"... {len(ranks) - len(shown):,} more ranks in between", False))
    return lines


def _table(columns: list[Column], rows: list[list[str]], width: int) -> list[Line]:
    return [(line, index == 0) for index, line in enumerate(table(columns, rows, width))]


def _bar(share: float | None, width: int, blocks: str) -> str:
    return "" if share is None else (blocks[0] * round(share * width)).ljust(width, blocks[1])


def _whereabouts(rank: Rank, places: Places) -> str:
    if rank.state != "running":
        return rank.state
    if call := rank.current_call:
        is_long = call.seconds is not None and call.seconds >= 1
        age = f" for {duration(call.seconds, call.seconds_exact)}" * is_long
        return chain(places.of_call(rank, call)) + age
    # Without return probes, a call that has begun may or may not have ended.
    last = rank.last_call
    return f"last call {chain(places.of_call(rank, last))}" if last else "no call seen"
