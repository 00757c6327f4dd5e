"""Turns sampled page faults, from either sampler, into the few paths that a profile keeps."""

from collections import Counter
from collections.abc import Iterable

from mpitrace.capture.path_shapes import Shape, shape_of
from mpitrace.profile.surroundings import FaultPath
from mpitrace.profile.values import ELIDED, Stack

_MAX_PATHS = 8


def fault_paths(samples: Iterable[tuple[Stack | None, int]]) -> tuple[FaultPath, ...]:
    """The most faults first. The rest stand together under no frame, so that shares stay right."""
    counts: Counter[Shape] = Counter()
    stacks: dict[Shape, Stack] = {}
    for stack, faults in samples:
        if stack:
            shape, folded = shape_of(stack, False)
            stacks.setdefault(shape, folded)
            counts[shape] += faults
    paths = [FaultPath(stacks[shape], faults) for shape, faults in counts.most_common(_MAX_PATHS)]
    rest = counts.total() - sum(path.faults for path in paths)
    return (*paths, FaultPath(Stack([ELIDED]), rest)) if rest else tuple(paths)
