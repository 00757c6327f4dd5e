"""Finds the thin functions through which many parts of a program reach MPI."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from itertools import pairwise

from mpitrace.analysis.places import (
    FunctionKey,
    Wrappers,
    calling_frames,
    function_key,
    line_key,
    own_indices,
)
from mpitrace.profile.model import Rank
from mpitrace.profile.values import Stack

# A function that reaches MPI from more of its lines has a logic of its own, as a halo exchange has.
_MAX_LINES = 2
# So has one that does more than this share of the work outside MPI.
_MAX_WORK = 0.05


def wrappers_of(ranks: Iterable[Rank]) -> Wrappers:
    """Judged from every stack that the ranks hold."""
    seconds: defaultdict[tuple[str | None, Stack], float] = defaultdict(float)
    for rank in ranks:
        for function, stack, spent in _stacks(rank):
            seconds[function, stack] += spent
    callers: defaultdict[FunctionKey, set[object]] = defaultdict(set)
    lines: defaultdict[FunctionKey, set[object]] = defaultdict(set)
    work: Counter[FunctionKey] = Counter()
    all_work = 0
    for (function, stack), spent in seconds.items():
        frames = calling_frames(stack, function)
        own = [frames[index] for index in own_indices(frames)]
        if function is None:
            all_work += round(spent * 1e6)
            work.update(dict.fromkeys(map(function_key, own), round(spent * 1e6)))
            continue
        for frame, caller in pairwise(own):
            if function_key(caller) != function_key(frame):
                callers[function_key(frame)].add(line_key(caller))
            lines[function_key(frame)].add(line_key(frame))
    return frozenset(
        key
        for key, its_callers in callers.items()
        if len(its_callers) > 1
        and len(lines[key]) <= _MAX_LINES
        and work[key] <= _MAX_WORK * all_work
    )


def _stacks(rank: Rank) -> Iterator[tuple[str | None, Stack, float]]:
    for path in rank.paths:
        if path.stack:
            yield path.function, path.stack, path.seconds
    for thread in rank.threads:
        if thread.call and thread.stack:
            yield thread.call.function, thread.stack, 0.0
        for operation in thread.recent:
            if operation.stack:
                yield operation.function, operation.stack, 0.0
