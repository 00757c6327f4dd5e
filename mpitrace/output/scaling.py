"""A scaling study as text, JSON and CSV, and the parts that its page shares with them."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any, TextIO

from mpitrace.analysis.call_tree import name_of
from mpitrace.analysis.run_differences import differences
from mpitrace.analysis.scaling import Growth, Measures, Scaling, Size
from mpitrace.output.encoding import to_json
from mpitrace.output.gate import path_name
from mpitrace.output.spreadsheet import write_rows
from mpitrace.output.table import Column, Table
from mpitrace.output.text import headed, noted, section
from mpitrace.output.wording import duration, marked, percent, plural, printable
from mpitrace.profile.model import FORMAT_VERSION

FACTORS = {
    "global_efficiency": "Global",
    "computation_scalability": "Computation",
    "parallel_efficiency": "Parallel",
    "load_balance": "Load balance",
    "communication_efficiency": "Communication",
    "serialization_efficiency": "Serialization",
    "transfer_efficiency": "Transfer",
}
_LISTED = 8
_SETTINGS = {"mpis": "MPI library", "launchers": "launcher"}


def scaling_text(study: Scaling, width: int) -> Iterator[str]:
    yield from headed(titles(study), width)
    lines = [line for each in tables(study) for line in section(each, width)]
    yield from lines
    yield from noted(remarks(study), lines, width)


def scaling_json(study: Scaling) -> str:
    return to_json(
        {
            "format_version": FORMAT_VERSION,
            "scaling": "weak" if study.is_weak else "strong",
            "program": study.runs[0].program or None,
            "runs": _run_fields(study),
            "sizes": [
                {"ranks": size.ranks, **asdict(size.median), **_repeats(size)}
                for size in study.sizes
            ],
            "functions": [{"function": each.name, **_growth(each)} for each in study.functions],
            "paths": [
                {
                    "frames": list(map(name_of, each.name.frames)),
                    "function": each.name.function,
                    **_growth(each),
                }
                for each in study.paths
            ],
            "notes": remarks(study),
        }
    )


def write_scaling_csv(study: Scaling, stream: TextIO) -> None:
    runs = _run_fields(study)
    write_rows(runs[0], (tuple(run.values()) for run in runs), stream)


def titles(study: Scaling) -> list[tuple[str, str]]:
    first, last = study.sizes[0], study.sizes[-1]
    kind = "weak (the problem grows with the ranks)" if study.is_weak else "strong (one problem)"
    program = study.runs[0].program or "one program"
    lines = [
        ("Scaling", f"{program}, {plural(len(study.runs), 'run')}, {kind}"),
        (
            "Result",
            f"a speed-up of {last.median.speedup:.2f} from {first.ranks:,} to {last.ranks:,} ranks,"
            f" which is {percent(last.median.efficiency)} of the ideal",
        ),
    ]
    for worst in study.functions[:1]:
        lines.append(("Function", f"{worst.name} scales worst: {_excess(worst)} a rank too much"))
    for path in study.paths[:1]:
        lines.append(("Path", f"{path_name(path.name)}: {_excess(path)} a rank too much"))
    return [(heading, printable(sentence)) for heading, sentence in lines]


def tables(study: Scaling) -> list[Table]:
    known = [f for f in FACTORS if any(getattr(s.median, f) is not None for s in study.sizes)]
    factors = [
        [f"{size.ranks:,}", *(_factor(size.median, name) for name in known)] for size in study.sizes
    ]
    columns = [Column(FACTORS[name], expendable=at) for at, name in enumerate(known)]
    return [
        _times(study),
        Table([Column("Ranks"), *columns], factors if known else []),
        _growing("MPI function", [(each.name, each) for each in study.functions], study),
        _growing("Call path", [(path_name(each.name), each) for each in study.paths], study),
    ]


def remarks(study: Scaling) -> list[str]:
    runs = study.runs
    notes = [
        "Wall time runs from MPI_Init to the end of MPI_Finalize. The observed time and the POP "
        "factors leave those two calls out.",
        "Global = Computation x Parallel. Parallel = Load balance x Communication.",
    ]
    if study.functions or study.paths:
        notes.append(
            "Functions and paths have a rank's mean time, by the number of ranks. Excess is that "
            "at the largest size, less what perfect scaling would give; for Init and Finalize, "
            "their growth."
        )
    if len(runs) > len(study.sizes):
        notes.append("Figures are medians over the runs of a size.")
    if any(run.paused_seconds for run in runs):
        notes.append("All but the wall time leaves out the pauses of MPI_Pcontrol.")
        if not all(run.paused_seconds for run in runs):
            notes.append("Only some runs pause, so the speed-up compares unlike parts.")
    if not all(any(rank.paths for rank in run.job.ranks) for run in runs):
        notes.append("Some runs have no call paths.")
    differing = [differences(runs[0].ran, run.ran) for run in runs[1:]]
    settings = {name for each in differing for name in each.settings}
    if "commands" in settings and not study.is_weak:
        notes.append("The command lines differ. If the problem grows with the ranks, add --weak.")
    others = [words for name, words in _SETTINGS.items() if name in settings]
    if others := others + sorted({name for each in differing for name in each.variables}):
        notes.append(printable(f"The runs also differ in: {', '.join(others)}."))
    return notes


def _run_fields(study: Scaling) -> list[dict[str, Any]]:
    return [
        {
            "ranks": size.ranks,
            "nodes": run.ran.nodes,
            **asdict(measures),
            **_repeats(size),
            "job_id": run.job.job_id,
            "launch": run.job.launch,
            "source": run.source,
        }
        for size in study.sizes
        for run, measures in size.runs
    ]


def _repeats(size: Size) -> dict[str, float]:
    least, most = size.range_of("wall_seconds")
    return {
        "repeats": len(size.runs),
        "median_wall_seconds": size.median.wall_seconds,
        "min_wall_seconds": least,
        "max_wall_seconds": most,
    }


def _growth(growth: Growth[Any]) -> dict[str, object]:
    return {name: getattr(growth, name) for name in ("seconds", "excess_seconds", "seconds_exact")}


def _times(study: Scaling) -> Table:
    cells = [
        {
            Column("Ranks"): f"{size.ranks:,}",
            Column("Runs", expendable=2): f"{len(size.runs):,}",
            Column("Wall time"): duration(size.median.wall_seconds),
            Column("Range", expendable=1): (
                " to ".join(map(duration, size.range_of("wall_seconds"))) if size.runs[1:] else "-"
            ),
            Column("Paused", expendable=4): (
                duration(size.median.paused_seconds) if size.median.paused_seconds else "-"
            ),
            Column("Observed", expendable=3): duration(size.median.observed_seconds),
            Column("Speed-up"): f"{size.median.speedup:.2f}",
            Column("Efficiency"): percent(size.median.efficiency),
        }
        for size in study.sizes
    ]
    columns = [column for column in cells[0] if any(row[column] != "-" for row in cells)]
    return Table(columns, [[row[column] for column in columns] for row in cells])


def _growing(title: str, every: Sequence[tuple[str, Growth[Any]]], study: Scaling) -> Table:
    *others, last = (size.ranks for size in study.sizes)
    columns = [
        Column(f"{title} that scales worst", text=True),
        *(Column(f"{ranks:,}", expendable=at) for at, ranks in enumerate(others)),
        *(Column(f"{last:,}"), Column("Excess")),
    ]
    rows = [
        [printable(name), *(duration(s, each.seconds_exact) for s in each.seconds), _excess(each)]
        for name, each in every[:_LISTED]
    ]
    return Table(columns, rows)


def _factor(measures: Measures, name: str) -> str:
    # These two come from a coarse history.
    is_coarse = name in ("serialization_efficiency", "transfer_efficiency")
    return percent(getattr(measures, name), measures.factors_exact and not is_coarse)


def _excess(growth: Growth[Any]) -> str:
    return marked(duration(growth.excess_seconds), growth.seconds_exact)
