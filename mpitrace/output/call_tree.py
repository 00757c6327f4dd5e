"""Call paths as top-down trees for a terminal, and the sentence on the busiest rank."""

import re
from collections.abc import Callable, Iterator, Sequence
from posixpath import basename

from rich.cells import cell_len

from mpitrace.analysis.call_tree import (
    OTHER,
    Node,
    Route,
    call_tree,
    has_paths,
    name_of,
    route_seconds,
    without_recursion,
)
from mpitrace.analysis.excess import Excess, busiest_excess
from mpitrace.analysis.places import UserPlace
from mpitrace.analysis.pruning import Limb, pruned
from mpitrace.output.places import chain
from mpitrace.output.table import Column, Table, guides, natural_width
from mpitrace.output.wording import duration, percent, printable, rank_list, whole_function
from mpitrace.profile.model import Job, Rank

_MPI_ROWS, _OUTSIDE_ROWS = 24, 14
_LISTED_LINES = 3
# The names get this much before any figure is given up.
_NAME_WIDTH = 56
_TEMPLATE_ARGUMENTS = re.compile(r"(?<=\w)<.*>")
# All but the class and the function.
_NAMESPACES = re.compile(r"^(\w+::)+(?=\w+(<.*>)?::)")


def tables(job: Job, width: int) -> list[Table]:
    if not has_paths(job.ranks):
        return []
    routes = [(without_recursion(route), seconds) for route, seconds in route_seconds(job.ranks)]
    inside = [each for each in routes if each[0].function]
    outside = [each for each in routes if not each[0].function]
    return [
        _table("MPI time by call path (estimated)", "Of MPI", inside, _MPI_ROWS, width),
        _table("Time outside MPI by call path (estimated)", "Of it", outside, _OUTSIDE_ROWS, width),
    ]


def tree_table(
    columns: Sequence[Column],
    limbs: Sequence[Limb],
    figures: Callable[[Limb], list[str]],
    width: int,
) -> Table:
    """The first column is the tree, whose chains are shortened to fit beside the figures."""
    cells = [figures(limb) for limb in limbs]
    room = width - natural_width(Table(columns[1:], cells)) - 2
    room = max(room, min(_NAME_WIDTH, width * 2 // 3))
    names = (guides(limb.lasts) + _chain(limb, room - 3 * len(limb.lasts)) for limb in limbs)
    return Table(columns, [[name, *row] for name, row in zip(names, cells, strict=True)])


def busiest(job: Job) -> list[tuple[str, str]]:
    found = busiest_excess(job.ranks)
    return [("Busiest", spends_more([found[0]], found[1]))] if found else []


def spends_more(ranks: Sequence[Rank], parts: Sequence[Excess]) -> str:
    """`rank 1 spends ~4.10 s more in assemble (fem.c:88) than the rest: ~5.00 s against ~900 ms`"""
    verb = "spends" if len(ranks) == 1 else "each spend"
    first, *others = (f"{duration(part.seconds, False)} more in {_where(part)}" for part in parts)
    own, theirs = duration(parts[0].busy_seconds, False), duration(parts[0].rest_seconds, False)
    tail = "".join(f", and {other}" for other in others) or f": {own} against {theirs}"
    return f"{rank_list(ranks)} {verb} {first} than the rest{tail}"


def _where(part: Excess) -> str:
    if part.caller:
        return chain(UserPlace(part.caller, library_calls=(part.frame,)))
    return whole_function(part.frame)


def _table(
    title: str, share: str, routes: list[tuple[Route, float]], rows: int, width: int
) -> Table:
    root = call_tree(routes)
    limbs = pruned(root, _seconds, root.seconds, rows)
    has_lines = any(map(_callers, limbs))

    def figures(limb: Limb) -> list[str]:
        seconds = limb.figure(_seconds)
        lines = [_callers(limb)] * has_lines
        return [duration(seconds, False), percent(seconds / root.seconds, False), *lines]

    columns = [Column(title, text=True), Column("Time", expendable=1), Column(share)]
    columns += [Column("Called at", text=True, expendable=2)] * has_lines
    return tree_table(columns, limbs, figures, width)


def _seconds(node: Node) -> float:
    return node.seconds


def _callers(limb: Limb) -> str:
    """`solver.c:88,141`, the costliest line first."""
    seconds = limb.chain[0].callers
    calls = sorted(seconds, key=seconds.__getitem__, reverse=True)
    if limb.without or not calls:
        return ""
    file = calls[0][0]
    lines = [str(line) for name, line in calls if name == file][:_LISTED_LINES]
    return printable(f"{basename(file)}:{','.join(lines)}") + ",..." * (len(calls) > len(lines))


def _chain(limb: Limb, room: int) -> str:
    frames = [OTHER] if limb.without else [node.frame for node in limb.chain]
    names = [printable(name_of(frame)) for frame in frames]
    for spelling in _spellings(names, frames[-1].owner == "mpi"):
        if cell_len(text := " > ".join(spelling)) <= room:
            break
    return text


def _spellings(names: list[str], ends_in_mpi: bool) -> Iterator[list[str]]:
    """Ever shorter. Of a long chain, the ends say the most."""
    yield names
    names = [_NAMESPACES.sub("", name) for name in names]
    yield names
    for kept in reversed(range(len(names) - 2)):
        # The innermost callers of MPI are wrappers, which every path has.
        outer = kept if ends_in_mpi else 0
        yield [*names[: 1 + outer], "...", *names[len(names) - 1 - kept + outer :]]
    ends = names if len(names) < 3 else [names[0], "...", names[-1]]
    for spelling in (ends, [_TEMPLATE_ARGUMENTS.sub("<>", name) for name in ends]):
        yield spelling
        if len(ends) > 1 and not ends_in_mpi:
            yield ["...", spelling[-1]]
