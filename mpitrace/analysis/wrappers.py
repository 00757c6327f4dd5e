"""Finds the thin functions through which many parts of a program reach MPI."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from mpitrace.analysis.places import (
    FunctionKey,
    Wrappers,
    calling_frames,
    function_key,
    own_indices,
)
from mpitrace.profile.model import Rank
from mpitrace.profile.packed_paths import path_totals
from mpitrace.profile.values import ELIDED, Stack, line_key

# A function that reaches MPI from more of its lines has a logic of its own, as a halo exchange has.
_MAX_LINES = 2
# So has one that does more than this share of the work outside MPI.
_MAX_WORK = 0.05
# One stray sample can stand for nearly this much.
_LEAST_WORK_SECONDS = 0.2
# One calling function alone makes a wrapper shared only from so many of its lines.
_MANY_LINES = 3
# More ranks would show no other sites.
_RANKS_FOR_SITES = 16


@dataclass(slots=True)
class _Evidence:
    # Its machine code says that it is a wrapper, whichever callers were sampled.
    is_marked: bool = False
    callers: set[FunctionKey] = field(default_factory=set)
    calling_lines: set[object] = field(default_factory=set)
    own_lines: set[object] = field(default_factory=set)
    work_seconds: float = 0.0

    def is_wrapper(self, all_work_seconds: float) -> bool:
        is_shared = len(self.callers) > 1 or len(self.calling_lines) >= _MANY_LINES
        return (
            (is_shared or self.is_marked)
            and len(self.own_lines) <= _MAX_LINES
            and self.work_seconds <= max(_MAX_WORK * all_work_seconds, _LEAST_WORK_SECONDS)
        )


def wrappers_of(ranks: Sequence[Rank]) -> Wrappers:
    """Judged from every stack that the ranks hold."""
    seconds = {(name, stack): s for (name, stack), s in path_totals(ranks).items() if stack}
    functions: defaultdict[FunctionKey, _Evidence] = defaultdict(_Evidence)
    for index, rank in enumerate(ranks):
        for seen in _stacks(rank):
            seconds.setdefault(seen, 0.0)
        for stats in rank.functions.values() if index < _RANKS_FOR_SITES else ():
            for site in stats.sites:
                functions[function_key(site.location)].own_lines.add(line_key(site.location))
    for (function, stack), spent in seconds.items():
        frames = calling_frames(stack, function)
        own = own_indices(frames)
        if function is None:
            for key in {function_key(frames[index]) for index in own}:
                functions[key].work_seconds += spent
            continue
        for inner, outer in pairwise(own):
            frame, caller = frames[inner], frames[outer]
            evidence = functions[function_key(frame)]
            evidence.is_marked |= frame.wrapper
            evidence.own_lines.add(line_key(frame))
            if function_key(caller) != function_key(frame) and ELIDED not in frames[inner:outer]:
                evidence.callers.add(function_key(caller))
                evidence.calling_lines.add(line_key(caller))
    work = sum(spent for (function, _), spent in seconds.items() if function is None)
    return frozenset(key for key, evidence in functions.items() if evidence.is_wrapper(work))


def _stacks(rank: Rank) -> Iterator[tuple[str, Stack]]:
    for thread in rank.threads:
        if thread.call and thread.stack:
            yield thread.call.function, thread.stack
        for operation in thread.recent:
            if operation.stack:
                yield operation.function, operation.stack
