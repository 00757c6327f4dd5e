"""The data of the page's flame graph. Its size does not grow with the job's."""

import heapq
from collections.abc import Iterator, Mapping, Sequence
from itertools import count
from posixpath import basename

from mpitrace.analysis.call_tree import OTHER, Node, call_tree, has_paths, name_of, route_seconds
from mpitrace.analysis.path_changes import ChangeTree
from mpitrace.analysis.totals import by_share
from mpitrace.output.encoding import to_json
from mpitrace.output.table import shorten
from mpitrace.output.wording import plural, printable
from mpitrace.profile.model import Job
from mpitrace.profile.owners import owner_of
from mpitrace.profile.values import Location

_RANKS = 128
# The boxes of the graph of all ranks, and of all the single ranks' graphs together.
_BOXES, _RANK_BOXES = 4000, 24_000
_NAME_WIDTH = 120


class Flames:
    """Graphs that share one table of frames. flame.js reads `data`."""

    def __init__(self, ranks_left_out: int = 0) -> None:
        self.titles: list[str] = []
        self.ranks_left_out = ranks_left_out
        self._graphs: list[list[list[int]]] = []
        self._frames: dict[tuple[str, str, str], int] = {}

    @property
    def data(self) -> str:
        return to_json({"frames": list(self._frames), "graphs": self._graphs})

    def add(
        self, title: str, root: Node, boxes: int, twins: Mapping[Node, Node] | None = None
    ) -> None:
        """`twins` are the nodes of another run, to be compared with."""
        self.titles.append(title)
        self._graphs.append(list(self._rows(root, 0, _widest(root, boxes), twins)))

    def _rows(
        self, parent: Node, depth: int, kept: set[Node], twins: Mapping[Node, Node] | None
    ) -> Iterator[list[int]]:
        """Each box before those below it: its depth, its frame and its microseconds."""
        for _, node in sorted(parent.children.items()):
            if node in kept:
                yield [depth, self._index(node.frame), *_figures([node], twins)]
                yield from self._rows(node, depth + 1, kept, twins)
        rest = [node for node in parent.children.values() if node not in kept]
        if any(node.seconds for node in rest):
            yield [depth, self._index(OTHER), *_figures(rest, twins)]

    def _index(self, frame: Location) -> int:
        name, file = name_of(frame), basename(frame.file or frame.module or "")
        name, file = (shorten(printable(text[:1000]), _NAME_WIDTH) for text in (name, file))
        kind = "other" if frame == OTHER else owner_of(frame)
        return self._frames.setdefault((name, kind, file), len(self._frames))


def of_job(job: Job) -> Flames | None:
    """All ranks, and each one. Of a large job, those with the lowest and highest MPI shares."""
    if not has_paths(job.ranks):
        return None
    ranks = [rank for rank in job.ranks if rank.paths]
    flames = Flames(max(len(ranks) - _RANKS, 0))
    if flames.ranks_left_out:
        ordered = by_share(ranks)
        chosen = set(map(id, ordered[: _RANKS // 2] + ordered[-_RANKS // 2 :]))
        ranks = [rank for rank in ranks if id(rank) in chosen]
    flames.add(f"All {plural(len(job.ranks), 'rank')}", call_tree(route_seconds(job.ranks)), _BOXES)
    for rank in ranks if len(job.ranks) > 1 else ():
        boxes = min(_RANK_BOXES // len(ranks), _BOXES)
        flames.add(f"Rank {rank.label}", call_tree(route_seconds([rank])), boxes)
    return flames


def of_changes(tree: ChangeTree) -> Flames | None:
    """A path that has gone has a width only in the baseline's graph."""
    if not tree.root.children:
        return None
    flames = Flames()
    flames.add("Current run", tree.root, _BOXES, tree.baseline)
    current = {before: after for after, before in tree.baseline.items()}
    flames.add("Baseline", tree.baseline[tree.root], _BOXES, current)
    return flames


def _widest(root: Node, boxes: int) -> set[Node]:
    kept: set[Node] = set()
    order = count()
    queue = [(0.0, next(order), root)]
    while queue and len(kept) <= boxes:
        _, _, node = heapq.heappop(queue)
        kept.add(node)
        for child in node.children.values():
            if child.seconds:
                heapq.heappush(queue, (-child.seconds, next(order), child))
    return kept


def _figures(nodes: Sequence[Node], twins: Mapping[Node, Node] | None) -> Iterator[int]:
    for some in (nodes, [twins[node] for node in nodes]) if twins else (nodes,):
        yield round(1e6 * sum(node.mpi_seconds for node in some))
        yield round(1e6 * sum(node.outside_seconds for node in some))
