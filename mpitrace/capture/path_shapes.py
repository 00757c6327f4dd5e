"""Brings a sampled stack to the form in which a profile keeps it."""

from array import array
from collections.abc import Hashable, Sequence
from functools import lru_cache

from mpitrace.profile.owners import owner_of
from mpitrace.profile.values import ELIDED, Location, Stack, line_key

MAX_PATH_FRAMES = 128
# The most functions that a cycle of recursion may have.
_LONGEST_CYCLE = 8
_CACHED_STACKS = 16_384

# What tells one path from another: its functions and lines, and not their addresses. It is a hash
# of FRAME_BYTES for each frame, innermost first.
Shape = bytes
FRAME_BYTES = 8


@lru_cache(maxsize=_CACHED_STACKS)
def shape_of(stack: Stack, is_hot: bool) -> tuple[Shape, Stack]:
    """Also the stack as it is kept. Outside MPI, the hot function's lines count as one."""
    frames, ran = list(stack.frames), 0
    if is_hot:
        first = hot_frame(stack)
        frames[:first] = [at for at in frames[:first] if not at.inlined]
        ran = len(frames) - len(stack.frames) + first + 1
    frames[max(ran - 1, 0) :] = _without_recursion(frames[max(ran - 1, 0) :])
    if len(frames) > MAX_PATH_FRAMES:
        half = MAX_PATH_FRAMES // 2
        frames[half : 1 - half] = [ELIDED]
    keys = [
        *map(_function_key, frames[:ran]),
        *((at.function, line_key(at)) for at in frames[ran:]),
    ]
    folded = stack if tuple(frames) == stack.frames else Stack(frames)
    return array("q", map(hash, keys)).tobytes(), folded


def hot_frame(stack: Stack) -> int:
    """The function that a sample counts for. The C library and inlined helpers work for it."""
    for index, at in enumerate(stack.frames):
        owner = owner_of(at)
        if owner == "user" or (owner == "library" and not at.inlined):
            return index
    return next((index for index, at in enumerate(stack.frames) if not at.inlined), 0)


def _function_key(at: Location) -> Hashable:
    return (at.module, at.function, at.file) if at.function else (at.module, at.offset)


def _without_recursion(frames: Sequence[Location]) -> list[Location]:
    """Keeps the innermost turn of each cycle, and marks where the others were."""
    functions = list(map(_function_key, frames))
    if len(set(functions)) == len(functions):
        return list(frames)
    kept: list[Location] = []
    start = 0
    while start < len(frames):
        length, end = _cycle_at(frames, functions, start)
        for at in [*frames[start : start + length], ELIDED] if length else [frames[start]]:
            if at != ELIDED or kept[-1:] != [ELIDED]:
                kept.append(at)
        start = end
    return kept


def _cycle_at(
    frames: Sequence[Location], functions: Sequence[Hashable], start: int
) -> tuple[int, int]:
    """The length of the cycle that starts there, or 0, and the end of its last turn."""
    for length in range(1, _LONGEST_CYCLE + 1):
        if functions[start + length : start + length + 1] != [functions[start]]:
            continue
        cycle, end = set(functions[start : start + length]), start + length
        # It goes on past a gap in the stack, and may take its functions in any order.
        for index in range(end, len(frames)):
            if functions[index] in cycle:
                end = index + 1
            elif frames[index] != ELIDED:
                break
        # Overloads share a name. Only recursion passes the very same call twice.
        calls = [at for at in frames[start:end] if at != ELIDED]
        if end - start >= 2 * length and len(set(calls)) < len(calls):
            return length, end
    return 0, start + 1
