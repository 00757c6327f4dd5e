"""A comparison of two runs, for a terminal and as JSON."""

from collections.abc import Iterator
from dataclasses import asdict

from mpitrace.output.table import Column
from mpitrace.output.text import headed, noted, section
from mpitrace.profile.compare import Change, Comparison, Run, Usage, difference
from mpitrace.profile.encoding import FORMAT_VERSION, to_json
from mpitrace.profile.wording import UNKNOWN, count, duration, marked, percent, plural, printable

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
    ]
    yield from tables
    notes = ["Figures are means over ranks, without Init and Finalize; pt is percentage points."]
    if not (before.finalized and after.finalized):
        notes.append("A profile covers only part of its run, so compare shares, not times.")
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
        " -> ".join(dict.fromkeys(map(_calls, both))),
        " -> ".join(duration(usage.seconds, usage.seconds_exact) for usage in both),
        _time_change(change.seconds_change, exact),
        " -> ".join(percent(usage.share, usage.seconds_exact) for usage in both),
        _share_change(change.share_change, exact),
    ]


def _calls(usage: Usage) -> str:
    if usage.calls is not None and 0 < usage.calls < 10:
        return marked(f"{usage.calls:.2g}", usage.calls_exact)
    return count(None if usage.calls is None else round(usage.calls), usage.calls_exact)


def _time_change(seconds: float | None, exact: bool) -> str:
    return UNKNOWN if seconds is None else marked("+" * (seconds > 0) + duration(seconds), exact)


def _share_change(share: float | None, exact: bool) -> str:
    return UNKNOWN if share is None else marked(f"{share * 100:+.1f} pt", exact)
