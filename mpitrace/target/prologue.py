"""Where in the first instructions of an x86-64 function a probe can stand.

The kernel keeps one probe for each place in a file, whoever asked for it. If any user of that place
wants returns, it replaces the return address in every process that traps there. So by default
a function is probed further in, where nobody's uretprobe can be.
"""

import contextlib
import re
import struct
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

_ENDBR64 = b"\xf3\x0f\x1e\xfa"
_PUSH = re.compile(rb"\x41?[\x50-\x57]")
# What the kernel emulates: push, nop, call and the jumps. The rest costs ten times as much.
_EMULATED = re.compile(rb"\x41?[\x50-\x57]|[\x90\xe8\xe9\xeb\x70-\x7f]|\x0f[\x80-\x8f]")
_PLT_STUB = re.compile(rb"(\xf3\x0f\x1e\xfa)?\xf2?\xff\x25")
_LOWER_STACK = re.compile(rb"(?s)\x48\x83\xec(.)|\x48\x81\xec(....)")
# Each general register's names, in the order of their numbers in an instruction.
_REGISTER_NAMES = (
    *((f"r{x}x", f"e{x}x", f"{x}x", f"{x}l", f"{x}h") for x in "acdb"),
    *((f"r{x}", f"e{x}", x, f"{x}l") for x in ("sp", "bp", "si", "di")),
    *((f"r{n}", f"r{n}d", f"r{n}w", f"r{n}b") for n in range(8, 16)),
)
REGISTERS = {name: number for number, names in enumerate(_REGISTER_NAMES) for name in names}
_ARGUMENT_REGISTERS = [REGISTERS[name] for name in ("rdi", "rsi", "rdx", "rcx", "r8", "r9")]
_LEAVING_GROUPS = {"jump", "branch_relative", "call", "ret", "int", "iret", "privilege"}
_LEAVING_MNEMONICS = ("ud2", "enter", "leave")
MAX_STACK_WORDS = 255
_LOOK_AHEAD = 6
_LONGEST_LOOP, _LOOP_STEP = 1024, 128
_JUMP = re.compile(
    rb"(?s)(?=([\x70-\x7f\xe0-\xe3\xeb]([\x80-\xff])|(?:\x0f[\x80-\x8f]|\xe9)(..\xff\xff)))"
)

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
    written: frozenset[int] = frozenset()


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
    """A later place that every call passes once; None if the first instruction may branch."""
    offset, stack_words, second = entry.offset, 0, None
    overwritten: frozenset[int] = frozenset()
    for _ in range(_LOOK_AHEAD):
        instruction = _decode(read(offset, 16))
        if instruction is None or stack_words + instruction.stack_words > MAX_STACK_WORDS:
            break
        offset, stack_words = offset + instruction.length, stack_words + instruction.stack_words
        overwritten |= {n for n, r in enumerate(_ARGUMENT_REGISTERS) if r in instruction.written}
        point = _point(read, offset, stack_words)
        if overwritten:
            point = point._replace(overwritten=overwritten, earlier=second)
        second = second or point
        # Saving a register is quick to probe, and is never part of a loop.
        if _PUSH.match(read(offset, 2)):
            return point
        if not second.single_stepped:
            break
    return None if second is None or _is_jumped_to(read, second.offset) else second


def _is_jumped_to(read: Read, offset: int) -> bool:
    """A probe at the head of a loop would count each turn as a call."""
    code = b""
    # In pieces, since the file may end.
    with contextlib.suppress(ValueError):
        for start in range(offset, offset + _LONGEST_LOOP, _LOOP_STEP):
            code += read(start, _LOOP_STEP)
    # Decoding is slow, so first look for bytes that could be such a jump.
    ends = [
        jump.end(1)
        for jump in _JUMP.finditer(code)
        if jump.end(1) + int.from_bytes(jump[2] or jump[3], "little", signed=True) == 0
    ]
    decoded = _decoder().disasm_lite(code[: max(ends)], 0) if ends else ()
    return any(mnemonic.startswith(("j", "loop")) and to == "0" for _, _, mnemonic, to in decoded)


def _point(read: Read, offset: int, stack_words: int) -> Point:
    return Point(offset, not _EMULATED.match(read(offset, 2)), stack_words)


def _decode(code: bytes) -> _Instruction | None:
    """Knows only instructions that go on to the next, and whose effect on the stack is plain."""
    if push := _PUSH.match(code):
        return _Instruction(push.end(), 1)
    if lowering := _LOWER_STACK.match(code):
        lowered = int.from_bytes(lowering[1] or lowering[2], "little", signed=True)
        fits = lowered >= 0 and lowered % 8 == 0
        return _Instruction(lowering.end(), lowered // 8) if fits else None
    found = next(_decoder().disasm(code, 0, count=1), None)
    groups = {found.group_name(group) for group in found.groups} if found else set()
    if found is None or groups & _LEAVING_GROUPS or found.mnemonic in _LEAVING_MNEMONICS:
        return None
    written = {REGISTERS.get(found.reg_name(register), -1) for register in found.regs_access()[1]}
    return None if REGISTERS["rsp"] in written else _Instruction(found.size, 0, frozenset(written))


@cache
def _decoder() -> Any:
    # Only once an MPI library is found: most processes that are looked at have none.
    import capstone

    decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
    decoder.detail = True
    return decoder
