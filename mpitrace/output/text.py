"""The report for a terminal. It is as long for 100,000 ranks as for 16."""

import re
from collections.abc import Iterable, Iterator
from itertools import compress

import click
from rich.console import Console
from rich.text import Text

from mpitrace.analysis import totals as summary
from mpitrace.analysis import traffic
from mpitrace.analysis.arrivals import split_collectives
from mpitrace.analysis.sites import hot_totals, site_totals
from mpitrace.output import arrivals, call_tree, messages, overview
from mpitrace.output.place_tables import hot_table, site_table
from mpitrace.output.places import missing_lines
from mpitrace.output.table import Column, Table, more_functions, table
from mpitrace.output.wording import (
    ASCII_AT_LEAST,
    AT_LEAST,
    ESTIMATE,
    LEGEND,
    UNKNOWN,
    count,
    duration,
    for_terminal,
    percent,
    plural,
    printable,
)
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.model import Job, Profile, Rank
from mpitrace.profile.values import sum_accuracy

_FUNCTIONS = 15
_RANKS = 16
_SITES = 8
_HOT_FUNCTIONS = 5
# Stands for a space that must not end a line. `printable` lets none through.
_GLUE = "\ue000"
_HEADING_WIDTH = 10
_MARKS = (ESTIMATE, AT_LEAST, ASCII_AT_LEAST, UNKNOWN)


def report(profile: Profile, width: int) -> Iterator[str]:
    """Lines with ANSI styles, which `click.echo` strips where they are not wanted."""
    if not profile.jobs:
        yield "No MPI rank was observed."
    for index, job in enumerate(profile.jobs):
        if index:
            yield ""
        yield from _job(job, width)


def headed(pairs: Iterable[tuple[str, str]], width: int) -> Iterator[str]:
    """Sentences in a column, each beside its heading."""
    for heading, sentence in pairs:
        lead = (heading and click.style(heading, bold=True)) + " " * (_HEADING_WIDTH - len(heading))
        for line in wrapped(sentence, max(width - _HEADING_WIDTH, 10)):
            yield lead + line
            lead = " " * _HEADING_WIDTH


def section(whole: Table, width: int) -> list[str]:
    """A table under a blank line, or nothing if it has no rows."""
    if not whole.rows:
        return []
    heading, *lines = table(whole.columns, whole.rows, width)
    caption = wrapped(whole.caption, width) if whole.caption else []
    return ["", click.style(heading, bold=True), *lines, *caption]


def noted(notes: list[str], tables: list[str], width: int) -> Iterator[str]:
    """The closing notes, and the legend if the tables need it."""
    if any(mark in line for line in tables for mark in _MARKS):
        notes = [*notes, LEGEND]
    if notes:
        yield ""
        yield from headed((("" if at else "Notes", note) for at, note in enumerate(notes)), width)


def wrapped(sentence: str, width: int) -> list[str]:
    """A `command` stays on one line, even one that is too long, so that it can be pasted."""
    text = re.sub("`[^`]*`", lambda found: found[0].replace(" ", _GLUE), for_terminal(sentence))
    parts = re.split(rf"(?<!\S)(?=\S*{_GLUE})(\S{{{width + 1},}}) ?", text)
    lines = []
    for at, part in enumerate(parts):
        if at % 2:
            lines.append(part)
        elif part or not text:
            lines += (line.plain.rstrip() for line in Text(part).wrap(Console(), width))
    return [line.replace(_GLUE, " ") for line in lines]


def _job(job: Job, width: int) -> Iterator[str]:
    observed = sum(rank.observed_seconds for rank in job.ranks)
    functions, volumes = summary.function_totals(job), traffic.function_volumes(job.ranks)
    split = split_collectives(job.ranks)
    facts = overview.facts(job, functions, volumes) + call_tree.busiest(job)
    facts += arrivals.facts(split, facts) + _deadlock(job)
    yield from headed(facts, width)
    sites, hot = site_totals(job.ranks)[:_SITES], hot_totals(job.ranks)[:_HOT_FUNCTIONS]
    details = [site_table(sites, observed, width), arrivals.site_table(split, width)]
    details += [hot_table(hot, observed, width), *call_tree.tables(job, width)]
    if traffic.has_messages(job.ranks):
        details += messages.tables(job, volumes, width)
    tables = section(_functions(functions, observed), width) + rank_table(job, width)
    for each in details:
        tables += section(each, width)
    yield from tables
    notes = overview.notes(job) + missing_lines([x.place for x in sites] + [x.place for x in hot])
    if not functions:
        is_counted = all(rank.coverage.has_counts for rank in job.ranks)
        notes.insert(0, "No MPI call was seen." if is_counted else "The MPI calls are unknown.")
    if any(function.name in LIFECYCLE_FUNCTIONS for function in functions[:_FUNCTIONS]):
        notes.append("Init and Finalize are outside the observed time.")
    if volumes:
        notes.append(
            f"Columns such as <1K are shares of the calls, by size. {messages.BANDWIDTH_NOTE}"
        )
    yield from noted(notes, tables, width)


def _deadlock(job: Job) -> list[tuple[str, str]]:
    """Of a job that was killed as it hung, this is what its user wants to know."""
    calls = (rank.current_call for rank in job.ranks if rank.state == "died")
    if not any(call and (call.operations or call.waits_for) for call in calls):
        return []
    from mpitrace.analysis.diagnose import diagnose
    from mpitrace.analysis.hangs.deadlock import Deadlock
    from mpitrace.output.findings.phrases import words

    for finding in diagnose(Profile((job,))).jobs[0].findings:
        if isinstance(finding, Deadlock):
            cause, _, steps = words(finding)
            return [("Deadlock", printable(cause)), *(("", printable(s)) for _, s in steps)]
    return []


def _share(total: summary.Total, observed: float) -> str:
    return percent(summary.ratio(total.seconds, observed), total.seconds_exact)


def _functions(totals: list[summary.FunctionTotal], observed: float) -> Table:
    columns = [
        Column("Function", text=True),
        Column("Calls"),
        Column("Time"),
        Column("Share", expendable=1),
        Column("Rank min", expendable=3),
        Column("mean", expendable=4),
        Column("max", expendable=2),
        Column("on rank", expendable=5),
    ]
    rows = []
    for total in totals[:_FUNCTIONS]:
        over, exact = total.spread, total.seconds_exact
        figures = (over.min, over.mean, over.max) if over else (None, None, None)
        rows.append(
            [
                printable(total.name),
                count(total.calls, total.calls_accuracy),
                duration(total.seconds, exact),
                "-" if total.name in LIFECYCLE_FUNCTIONS else _share(total, observed),
                *(duration(figure, exact) for figure in figures),
                printable(over.max_rank) if over else UNKNOWN,
            ]
        )
    return Table(columns, rows, more_functions(len(totals) - len(rows)))


def rank_table(job: Job, width: int, has_calls: bool = True) -> list[str]:
    columns = [
        Column("Rank", text=True),
        Column("Host", text=True, expendable=3),
        Column("PID", expendable=6),
        Column("Calls", expendable=2),
        Column("In MPI", expendable=1),
        Column("Share"),
        Column("Mostly in", text=True, expendable=4),
        Column("State", text=True, expendable=5),
    ]
    kept = [has_calls or each.title not in ("Calls", "Mostly in", "State") for each in columns]

    def rows(ranks: Iterable[Rank]) -> list[str]:
        cells = [list(compress(_rank_row(rank), kept)) for rank in ranks]
        return section(Table(list(compress(columns, kept)), cells), width)

    if len(job.ranks) <= _RANKS:
        return rows(job.ranks)
    ordered = summary.by_share(job.ranks)
    ends = ordered if len(ordered) <= _RANKS else ordered[: _RANKS // 2] + ordered[-_RANKS // 2 :]
    lines = rows(ends)
    rest = plural(len(job.ranks) - len(ends), "more rank")
    all_known = len(ordered) == len(job.ranks) and summary.mpi_share(ordered[0]) is not None
    between = " between the lowest and highest shares" if all_known else ""
    cut = len(lines) - _RANKS // 2 if between else len(lines)
    return [*lines[:cut], *wrapped(f"... {rest}{between}", width), *lines[cut:]]


def _rank_row(rank: Rank) -> list[str]:
    every = rank.functions.values()
    calls = summary.known_sum(stats.calls for stats in every) if every else 0
    terms = [stats.calls_accuracy for stats in every]
    if rank.coverage.may_miss_calls and "estimated" not in terms:
        terms.append("lower_bound")
    timed = {
        name: stats.seconds
        for name, stats in rank.functions.items()
        if stats.seconds and name not in LIFECYCLE_FUNCTIONS
    }
    return [
        printable(rank.label),
        printable(rank.host),
        str(rank.pid),
        count(calls, sum_accuracy(*terms)),
        duration(rank.mpi_seconds, rank.mpi_seconds_exact),
        percent(summary.mpi_share(rank), rank.mpi_seconds_exact),
        printable(max(timed, key=timed.__getitem__, default="-")),
        rank.state,
    ]
