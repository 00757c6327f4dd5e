"""Cuts a call tree down to the few rows that say the most."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from mpitrace.analysis.call_tree import OTHER, Node

# Shares of the whole tree's weight: what earns a row, and what a row may gloss over.
_NOTABLE, _SLIGHT = 0.02, 0.01
_STEP = 1.2

Measure = Callable[[Node], float]


class Limb(NamedTuple):
    """One row."""

    # For each fork above it, whether it is on the last branch.
    lasts: tuple[bool, ...]
    # Each passes nearly all its time on to the next. None for the row of what was cut off.
    chain: tuple[Node, ...] | None
    # Those whose figures the row gives.
    nodes: tuple[Node, ...]


def pruned(
    root: Node, whole: float, rows: int, size: Measure, weight: Measure | None = None
) -> list[Limb]:
    """A node earns a row by its `weight`, against `whole`. That is its `size` unless given."""
    weigh, least, slight = weight or size, _NOTABLE * whole, _SLIGHT * whole

    def below(fork: Node, lasts: tuple[bool, ...]) -> Iterator[Limb]:
        children = sorted(fork.children.values(), key=weigh, reverse=True)
        kept = [each for each in children if weigh(each) > least and each.frame != OTHER]
        rest = tuple(each for each in children if each not in kept)
        has_rest = bool(kept) and sum(map(weigh, rest)) > max(slight, least / 2)
        for child in kept:
            own = () if fork is root else (*lasts, child is kept[-1] and not has_rest)
            chain = [child]
            while heir := max(chain[-1].children.values(), key=size, default=None):
                if size(child) - size(heir) > min(slight, size(child) / 10):
                    break
                chain.append(heir)
            yield Limb(own, tuple(chain), (child,))
            yield from below(chain[-1], own)
        if has_rest:
            yield Limb(() if fork is root else (*lasts, True), None, rest)

    while len(limbs := list(below(root, ()))) > rows and least > 0:
        least *= _STEP
    return limbs
