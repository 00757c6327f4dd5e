"""A comparison of two runs, for a terminal and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict

from mpitrace.output.table import Column
from mpitrace.output.text import headed, noted, section
from mpitrace.profile.compare import Change, Comparison, Run, Usage, difference
from mpitrace.profile.encoding import FORMAT_VERSION, to_json
from mpitrace.profile.traffic import has_bandwidth
from mpitrace.profile.wording import (
    UNKNOWN,
    bandwidth,
    count,
    duration,
    marked,
    percent,
    plural,
    printable,
    size,
)

_FUNCTIONS = 15


def comparison_json(comparison: Comparison) -> str:
    return to_json({"format_version": FORMAT_VERSION, **asdict(comparison)})


def comparison_text(comparison: Comparison, width: int) -> Iterator[str]:
    before, after = comparison.baseline, comparison.current
    yield from headed([("Baseline", _title(before)), ("Current", _title(after))], width)
    run_columns = [Column("A rank's", text=True), *map(Column, ("Baseline", "Current", "Change"))]
    function_columns = [
        Column("Function", text=True),
        Column("Calls", expendable=2),
        Column("Time", expendable=1),
        Column("Change"),
        Column("Share", expendable=3),
        Column("Change"),
    ]
    changes = list(comparison.functions.items())
    tables = [
        *section(run_columns, _run_rows(before, after), width),
        *section(function_columns, [_function_row(*each) for each in changes[:_FUNCTIONS]], width),
        *_data(changes, width),
        *_errors(changes, width),
    ]
    yield from tables
    notes = ["Figures are means over ranks, without Init and Finalize; pt is percentage points."]
    if not (before.finalized and after.finalized):
        notes.append("A profile covers only part of its run, so compare shares, not times.")
    if before.has_messages != after.has_messages:
        notes.append("Only one of the runs was traced with --messages.")
    if len(changes) > _FUNCTIONS:
        notes.append(f"--format json has {plural(len(changes) - _FUNCTIONS, 'more function')}.")
    yield from noted(notes, tables, width)


def _title(run: Run) -> str:
    launch = run.launches[0] if len(run.launches) == 1 else f"{len(run.launches):,} launches"
    return printable(f"{launch}, {plural(run.ranks, 'rank')}")


def _run_rows(before: Run, after: Run) -> list[list[str]]:
    rows = []
    for title, figure, show, show_change in (
        ("observed time", "observed_seconds", duration, _time_change),
        ("time in MPI", "mpi_seconds", duration, _time_change),
        ("MPI share", "mpi_share", percent, _share_change),
        ("lowest MPI share", "min_mpi_share", percent, _share_change),
        ("highest MPI share", "max_mpi_share", percent, _share_change),
    ):
        values = [getattr(run, figure) for run in (before, after)]
        exact = [run.mpi_seconds_exact or "mpi" not in figure for run in (before, after)]
        rows.append(
            [title, *map(show, values, exact), show_change(difference(*values), all(exact))]
        )
    return rows


def _function_row(name: str, change: Change) -> list[str]:
    both = (change.baseline, change.current)
    exact = all(usage.seconds_exact for usage in both)
    return [
        printable(name),
        " -> ".join(dict.fromkeys(_calls(usage.calls, usage.calls_exact) for usage in both)),
        " -> ".join(duration(usage.seconds, usage.seconds_exact) for usage in both),
        _time_change(change.seconds_change, exact),
        " -> ".join(percent(usage.share, usage.seconds_exact) for usage in both),
        _share_change(change.share_change, exact),
    ]


def _data(changes: list[tuple[str, Change]], width: int) -> list[str]:
    columns = [
        Column("Data by function", text=True),
        Column("Bytes", expendable=1),
        Column("Change"),
        Column("Mean", expendable=3),
        Column("Bandwidth", expendable=2),
    ]
    moving = [(name, each) for name, each in changes if each.baseline.bytes or each.current.bytes]
    moving.sort(key=lambda pair: -abs(pair[1].bytes_change or 0.0))
    return section(columns, [_data_row(*each) for each in moving[:_FUNCTIONS]], width)


def _data_row(name: str, change: Change) -> list[str]:
    both, grown = (change.baseline, change.current), change.bytes_change
    exact = all(usage.bytes_exact for usage in both)

    def rate(usage: Usage) -> str:
        if usage.calls == 0 or not has_bandwidth(name):
            return "-"
        return bandwidth(usage.bytes_per_second, usage.bytes_exact and usage.seconds_exact)

    means = ("-" if u.calls == 0 else size(u.bytes_per_call, u.bytes_exact) for u in both)
    return [
        printable(name),
        " -> ".join(size(usage.bytes, usage.bytes_exact) for usage in both),
        UNKNOWN if grown is None else marked("+" * (grown > 0) + size(grown), exact),
        " -> ".join(dict.fromkeys(means)),
        " -> ".join(dict.fromkeys(map(rate, both))),
    ]


def _errors(changes: list[tuple[str, Change]], width: int) -> list[str]:
    columns = [Column("Returned an error", text=True), Column("Baseline"), Column("Current")]
    rows = [
        [
            printable(name),
            *(_calls(u.errors, u.errors_exact) for u in (each.baseline, each.current)),
        ]
        for name, each in changes
        if each.baseline.errors or each.current.errors
    ]
    return section(columns, rows[:_FUNCTIONS], width)


def _calls(mean: float | None, exact: bool) -> str:
    if mean is not None and 0 < mean < 10:
        return marked(f"{mean:.2g}", exact)
    return count(None if mean is None else round(mean), exact)


def _time_change(seconds: float | None, exact: bool) -> str:
    return UNKNOWN if seconds is None else marked("+" * (seconds > 0) + duration(seconds), exact)


def _share_change(share: float | None, exact: bool) -> str:
    # Adding zero takes the sign off a negative zero.
    return UNKNOWN if share is None else marked(f"{round(share * 100, 1) + 0.0:+.1f} pt", exact)
