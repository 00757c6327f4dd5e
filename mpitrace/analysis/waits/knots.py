"""Where a deadlock begins: among the ranks that wait only for each other, or for ended ones."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from mpitrace.analysis.waits.model import Group, Need

_Node = int | Group


def knots(needs: Mapping[int, Sequence[Need]]) -> list[list[int]]:
    """The strongly connected sets that no edge leaves. Ranks that `needs` lacks are left out."""

    def successors(node: _Node) -> Sequence[_Node]:
        if isinstance(node, Group):
            return [each for each in node.ranks if each in needs]
        return [
            need.awaited if len(ranks) > 1 else ranks[0]
            for need in needs[node]
            if (ranks := need.awaited.ranks) and is_inside(need.awaited)
        ]

    def is_inside(group: Group) -> bool:
        if group not in inside:
            inside[group] = any(each in needs for each in group.ranks)
        return inside[group]

    inside: dict[Group, bool] = {}
    found = (sorted(e for e in sink if isinstance(e, int)) for sink in _sinks(needs, successors))
    return sorted(found)


def _sinks(
    roots: Iterable[_Node], successors: Callable[[_Node], Sequence[_Node]]
) -> Iterator[list[_Node]]:
    """Gabow's path-based algorithm, without recursion."""
    # A node's position in `path`, or -1 once its component is complete.
    position: dict[_Node, int] = {}
    path: list[_Node] = []
    starts: list[int] = []
    leaky: set[_Node] = set()
    for root in roots:
        trail: list[tuple[_Node | None, Iterator[_Node]]] = [(None, iter((root,)))]
        while trail:
            node, following = trail[-1]
            for each in following:
                if each not in position:
                    position[each] = len(path)
                    starts.append(len(path))
                    path.append(each)
                    trail.append((each, iter(successors(each))))
                    break
                if position[each] >= 0:
                    while starts[-1] > position[each]:
                        starts.pop()
                elif node is not None:
                    leaky.add(node)
            else:
                trail.pop()
                if node is not None and starts[-1] == position[node]:
                    component = path[starts.pop() :]
                    del path[position[node] :]
                    position.update(dict.fromkeys(component, -1))
                    if leaky.isdisjoint(component):
                        yield component
                    if (caller := trail[-1][0]) is not None:
                        leaky.add(caller)


def cycle_in(needs: Mapping[int, Sequence[Need]]) -> list[Need]:
    """One cycle of a knot, from its lowest rank. It takes named peers and sure needs first."""
    taken: dict[int, Need] = {}
    number: int | None = min(needs)
    while number is not None and number not in taken:
        inner = [e for e in needs[number] if e.peer is None or e.peer in needs]
        if not inner:
            return []
        need = taken[number] = max(inner, key=lambda each: (each.peer is not None, each.certainty))
        if need.action.peer is None:
            return []
        others = (each for each in need.awaited.ranks if each in needs and each != number)
        number = next(others, need.peer)
    if number is None:
        return []
    numbers = list(taken)
    numbers = numbers[numbers.index(number) :]
    lowest = numbers.index(min(numbers))
    return [taken[each] for each in numbers[lowest:] + numbers[:lowest]]
