"""Where in the first instructions of an x86-64 function a probe can stand.

The kernel keeps one probe for each place in a file, whoever asked for it. If any user of that place
wants returns, it replaces the return address in every process that traps there. So a process that
return probes could kill is probed further in, where no return probe can ever be.
"""

import re
import struct
from collections.abc import Callable
from typing import NamedTuple

_ENDBR64 = b"\xf3\x0f\x1e\xfa"
_PUSH = re.compile(rb"\x41?[\x50-\x57]")
# What the kernel emulates: push, nop, call and the jumps. The rest costs ten times as much.
_EMULATED = re.compile(rb"\x41?[\x50-\x57]|[\x90\xe8\xe9\xeb\x70-\x7f]|\x0f[\x80-\x8f]")
_PLT_STUB = re.compile(rb"(\xf3\x0f\x1e\xfa)?\xf2?\xff\x25")
# The size of the constant, by opcode, of xor, cmp, test, mov, lea and arithmetic with a constant.
_CONSTANT_BYTES = {
    **dict.fromkeys((0x31, 0x33, 0x39, 0x3B, 0x63, 0x85, 0x89, 0x8B, 0x8D), 0),
    0x80: 1,
    0x81: 4,
    0x83: 1,
}
_COMPARISONS = (0x39, 0x3B, 0x85)
_STACK_POINTER = 4
# rdi, rsi, rdx, rcx, r8 and r9, by their numbers in an instruction.
_ARGUMENT_REGISTERS = (7, 6, 2, 1, 8, 9)
MAX_STACK_WORDS = 255
_LOOK_AHEAD = 6

Read = Callable[[int, int], bytes]


class Point(NamedTuple):
    """An offset in the file, and how far above the stack pointer the return address is there."""

    offset: int
    single_stepped: bool
    stack_words: int = 0
    # The positions of the arguments whose registers have been written to by then.
    overwritten: frozenset[int] = frozenset()
    # An inner place that comes before some of those writes, and is dearer to probe.
    earlier: "Point | None" = None


class _Instruction(NamedTuple):
    length: int
    stack_words: int = 0
    written: int | None = None


def entry_point(read: Read, start: int) -> Point:
    offset = start + len(_ENDBR64) * (read(start, len(_ENDBR64)) == _ENDBR64)
    return _point(read, offset, 0)


def jump_target(read: Read, entry: Point) -> int | None:
    """Where a function that is only a jump goes."""
    code = read(entry.offset, 5)
    if code[0] == 0xEB:
        return entry.offset + 2 + int(struct.unpack_from("<b", code, 1)[0])
    if code[0] == 0xE9:
        return entry.offset + 5 + int(struct.unpack_from("<i", code, 1)[0])
    return None


def leaves_the_file(read: Read, offset: int) -> bool:
    return _PLT_STUB.match(read(offset, 8)) is not None


def inner_point(read: Read, entry: Point) -> Point | None:
    """A later place that every call passes once; None if the first instruction is unknown to us."""
    offset, stack_words, second = entry.offset, 0, None
    overwritten: frozenset[int] = frozenset()
    for _ in range(_LOOK_AHEAD):
        instruction = _decode(read(offset, 16))
        if instruction is None or stack_words + instruction.stack_words > MAX_STACK_WORDS:
            break
        offset, stack_words = offset + instruction.length, stack_words + instruction.stack_words
        if instruction.written in _ARGUMENT_REGISTERS:
            overwritten |= {_ARGUMENT_REGISTERS.index(instruction.written)}
        point = _point(read, offset, stack_words)
        if overwritten:
            point = point._replace(overwritten=overwritten, earlier=second)
        second = second or point
        # Saving a register is quick to probe, and is never part of a loop.
        if not second.single_stepped or _PUSH.match(read(offset, 2)):
            return point
    return second


def _point(read: Read, offset: int, stack_words: int) -> Point:
    return Point(offset, not _EMULATED.match(read(offset, 2)), stack_words)


def _decode(code: bytes) -> _Instruction | None:
    """Knows only instructions that go on to the next, and whose effect on the stack is plain."""
    if push := _PUSH.match(code):
        return _Instruction(push.end(), 1)
    if code.startswith((b"\x48\x83\xec", b"\x48\x81\xec")):
        size = _CONSTANT_BYTES[code[1]]
        lowered = int.from_bytes(code[3 : 3 + size], "little", signed=True)
        return _Instruction(3 + size, lowered // 8) if lowered >= 0 and lowered % 8 == 0 else None

    rex = code[0] if code[0] >> 4 == 4 else 0
    at = 1 if rex else 0
    opcode, operands = code[at], code[at + 1]
    written: int | None = opcode & 7 | rex << 3 & 8
    if opcode >> 3 == 0xB8 >> 3 and written != _STACK_POINTER:
        return _Instruction(at + (9 if rex & 8 else 5), written=written)
    if opcode not in _CONSTANT_BYTES:
        return None
    mode, register, other = operands >> 6, operands >> 3 & 7, operands & 7
    if opcode in _COMPARISONS or (_CONSTANT_BYTES[opcode] and register == 7):
        written = None
    elif opcode == 0x80 and mode == 3 and not rex:
        # With no prefix, the numbers from 4 are the second bytes of the first four registers.
        written = other & 3
    elif opcode in (0x33, 0x63, 0x8B, 0x8D):
        written = register | rex << 1 & 8
    else:
        written = other | rex << 3 & 8 if mode == 3 else None
    if written == _STACK_POINTER:
        return None
    has_index = mode != 3 and other == 4
    base = code[at + 2] & 7 if has_index else other
    displacement = (4 if base == 5 else 0, 1, 4, 0)[mode]
    return _Instruction(at + 2 + has_index + displacement + _CONSTANT_BYTES[opcode], 0, written)
