"""Turns a rank's sampled stacks, from any source, into its call paths and its hot functions.

Hooks time each call site exactly. Samples only say how a site's time divides among its callers.
"""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from heapq import nlargest
from operator import attrgetter, itemgetter

from mpitrace.bundle import RECORDER_NAME
from mpitrace.capture.path_shapes import FRAME_BYTES, Shape, hot_frame, shape_of
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.model import CallPath, FunctionStats, HotFunction, Rank
from mpitrace.profile.owners import owner_of
from mpitrace.profile.values import ELIDED, Location, Stack, line_key
from mpitrace.stacks.python import evaluates

# For each rank: so many in MPI, and as many outside.
MAX_PATHS = 128
_MAX_HOT_FUNCTIONS = 10
# Samples that add up to the observed time, within this share, are those of one thread.
_ONE_THREAD_TOLERANCE = 0.1
# Time outside MPI that samples missed by more than this factor is not put down to chance.
_MAX_STRETCH = 1.25
_PRUNING_STEP = 1.05
_DIGITS = 6
# `mpitrace link` puts it in the program's own file.
_TRAMPOLINE = "mpitrace_trampoline"

# None stands for the paths that are not known.
_Weights = dict[Stack | None, float]


def with_paths(rank: Rank, samples: Iterable[CallPath]) -> Rank:
    """`samples` are whole stacks with the time that was sampled in each, and may repeat.

    One in MPI may begin inside its call's site. One that does not reach the start of its thread
    ends with ELIDED. The weights of one site's samples matter only in relation to each other.
    """
    by_function: defaultdict[str | None, _Weights] = defaultdict(lambda: defaultdict(float))
    for sample in samples:
        if sample.seconds > 0:
            is_ours = not sample.function and sample.stack and _is_in_hook(sample.stack)
            by_function[sample.function][None if is_ours else sample.stack] += sample.seconds
    if not by_function:
        return rank
    outside = _outside_mpi(rank, by_function)
    inside = [
        CallPath(name, stack, seconds)
        for name, stats in rank.functions.items()
        for stack, seconds in _divided(stats, by_function.get(name, {})).items()
    ]
    hot = [CallPath(None, stack, seconds) for stack, seconds in _merged(outside, True).items()]
    return replace(
        rank,
        paths=(*_capped(inside), *_capped(hot)),
        hot_functions=_hot_functions(outside),
        coverage=replace(rank.coverage, has_stacks=True),
    )


def _is_in_hook(stack: Stack) -> bool:
    """The recorder's work around a call is neither MPI's time nor any function's of the program."""
    return any(
        at.function == _TRAMPOLINE or (at.module == RECORDER_NAME and not depth)
        for depth, at in enumerate(stack.frames)
    )


def _hot_functions(weights: Mapping[Stack | None, float]) -> tuple[HotFunction, ...]:
    """Longest first, each at the line on which most of its samples fell."""
    lines: defaultdict[object, dict[object, list[tuple[float, Location]]]] = defaultdict(dict)
    for stack, seconds in weights.items():
        if stack and seconds and stack.frames[0] != ELIDED:
            at = stack.frames[hot_frame(stack)]
            function = (at.module, at.file, at.function or at.offset)
            lines[function].setdefault(at.line, []).append((seconds, at))
    functions = []
    for samples in lines.values():
        totals = [(sum(map(itemgetter(0), each)), each[0][1]) for each in samples.values()]
        seconds = round(sum(map(itemgetter(0), totals)), _DIGITS)
        functions.append(HotFunction(max(totals, key=itemgetter(0))[1], seconds))
    return tuple(nlargest(_MAX_HOT_FUNCTIONS, functions, key=attrgetter("seconds")))


def _outside_mpi(rank: Rank, by_function: Mapping[str | None, _Weights]) -> _Weights:
    """Fitted to the rank's useful time, which is often exact, unless several threads were busy."""
    weights = _with_python_frames(by_function.get(None, {}))
    if rank.mpi_seconds is None or not weights:
        return weights
    useful = max(rank.observed_seconds - rank.mpi_seconds - rank.unobserved_seconds, 0.0)
    sampled = sum(weights.values())
    seen = sum(
        sum(w.values()) for name, w in by_function.items() if name not in LIFECYCLE_FUNCTIONS
    )
    is_whole = abs(seen - rank.observed_seconds) <= _ONE_THREAD_TOLERANCE * rank.observed_seconds
    factor = min(useful / sampled, _MAX_STRETCH) if is_whole else 1.0
    fitted = {stack: seconds * factor for stack, seconds in weights.items()}
    fitted[None] = fitted.get(None, 0.0) + max(useful - sampled * factor, 0.0)
    return fitted


def _with_python_frames(weights: _Weights) -> _Weights:
    """Where most samples have them, one that shows the interpreter in their place says nothing."""
    missed = {s: seconds for s, seconds in weights.items() if s and any(map(evaluates, s.frames))}
    if not missed or sum(missed.values()) > sum(weights.values()) / 2:
        return weights
    kept = {stack: seconds for stack, seconds in weights.items() if stack not in missed}
    return kept | {None: weights.get(None, 0.0) + sum(missed.values())}


def _divided(stats: FunctionStats, samples: _Weights) -> _Weights:
    """The function's time by path. It adds up to `stats.seconds`."""
    if not stats.seconds:
        return {}
    sites: defaultdict[object, float] = defaultdict(float)
    places: dict[object, Location] = {}
    keys: dict[object, object] = {}
    for site in stats.sites:
        at = site.location
        if at.module and site.seconds:
            key: object = line_key(at)
            keys[at.module, at.offset] = keys[key] = key
            places.setdefault(key, at)
            sites[key] += site.seconds
    # Time that no site accounts for goes with the samples that no site accounts for.
    sites[None] = max(stats.seconds - sum(sites.values()), 0.0)
    groups: defaultdict[object, _Weights] = defaultdict(lambda: defaultdict(float))
    for stack, seconds in samples.items():
        if stack:
            key, from_site = _site_of(stack, keys)
            groups[key][from_site] += seconds
    paths: _Weights = defaultdict(float)
    # Samples whose stacks found no room.
    paths[None] = stats.seconds * samples.get(None, 0.0) / (sum(samples.values()) or 1.0)
    scale = (stats.seconds - paths[None]) / sum(sites.values())
    for key, seconds in sites.items():
        shares = _merged(groups[key], False) or {_unsampled(places.get(key)): 1.0}
        whole = sum(shares.values())
        for stack, share in shares.items():
            paths[stack] += seconds * scale * share / whole
    return paths


def _site_of(stack: Stack, keys: Mapping[object, object]) -> tuple[object, Stack]:
    """Which site a sample belongs to, and its frames from there on."""
    for index, at in enumerate(stack.frames):
        if key := keys.get((at.module, at.offset)) or (at.line and keys.get(line_key(at))):
            return key, Stack(stack.frames[index:]) if index else stack
    return None, stack


def _unsampled(site: Location | None) -> Stack | None:
    """Of a site that no sample fell on, only the site itself is known."""
    if site is None:
        return None
    return Stack([site] if site.function == "main" else [site, ELIDED])


def _merged(weights: _Weights, is_hot: bool) -> _Weights:
    """Joins the stacks that a reader could not tell apart. The heaviest stands for them all."""
    totals: defaultdict[Shape, float] = defaultdict(float)
    stacks: dict[Shape, Stack] = {}
    for stack, seconds in sorted(weights.items(), key=itemgetter(1), reverse=True):
        if stack:
            shape, folded = shape_of(stack, is_hot)
            stacks.setdefault(shape, folded)
            totals[shape] += seconds
    _complete(totals, stacks)
    unknown = weights.get(None, 0.0) + (_prune(totals, stacks) if is_hot else 0.0)
    merged: _Weights = {stacks[shape]: seconds for shape, seconds in totals.items()}
    return merged | {None: unknown} if unknown else merged


def _complete(totals: dict[Shape, float], stacks: Mapping[Shape, Stack]) -> None:
    """Shares out each stack that ends early among the whole ones that begin just as it does."""
    cut = [shape for shape in totals if stacks[shape].frames[-1] is ELIDED]
    whole: defaultdict[Shape, list[Shape]] = defaultdict(list)
    for shape in totals if cut else ():
        if stacks[shape].frames[-1] is not ELIDED:
            whole[shape[:FRAME_BYTES]].append(shape)
    for shape in cut:
        known = shape[:-FRAME_BYTES]
        longer = [each for each in whole[shape[:FRAME_BYTES]] if each.startswith(known)]
        weight = sum(totals[each] for each in longer)
        # A few whole stacks say too little about many cut ones.
        if weight and weight >= totals[shape] / 4:
            factor = 1 + totals.pop(shape) / weight
            totals.update({each: totals[each] * factor for each in longer})


def _prune(totals: dict[Shape, float], stacks: dict[Shape, Stack]) -> float:
    """Joins the lightest paths in their callers until all fit, so a tree's upper levels stay right.

    Returns the time of those that have no caller left to show.
    """
    if len(totals) <= MAX_PATHS:
        return 0.0
    joined: dict[Shape, Stack] = {}
    mark = shape_of(Stack([ELIDED]), False)[0]
    while len(totals) > MAX_PATHS:
        # Small steps, since light paths that are joined may together be heavy enough to stay.
        least = max(nlargest(MAX_PATHS, totals.values())[-1] * _PRUNING_STEP, sys.float_info.min)
        levels: defaultdict[int, list[Shape]] = defaultdict(list)
        for shape in totals:
            levels[len(shape.removeprefix(mark))].append(shape)
        for length in range(max(levels), 0, -FRAME_BYTES):
            for shape in (shape for shape in levels[length] if totals[shape] < least):
                callers = mark + shape.removeprefix(mark)[FRAME_BYTES:].removeprefix(mark)
                if callers not in totals:
                    levels[len(callers) - FRAME_BYTES].append(callers)
                joined[callers] = joined.get(shape) or stacks[shape]
                totals[callers] = totals.get(callers, 0.0) + totals.pop(shape)
    rest = 0.0
    for shape in [shape for shape in totals if shape in joined]:
        whole = joined[shape].frames
        frames = whole[len(whole) + 1 - len(shape) // FRAME_BYTES :]
        stacks[shape] = Stack([ELIDED, *frames])
        # In a stripped program, _start has no name.
        callers_left = frames[:-1] if whole[-1].function in (None, "_start") else frames
        if all(owner_of(at) == "runtime" for at in callers_left):
            rest += totals.pop(shape)
    return rest


def _capped(paths: Sequence[CallPath]) -> Iterator[CallPath]:
    """Longest first, and then each function's `other`. Rounding keeps the file small."""
    rest: defaultdict[str | None, float] = defaultdict(float)
    room = MAX_PATHS
    for path in sorted(paths, key=attrgetter("seconds"), reverse=True):
        seconds = round(path.seconds, _DIGITS)
        if room and path.stack and seconds:
            room -= 1
            yield CallPath(path.function, path.stack, seconds)
        else:
            rest[path.function] += path.seconds
    for function, seconds in rest.items():
        if seconds := round(seconds, _DIGITS):
            yield CallPath(function, None, seconds)
