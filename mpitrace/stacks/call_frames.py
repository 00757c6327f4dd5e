"""The registers and the stack around an MPI call, as native/unwind/call_frames.h gives them."""

from collections.abc import Mapping
from typing import NamedTuple


class Frame(NamedTuple):
    # A return address, except in a thread's innermost frame.
    pc: int
    # Those that are known, by their DWARF numbers.
    registers: Mapping[int, int]


class CallFrames(NamedTuple):
    # Innermost first, up to the call's site.
    frames: tuple[Frame, ...]
    # From the first frame's stack pointer up.
    stack: bytes

    @classmethod
    def parse(cls, registers: str, *stack: str) -> "CallFrames":
        frames = []
        for pc, *known in (frame.split(",") for frame in registers.split()):
            pairs = (pair.split("=") for pair in known)
            frames.append(Frame(int(pc), {int(number): int(value) for number, value in pairs}))
        return cls(tuple(frames), bytes.fromhex("".join(stack)))
