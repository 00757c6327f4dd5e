"""The ranks' stacks as one tree, for a terminal, for the page and as JSON."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import NamedTuple

import click

from mpitrace.analysis.activity import snapshots_of
from mpitrace.analysis.places import UserPlace, user_place
from mpitrace.analysis.stack_tree import Absence, Branch, StackTree
from mpitrace.analysis.totals import missing_ranks
from mpitrace.output import places
from mpitrace.output.encoding import to_json
from mpitrace.output.findings.phrases import Line, whereabouts
from mpitrace.output.notes import sentence
from mpitrace.output.overview import job_title
from mpitrace.output.table import Column, guides, table
from mpitrace.output.text import headed
from mpitrace.output.wording import (
    place,
    plural,
    printable,
    rank_list,
    run_list,
    runs,
    whole_function,
)
from mpitrace.profile.model import FORMAT_VERSION, Profile, Rank
from mpitrace.profile.notes import Code, Note, has_note

# Of the places where stacks end, those with the fewest ranks and those with the most are shown.
_RAREST, _COMMONEST = 16, 8
# Of a stretch of frames with no fork.
_OUTER_FRAMES, _INNER_FRAMES = 8, 16
_LISTED_CAUSES = 3
_CAVEATS: tuple[Code, ...] = ("python_unread", "stack_from_memory")
_ABSENCES: dict[Absence, str] = {
    "finalized": "finished with MPI_Finalize",
    "not_taken": "no stack was saved; `mpitrace diagnose --output FILE` saves those of a live job",
}


class Row(NamedTuple):
    ranks: str
    size: int
    guide: str
    frame: str
    is_odd: bool = False


def stacks_text(trees: Sequence[StackTree], width: int) -> Iterator[str]:
    if not trees:
        yield "No MPI rank was observed."
    for index, tree in enumerate(trees):
        if index:
            yield ""
        yield from headed([("Job", job_title(tree.job)), *facts(tree)], width)
        if shown := rows(tree):
            columns = [Column("Ranks", text=True), Column("Count"), Column("Stack", text=True)]
            cells = [[row.ranks, f"{row.size:,}", row.guide + row.frame] for row in shown]
            heading, *lines = table(columns, cells, width)
            yield from ("", click.style(heading, bold=True))
            for row, line in zip(shown, lines, strict=True):
                yield click.style(line, fg="yellow", bold=True) if row.is_odd else line
        if remarks := notes(tree):
            yield ""
            yield from headed((("" if n else "Notes", x) for n, x in enumerate(remarks)), width)


def facts(tree: StackTree) -> list[Line]:
    """The ranks that stand out, and those that the tree lacks."""
    found = [
        ("Apart", f"{whereabouts(end.ending)}: {places.chain(_place(end))}{_awaited(end)}")
        for end in tree.odd
    ]
    shown = tree.root.ranks
    if held := [rank for rank in shown if _is_held(rank)]:
        found.append(("Stopped", f"{rank_list(held)}, by a signal or a debugger"))
    if died := [rank for rank in shown if rank.state == "died"]:
        found.append(("Died", f"{rank_list(died)}, shown as last seen"))
    if missing := missing_ranks(tree.job):
        found.append(("Unseen", f"{plural(sum(map(len, missing)), 'rank')}: {run_list(missing)}"))
    for why, ranks in tree.absent.items():
        groups = _by_cause(ranks) if why == "unreadable" else [(_ABSENCES[why], ranks)]
        found += [("No stack", f"{rank_list(some)}: {cause}") for cause, some in groups]
    return [(heading, printable(text)) for heading, text in found]


def notes(tree: StackTree) -> list[str]:
    found = []
    if tree.site_only:
        found.append(f"Of {rank_list(tree.site_only)}, only the site of the call is known.")
    if sum(len(end.ending) for end in tree.ends) > len(tree.root.ranks):
        found.append("A rank with several threads is on the branch of each.")
    for code in _CAVEATS:
        if some := [rank for rank in tree.root.ranks if has_note(rank.notes, code)]:
            found.append(f"On {rank_list(some)}: {sentence(Note(code))}")
    found += places.missing_lines(_place(end) for end in tree.ends)
    if tree.helper_threads:
        threads = plural(tree.helper_threads, "thread")
        found.append(f"Left out: {threads} of the MPI library, or idle in a runtime.")
    return found


def rows(tree: StackTree) -> list[Row]:
    """As many for 100,000 ranks as for 24."""
    ends, left_out = list(tree.ends), tree.ends[_RAREST:-_COMMONEST]
    del ends[_RAREST:-_COMMONEST]
    kept = {branch for end in ends for branch in end.lineage()}
    odd = {id(rank) for end in tree.odd for rank in end.ending}
    found = list(_below(tree.root, kept, odd, ()))
    if left_out:
        ranks = list({id(rank): rank for end in left_out for rank in end.ending}.values())
        other = f"other: {plural(len(left_out), 'more place')}, in `stacks --format json`"
        found.append(Row(_ranges(ranks), len(ranks), "", other))
    return found


def stacks_json(trees: Sequence[StackTree], profile: Profile) -> str:
    jobs = [_job(tree) for tree in trees]
    return to_json(
        {"format_version": FORMAT_VERSION, "silent_nodes": profile.silent_nodes, "jobs": jobs}
    )


def _below(
    fork: Branch, kept: set[Branch], odd: set[int], lasts: tuple[bool, ...]
) -> Iterator[Row]:
    """Only a fork indents. `lasts` tells for each fork above whether this is its last branch."""
    children = [child for child in fork.children if child in kept]
    namesakes = Counter(child.frame.function for child in fork.below.values())
    for child in children:
        is_alone = fork.parent is None and len(children) == 1
        own = lasts if is_alone else (*lasts, child is children[-1])
        # An address says little, unless nothing else tells two branches apart.
        names = [(place if namesakes[child.frame.function] > 1 else whole_function)(child.frame)]
        last = child
        while not last.ending and len(last.below) == 1:
            [last] = last.below.values()
            names.append(whole_function(last.frame))
        names[-1] += "" if last.below else _awaited(last)
        ranks, is_odd = _ranges(child.ranks), all(id(rank) in odd for rank in child.ranks)
        for index, name in enumerate(_shortened(names)):
            yield Row(ranks, len(child.ranks), guides(own, is_first=not index), name, is_odd)
        yield from _below(last, kept, odd, own)


def _shortened(names: list[str]) -> list[str]:
    repeats = ((name, len(list(run))) for name, run in groupby(names))
    names = [name if times == 1 else f"{name}, {times} times" for name, times in repeats]
    if (extra := len(names) - _OUTER_FRAMES - _INNER_FRAMES) > 1:
        names[_OUTER_FRAMES:-_INNER_FRAMES] = [f"... {extra} more, in `stacks --format json`"]
    return names


def _ranges(ranks: Iterable[Rank]) -> str:
    return rank_list(ranks).partition(" ")[2]


def _place(end: Branch) -> UserPlace:
    frames = [branch.frame for branch in end.lineage()]
    return user_place(frames[1:], end.frame.function) if end.is_mpi_call else user_place(frames)


def _awaited(end: Branch) -> str:
    """`, on FIFO input`, if all the ranks that end here wait on the same."""
    files = {seen[-1].file if (seen := snapshots_of(rank)) else None for rank in end.ending}
    # The snapshot is of one of the rank's threads, which may be another.
    lines = {seen[-1].location.line for rank in end.ending if (seen := snapshots_of(rank))}
    is_own = not end.is_mpi_call and lines <= {branch.frame.line for branch in end.lineage()}
    return printable(f", on {file}") if is_own and len(files) == 1 and (file := files.pop()) else ""


def _is_held(rank: Rank) -> bool:
    return any(each.state in ("stopped", "debugged") for each in snapshots_of(rank)[-1:])


def _cause(rank: Rank) -> str:
    for note in rank.notes:
        if note.code == "no_stack":
            return note.cause or sentence(note).removeprefix("No stack: ")
    return "it could not be read, as when a rank gets no CPU or stays in the kernel."


def _by_cause(ranks: Sequence[Rank]) -> list[tuple[str, list[Rank]]]:
    groups: defaultdict[str, list[Rank]] = defaultdict(list)
    for rank in ranks:
        cause = _cause(rank)
        groups[cause.replace(f"process {rank.pid}", "the process").rstrip(".")].append(rank)
    listed = list(groups.items())
    if rest := [rank for _, some in listed[_LISTED_CAUSES:] for rank in some]:
        listed[_LISTED_CAUSES:] = [("for other reasons, in `stacks --format json`", rest)]
    return listed


def _job(tree: StackTree) -> dict[str, object]:
    job = tree.job
    return {
        "job_id": job.job_id,
        "launch": job.launch,
        "size": job.size,
        "ranks_seen": len(job.ranks),
        "unseen": _all_ranges(missing_ranks(job)),
        "apart": [_process(rank) for end in tree.odd for rank in end.ending],
        "without_stack": [
            {**_process(rank), "reason": why, "detail": _ABSENCES.get(why) or _cause(rank)}
            for why, ranks in tree.absent.items()
            for rank in ranks
        ],
        "tree": list(map(_branch, tree.root.children)),
    }


def _branch(branch: Branch) -> dict[str, object]:
    numbers = [rank.rank for rank in branch.ranks]
    return {
        **asdict(branch.frame),
        "ranks": numbers,
        "ranges": _all_ranges(runs(number for number in numbers if number is not None)),
        "children": list(map(_branch, branch.children)),
    }


def _process(rank: Rank) -> dict[str, object]:
    return {"rank": rank.rank, "host": rank.host, "pid": rank.pid}


def _all_ranges(stretches: list[range]) -> str:
    return ",".join(run_list([each]) for each in stretches)
