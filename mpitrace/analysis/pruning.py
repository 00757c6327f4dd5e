"""Cuts a call tree down to the few rows that say the most."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from mpitrace.analysis.call_tree import OTHER, Node

# Shares of the whole tree's weight: what earns a row, and what a row may gloss over.
_NOTABLE, _SLIGHT = 0.02, 0.01
_STEP = 1.2


class Limb(NamedTuple):
    """One row."""

    # For each fork above it, whether it is on the last branch.
    lasts: tuple[bool, ...]
    # Each passes nearly all its weight on to the next. None for the row of what was cut off.
    chain: tuple[Node, ...] | None
    # Those whose figures the row gives.
    nodes: tuple[Node, ...]


def pruned(root: Node, weight: Callable[[Node], float], whole: float, rows: int) -> list[Limb]:
    """`whole` is what a weight is notable against."""
    least = _NOTABLE * whole
    while len(limbs := list(_limbs(root, None, weight, least, _SLIGHT * whole))) > rows:
        least *= _STEP
    return limbs


def _limbs(
    fork: Node,
    lasts: tuple[bool, ...] | None,
    weight: Callable[[Node], float],
    least: float,
    slight: float,
) -> Iterator[Limb]:
    """The rows below `fork`. `lasts` is None for the root, whose children are not indented."""
    children = sorted(fork.children.values(), key=weight, reverse=True)
    kept = [each for each in children if weight(each) > least and each.frame != OTHER]
    rest = tuple(each for each in children if each not in kept)
    has_rest = (bool(kept) or lasts is None) and sum(map(weight, rest)) > max(slight, least / 2)
    for child in kept:
        own = () if lasts is None else (*lasts, child is kept[-1] and not has_rest)
        chain = [child]
        while heir := max(chain[-1].children.values(), key=weight, default=None):
            if abs(weight(child) - weight(heir)) > min(slight, weight(child) / 10):
                break
            chain.append(heir)
        yield Limb(own, tuple(chain), (child,))
        yield from _limbs(chain[-1], own, weight, least, slight)
    if has_rest:
        yield Limb(() if lasts is None else (*lasts, True), None, rest)
