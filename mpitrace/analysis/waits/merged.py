"""The wait graph with like ranks merged, small enough to draw whatever the job's size."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from mpitrace.analysis.waits.functions import FINALIZE
from mpitrace.analysis.waits.graph import WaitGraph
from mpitrace.analysis.waits.model import Action, Certainty, Group
from mpitrace.profile.model import Rank

_MAX_NODES = 12
# Up to this many culprits get a node each, so that their cycle shows.
_LONE_CULPRITS = 6


@dataclass(frozen=True, slots=True)
class Node:
    # Empty for the ranks that were not seen.
    ranks: Sequence[Rank]
    # What the first of them does. None if they are unseen, or are left over and not alike.
    action: Action | None
    is_culprit: bool


@dataclass(frozen=True, slots=True)
class Edge:
    """Some rank of `source` waits for some rank of `target`. Both are indices of nodes."""

    source: int
    target: int
    # Otherwise a rank of another target would do as well.
    needs_all: bool
    is_certain: bool


@dataclass(frozen=True, slots=True)
class MergedGraph:
    # Culprits first.
    nodes: Sequence[Node]
    edges: Sequence[Edge]


def merged(graph: WaitGraph, culprits: Collection[Rank]) -> MergedGraph:
    nodes, node_of = _nodes(graph, set(map(id, culprits)))
    unseen = len(nodes)
    targets: dict[Group, set[int]] = {}
    found: dict[tuple[int, int], tuple[bool, bool]] = {}
    for number, source in node_of.items():
        for need in graph.needs_of(number):
            group = need.awaited
            if group not in targets:
                targets[group] = {node_of.get(each, unseen) for each in group.ranks}
            needs_all = group.needs_all and graph.waits[number][0].needs_all
            marks = needs_all, need.certainty > Certainty.POSSIBLE
            for target in targets[group]:
                if group.needs_all or target != source:
                    found[source, target] = max(found.get((source, target), marks), marks)
    running = {node for number, node in node_of.items() if number not in graph.ended}
    for source, node in enumerate(nodes):
        if node.action and node.action.call == FINALIZE and node.action.activity.is_waiting:
            found.update({(source, target): (True, True) for target in running})
    if any(target == unseen for _, target in found):
        nodes.append(Node((), None, is_culprit=False))
    return MergedGraph(nodes, [Edge(*pair, *found[pair]) for pair in sorted(found)])


def _nodes(graph: WaitGraph, accused: set[int]) -> tuple[list[Node], dict[int, int]]:
    alike: defaultdict[tuple[bool, object], list[Action]] = defaultdict(list)
    for number, activity in graph.calls.activities.items():
        action, is_culprit = graph.whereabouts(number), id(activity.rank) in accused
        is_alone = is_culprit and len(accused) <= _LONE_CULPRITS
        likeness = activity.kind, action.call, action.communicator, activity.place.key
        alike[is_culprit, number if is_alone else likeness].append(action)
    ordered = sorted(alike.items(), key=lambda item: (not item[0][0], -len(item[1])))
    sets = [actions for _, actions in ordered]
    nodes = [Node([e.rank for e in actions], actions[0], key[0]) for key, actions in ordered]
    if len(nodes) > _MAX_NODES:
        sets[_MAX_NODES - 1 :] = [[each for actions in sets[_MAX_NODES - 1 :] for each in actions]]
        has_culprits = nodes[_MAX_NODES - 1].is_culprit
        nodes[_MAX_NODES - 1 :] = [Node([each.rank for each in sets[-1]], None, has_culprits)]
    return nodes, {each.number: index for index, actions in enumerate(sets) for each in actions}
