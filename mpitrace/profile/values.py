"""The plain values that every part of a profile is made of."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Literal

from msgspec import Meta

# The bounds are checked when a file is read. A difference of two clocks can be just below zero.
Seconds = Annotated[float, Meta(ge=-0.1, le=1e15)]
Count = Annotated[int, Meta(ge=0, le=2**63 - 1)]
Rate = Annotated[float, Meta(ge=0, le=1e15)]
Exponent = Annotated[int, Meta(ge=0, le=63)]

MAX_STACK_FRAMES = 256

# Whose code a frame is. `binding` is a language's interface to MPI. `runtime` is the C library, an
# interpreter, OpenMP and the like.
Owner = Literal["user", "library", "binding", "mpi", "runtime"]
Accuracy = Literal["exact", "lower_bound", "estimated", "unknown"]


def sum_accuracy(*terms: Accuracy) -> Accuracy:
    """An estimate plus a lower bound is neither, and so is unknown."""
    inexact = set(terms) - {"exact"}
    return "unknown" if len(inexact) > 1 else next(iter(inexact), "exact")


@dataclass(frozen=True, slots=True)
class Location:
    """A place in the program's code. `module` is a file name; `offset` is an address in it."""

    module: str | None = None
    offset: int | None = None
    function: str | None = None
    file: str | None = None
    line: int | None = None
    owner: Owner | None = None
    # The compiler has put it inside the next frame outwards, whose address it shares.
    inlined: bool = False
    # Its code is small, makes a call or two, and is called from several lines.
    wrapper: bool = False


@dataclass(frozen=True, slots=True)
class ToolCalls:
    """The calls to one MPI function that another tool, such as a profiler, made for itself."""

    # The tool's file name.
    module: str | None
    function: str
    calls: Count


def line_key(frame: Location) -> tuple[object, ...]:
    """The addresses of one source line are one place."""
    return (frame.file, frame.line) if frame.line else (frame.module, frame.offset, frame.function)


# Stands in a stack for frames that were left out.
ELIDED = Location(function="[...]", owner="runtime")


class Stack:
    """A thread's frames, innermost first. Only a file has indices, so ranks merge as they are.

    It is no dataclass, so that msgspec asks our hooks to turn it into an index and back.
    """

    __slots__ = ("_hash", "frames")

    def __init__(self, frames: Iterable[Location]) -> None:
        self.frames = tuple(frames)
        if len(self.frames) > MAX_STACK_FRAMES:
            # The outermost frames keep its place in a tree.
            half = MAX_STACK_FRAMES // 2
            self.frames = (*self.frames[: half - 1], ELIDED, *self.frames[-half:])
        self._hash = hash(self.frames)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Stack) and (self is other or self.frames == other.frames)

    def __hash__(self) -> int:
        return self._hash

    def __repr__(self) -> str:
        return f"<Stack of {len(self.frames)} frames, {self._hash:x}>"
