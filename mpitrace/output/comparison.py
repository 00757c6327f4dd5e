"""A comparison of two runs, as tables and as JSON."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace

from mpitrace.analysis.call_tree import Node, name_of
from mpitrace.analysis.comparison import Change, Comparison, Run
from mpitrace.analysis.gate import Gate
from mpitrace.analysis.path_changes import ChangeTree, PathChange
from mpitrace.analysis.pruning import Limb, pruned
from mpitrace.analysis.totals import difference, ratio
from mpitrace.analysis.traffic import has_bandwidth
from mpitrace.output.call_tree import tree_table
from mpitrace.output.encoding import to_json
from mpitrace.output.gate import gate_lines
from mpitrace.output.run_summary import date, difference_lines
from mpitrace.output.table import Column, Table
from mpitrace.output.text import headed, noted, section
from mpitrace.output.wording import (
    UNKNOWN,
    Exactness,
    bandwidth,
    count,
    duration,
    marked,
    percent,
    plural,
    printable,
    size,
)
from mpitrace.profile.model import FORMAT_VERSION

_FUNCTIONS = 15
_PATH_ROWS = 14
_NOTABLE_SHARE = 0.02
# Pauses differ by this much by chance.
_PAUSE_NOISE = 0.05


def comparison_json(comparison: Comparison, gate: Gate | None = None) -> str:
    fields = asdict(replace(comparison, paths=()))
    paths = list(map(_path_fields, comparison.paths))
    if gate:
        fields["gate"] = asdict(replace(gate, paths=[])) | {
            "paths": list(map(_path_fields, gate.paths))
        }
    return to_json({"format_version": FORMAT_VERSION, **fields, "paths": paths})


def comparison_text(comparison: Comparison, width: int, gate: Gate | None = None) -> Iterator[str]:
    yield from headed(titles(comparison, gate), width)
    lines = [line for each in tables(comparison, width) for line in section(each, width)]
    yield from lines
    yield from noted(remarks(comparison), lines, width)


def titles(comparison: Comparison, gate: Gate | None = None) -> list[tuple[str, str]]:
    before, after = comparison.baseline, comparison.current
    differing = difference_lines(comparison.differences, before.ran, after.ran)
    outcome = gate_lines(gate) if gate else []
    return [*outcome, ("Baseline", _title(before)), ("Current", _title(after)), *differing]


def tables(comparison: Comparison, width: int) -> list[Table]:
    changes = list(comparison.functions.items())
    inside = [each for each in comparison.paths if each.route.function]
    outside = [each for each in comparison.paths if not each.route.function]
    return [
        _runs(comparison.baseline, comparison.current),
        _functions(changes),
        _paths("MPI time by call path", inside, comparison, width),
        _paths("Time outside MPI by call path", outside, comparison, width),
        _data(changes),
        _errors(changes),
    ]


def remarks(comparison: Comparison) -> list[str]:
    before, after, changes = comparison.baseline, comparison.current, comparison.functions
    notes = ["Figures are means over ranks, without Init and Finalize; pt is percentage points."]
    if not comparison.has_whole_runs:
        notes.append("A profile covers only part of its run, so compare shares, not times.")
    notes += _pauses(before.paused_seconds, after.paused_seconds)
    if not _chose_alike(before, after):
        notes.append(
            "A run's MPI time covers only what its --functions chose, so its change is unknown."
        )
    if before.has_messages != after.has_messages:
        notes.append("Only one of the runs was traced with --messages.")
    if len(changes) > _FUNCTIONS:
        notes.append(f"--format json has {plural(len(changes) - _FUNCTIONS, 'more function')}.")
    return notes + _unknown_paths(comparison)


def _pauses(before: float | None, after: float | None) -> list[str]:
    if not (before or after):
        return []
    left_out = "MPI_Pcontrol's pauses are left out of the other times and of the calls."
    if before is None or after is None or math.isclose(before, after, rel_tol=_PAUSE_NOISE):
        return [left_out]
    return [
        f"The runs paused for different times, {duration(before)} and {duration(after)} a rank, "
        f"so they may show different parts of the program. {left_out}"
    ]


def _unknown_paths(comparison: Comparison) -> list[str]:
    before, after = comparison.baseline, comparison.current
    if before.has_paths != after.has_paths:
        lacking = "baseline" if after.has_paths else "current run"
        return [f"The {lacking} has no call paths, so their changes are unknown."]
    unknown = [each for each in comparison.paths if each.seconds_change is None]
    share = max(
        sum(each.baseline.share or 0.0 for each in unknown),
        sum(each.current.share or 0.0 for each in unknown),
    )
    if share < _NOTABLE_SHARE:
        return []
    return [
        f"The trees leave out {percent(share, False)} of the time, whose paths are not known in "
        "both runs."
    ]


def _path_fields(change: PathChange) -> dict[str, object]:
    return {
        "frames": list(map(name_of, change.route.frames)),
        "function": change.route.function,
        "baseline": change.baseline,
        "current": change.current,
        "seconds_change": change.seconds_change,
        "share_change": change.share_change,
    }


def _paths(title: str, changes: list[PathChange], comparison: Comparison, width: int) -> Table:
    """The branches that hold a notable change, in time or, for parts of runs, in share."""
    tree = ChangeTree(changes)
    then, now = comparison.baseline.observed_seconds, comparison.current.observed_seconds

    def before(node: Node) -> float:
        return tree.baseline[node].seconds

    def after(node: Node) -> float:
        return node.seconds

    def in_seconds(node: Node) -> float:
        return after(node) - before(node)

    def in_share(node: Node) -> float:
        return (ratio(after(node), now) or 0.0) - (ratio(before(node), then) or 0.0)

    def figures(limb: Limb) -> list[str]:
        return [
            " -> ".join(duration(limb.figure(each), False) for each in (before, after)),
            _signed(limb.figure(in_seconds), False),
            _share_change(limb.figure(in_share), False),
        ]

    measure, whole = (in_seconds, max(then, now)) if comparison.has_whole_runs else (in_share, 1.0)
    limbs = pruned(tree.root, measure, whole / 2, _PATH_ROWS)
    columns = [
        Column(f"{title} (estimated)", text=True),
        Column("Time", expendable=1),
        Column("Change"),
        Column("In share"),
    ]
    return tree_table(columns, limbs, figures, width)


def _title(run: Run) -> str:
    launch = run.launches[0] if len(run.launches) == 1 else f"{len(run.launches):,} launches"
    chosen = "" if run.patterns == () else f", with --functions {','.join(run.patterns or ())}"
    parts = launch, date(run.ran), plural(run.ranks, "rank")
    return printable(f"{', '.join(filter(None, parts))}{chosen}".rstrip())


def _chose_alike(before: Run, after: Run) -> bool:
    return before.patterns is not None and before.patterns == after.patterns


def _runs(before: Run, after: Run) -> Table:
    columns = [Column("A rank's", text=True), *map(Column, ("Baseline", "Current", "Change"))]
    rows = []
    for title, figure, show, show_change in (
        ("observed time", "observed_seconds", duration, _signed),
        ("paused time", "paused_seconds", duration, _signed),
        ("time in MPI", "mpi_seconds", duration, _signed),
        ("MPI share", "mpi_share", percent, _share_change),
        ("lowest MPI share", "min_mpi_share", percent, _share_change),
        ("highest MPI share", "max_mpi_share", percent, _share_change),
    ):
        values = [getattr(run, figure) for run in (before, after)]
        if figure == "paused_seconds" and not any(values):
            continue
        exact = [run.mpi_seconds_exact or "mpi" not in figure for run in (before, after)]
        is_comparable = "mpi" not in figure or _chose_alike(before, after)
        change = difference(*values) if is_comparable else None
        rows.append([title, *map(show, values, exact), show_change(change, all(exact))])
    return Table(columns, rows)


def _functions(changes: list[tuple[str, Change]]) -> Table:
    columns = [
        Column("Function", text=True),
        Column("Calls", expendable=2),
        Column("Time", expendable=1),
        Column("Change"),
        Column("Share", expendable=3),
        Column("Change"),
    ]
    return Table(columns, [_function_row(*each) for each in changes[:_FUNCTIONS]])


def _function_row(name: str, change: Change) -> list[str]:
    both = (change.baseline, change.current)
    exact = all(usage.seconds_exact for usage in both)
    calls = [_calls(u.calls, "lower_bound" if u.calls_lower_bound else u.calls_exact) for u in both]
    # One figure says that nothing changed, which only exact counts can show.
    is_same = calls[0] == calls[1] and all(usage.calls_exact for usage in both)
    return [
        printable(name),
        calls[0] if is_same else " -> ".join(calls),
        " -> ".join(duration(usage.seconds, usage.seconds_exact) for usage in both),
        _signed(change.seconds_change, exact),
        " -> ".join(percent(usage.share, usage.seconds_exact) for usage in both),
        _share_change(change.share_change, exact),
    ]


def _data(changes: list[tuple[str, Change]]) -> Table:
    columns = [
        Column("Data by function", text=True),
        Column("Bytes", expendable=1),
        Column("Change"),
        Column("Mean", expendable=3),
        Column("Bandwidth", expendable=2),
    ]
    moving = [(name, each) for name, each in changes if each.baseline.bytes or each.current.bytes]
    moving.sort(key=lambda pair: -abs(pair[1].bytes_change or 0.0))
    return Table(columns, [_data_row(*each) for each in moving[:_FUNCTIONS]])


def _data_row(name: str, change: Change) -> list[str]:
    both = (change.baseline, change.current)
    exact = all(usage.bytes_exact for usage in both)
    totals, means, rates = [], [], []
    for usage in both:
        is_called = usage.calls != 0 or not usage.calls_exact
        rate = bandwidth(usage.bytes_per_second, usage.bytes_exact and usage.seconds_exact)
        accuracy: Exactness = "lower_bound" if usage.bytes_lower_bound else usage.bytes_exact
        totals.append(size(usage.bytes, accuracy))
        means.append(size(usage.bytes_per_call, usage.bytes_exact) if is_called else "-")
        rates.append(rate if is_called and has_bandwidth(name) else "-")
    return [
        printable(name),
        " -> ".join(totals),
        _signed(change.bytes_change, exact, size),
        " -> ".join(dict.fromkeys(means)),
        " -> ".join(dict.fromkeys(rates)),
    ]


def _errors(changes: list[tuple[str, Change]]) -> Table:
    columns = [Column("Returned an error", text=True), Column("Baseline"), Column("Current")]
    rows = []
    for name, change in changes:
        both = (change.baseline, change.current)
        if any(usage.errors for usage in both):
            errors = (_calls(usage.errors, usage.errors_exact or "lower_bound") for usage in both)
            rows.append([printable(name), *errors])
    return Table(columns, rows[:_FUNCTIONS])


def _calls(mean: float | None, exact: Exactness) -> str:
    if mean is not None and exact == "lower_bound":
        # Rounding up would break the bound.
        mean = math.floor(mean if mean >= 10 else mean * 10) / (1 if mean >= 10 else 10)
    if mean is not None and 0 < mean < 10:
        return marked(f"{mean:.2g}", exact)
    return count(None if mean is None else round(mean), exact)


def _signed(change: float | None, exact: bool, spell: Callable[[float], str] = duration) -> str:
    return UNKNOWN if change is None else marked("+" * (change > 0) + spell(change), exact)


def _share_change(share: float | None, exact: bool) -> str:
    # Adding zero takes the sign off a negative zero.
    return UNKNOWN if share is None else marked(f"{round(share * 100, 1) + 0.0:+.1f} pt", exact)
