"""Cuts a call tree down to the few rows that say the most."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from mpitrace.analysis.call_tree import OTHER, Node

# A seconds figure of a node, or a change in one. That of its children is part of it.
Measure = Callable[[Node], float]

# The share of the whole that earns a row. It rises in steps until the rows fit.
_NOTABLE, _STEP = 0.02, 1.1
# A function shares its caller's row if it has this much of the caller's weight.
_NEARLY_ALL = 0.9


class Limb(NamedTuple):
    """One row: a chain of calls with the figures of its last, or what a fork has besides."""

    # For each fork above it, whether it is on the last branch.
    lasts: tuple[bool, ...]
    chain: tuple[Node, ...]
    # For the row of the rest, whose chain is the fork: the nodes that have rows of their own.
    without: tuple[Node, ...] = ()

    def figure(self, measure: Measure) -> float:
        return measure(self.chain[-1]) - sum(map(measure, self.without))


def pruned(root: Node, measure: Measure, whole: float, rows: int) -> list[Limb]:
    """`whole` is what a measure is notable against."""
    least = _NOTABLE * whole

    @cache
    def weight(node: Node) -> float:
        # Changes below a function may cancel out.
        return max([abs(measure(node)), *map(weight, node.children.values())])

    def notable(fork: Node) -> list[Node]:
        children = (each for each in fork.children.values() if each.frame != OTHER)
        return sorted((each for each in children if weight(each) > least), key=weight, reverse=True)

    def chain_from(first: Node) -> tuple[Node, ...]:
        chain = [first]
        while (last := chain[-1]).children and len(notable(last)) < 2:
            heir = max(last.children.values(), key=weight)
            if weight(heir) < _NEARLY_ALL * weight(first) or heir.frame == OTHER:
                break
            chain.append(heir)
        return tuple(chain)

    def below(fork: Node, lasts: tuple[bool, ...]) -> Iterator[Limb]:
        limbs = [Limb((), chain_from(child)) for child in notable(fork)]
        rest = Limb((), (fork,), tuple(limb.chain[-1] for limb in limbs))
        if limbs and abs(rest.figure(measure)) > least / 2:
            limbs.append(rest)
        for limb in limbs:
            own = () if fork is root else (*lasts, limb is limbs[-1])
            yield limb._replace(lasts=own)
            if limb is not rest:
                yield from below(limb.chain[-1], own)

    while len(limbs := list(below(root, ()))) > rows and least > 0:
        least *= _STEP
    return limbs
