"""Python frames, and their place in a native stack."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mpitrace.profile.owners import owner_of_source
from mpitrace.profile.values import ELIDED, Location

_INTERPRETER_FILE = re.compile(r"(lib|platform-)?python[\d.]*[dtm]*($|\.so)")
# Each call of Python code from C has one native frame of this function.
_EVALUATE = "_PyEval_EvalFrameDefault"
_COMPREHENSION = re.compile(r"<(genexpr|\w+comp)>$")
_MAX_TEXT = 400


class PythonFrame(NamedTuple):
    location: Location
    # Whether C code called it.
    is_entry: bool


def python_frame(function: str, file: str, line: int) -> Location:
    file = file[-_MAX_TEXT:]
    return Location(
        module=os.path.basename(file),
        function=function[-_MAX_TEXT:].replace(".<locals>", "") or None,
        file=file,
        line=line if 0 < line < 2**31 else None,
        owner=owner_of_source(file),
    )


def is_interpreter(file_name: str) -> bool:
    return _INTERPRETER_FILE.match(file_name) is not None


def is_interpreters(frame: Location) -> bool:
    """A program may have the interpreter linked into its own file."""
    return evaluates(frame) or is_interpreter(frame.module or "")


def evaluates(frame: Location) -> bool:
    return frame.function == _EVALUATE and not frame.inlined


def woven(
    native: Sequence[Location], python: Sequence[PythonFrame], is_complete: bool
) -> list[tuple[Location, ...]]:
    """What stands in place of each native frame. Both stacks are innermost first.

    `is_complete` says that the native one reaches the thread's start.
    """
    calls = list(_calls_from_c(python))
    result: list[tuple[Location, ...]] = [() if is_interpreters(at) else (at,) for at in native]
    hosts = [index for index, frame in enumerate(native) if evaluates(frame)]
    if is_complete:
        # In a stripped interpreter, the function's seldom used part has no name.
        hosts = hosts or [index for index, kept in enumerate(result) if not kept][-1:]
        # A thread that runs has most likely changed at its inner end.
        surplus = len(calls) - len(hosts)
        hosts = hosts[:1] * surplus + hosts[max(-surplus, 0) :]
    for index, call in zip(hosts, calls, strict=False):
        result[index] += call
    if rest := [frame for call in calls[len(hosts) :] for frame in call]:
        result[-1] += (ELIDED, *rest)
    return result


def _calls_from_c(python: Sequence[PythonFrame]) -> Iterator[tuple[Location, ...]]:
    call: list[Location] = []
    for (frame, is_entry), caller in zip(python, (*python[1:], None), strict=True):
        if not (caller and _is_part_of(frame, caller.location)):
            call.append(frame)
        if is_entry or not caller:
            yield tuple(call)
            call = []


def _is_part_of(frame: Location, caller: Location) -> bool:
    """A comprehension has a frame of its own, but is a part of its caller's line to a reader."""
    is_same_line = (frame.file, frame.line) == (caller.file, caller.line)
    return is_same_line and _COMPREHENSION.search(frame.function or "") is not None
