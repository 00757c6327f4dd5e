"""Call paths as top-down trees for a terminal, and the sentence on the busiest rank."""

from collections.abc import Callable, Sequence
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
from mpitrace.analysis.pruning import Limb, pruned
from mpitrace.output.table import Column, Table, guides, natural_width
from mpitrace.output.wording import duration, percent, printable, rank_list, whole_function
from mpitrace.profile.model import Job, Rank

_MPI_ROWS, _OUTSIDE_ROWS = 22, 12
_LISTED_LINES = 3
# The names get this much before any figure is given up.
_NAME_WIDTH = 56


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
    first, *others = (
        f"{duration(part.seconds, False)} more in {whole_function(part.frame)}" for part in parts
    )
    own, theirs = duration(parts[0].busy_seconds, False), duration(parts[0].rest_seconds, False)
    tail = "".join(f", and {other}" for other in others) or f": {own} against {theirs}"
    return f"{rank_list(ranks)} {verb} {first} than the rest{tail}"


def _table(
    title: str, share: str, routes: list[tuple[Route, float]], rows: int, width: int
) -> Table:
    root = call_tree(routes)
    limbs = pruned(root, root.seconds, rows, lambda node: node.seconds)
    has_lines = any(limb.chain and limb.chain[0].callers for limb in limbs)

    def figures(limb: Limb) -> list[str]:
        seconds = sum(node.seconds for node in limb.nodes)
        lines = [_callers(limb.chain[0]) if limb.chain else ""] * has_lines
        return [duration(seconds, False), percent(seconds / root.seconds, False), *lines]

    columns = [Column(title, text=True), Column("Time", expendable=1), Column(share)]
    columns += [Column("Called at", text=True, expendable=2)] * has_lines
    return tree_table(columns, limbs, figures, width)


def _callers(node: Node) -> str:
    """`solver.c:88,141`, the costliest line first."""
    calls = [call for call, _ in node.callers.most_common()]
    if not calls:
        return ""
    file = calls[0][0]
    lines = [str(line) for name, line in calls if name == file][:_LISTED_LINES]
    return printable(f"{basename(file)}:{','.join(lines)}") + ",..." * (len(calls) > len(lines))


def _chain(limb: Limb, room: int) -> str:
    """Of a long one, the ends say the most."""
    names = [printable(name_of(node.frame)) for node in limb.chain or [Node(OTHER)]]
    if limb.chain and limb.chain[-1].frame.owner == "mpi" and len(names) > 3:
        # The innermost callers of MPI are wrappers, which every path has.
        order = list(range(len(names) - 2, 0, -1))
    else:
        order = list(range(1, len(names) - 1))
    text = " > ".join(names)
    for count in range(1, len(order) + 1):
        if cell_len(text) <= room:
            break
        first, last = min(order[:count]), max(order[:count])
        text = " > ".join([*names[:first], "...", *names[last + 1 :]])
    return text
