"""Follows an x86-64 epilogue backwards from its `ret`.

A probe before the `ret` must know where the return address is, and what the result will be.
"""

import re
from typing import Literal, NamedTuple

from mpitrace.target.code import Instruction
from mpitrace.target.prologue import REGISTERS

_RAX, _RSP, _RBP = 0, 4, 5
_WIDE = re.compile(r"[re][a-z]{2}|r\d+d?")
_NUMBER = re.compile(r"-?(0x[\da-f]+|\d)")
_ADDRESS = re.compile(r"(?:[dq]word ptr )?\[(r\w\w?)(?: ([+-]) (0x[\da-f]+|\d))?\]")
_WRITES_NOTHING = re.compile(r"cmp|test|nop|endbr64|vzeroupper")
_WRITES_FIRST_OPERAND = re.compile(
    r"v?mov(abs|[zs]xd?|[au]p[sd]|dq[au]|[dq])?|lea|add|sub|and|or|xor|inc|dec|neg|not"
    r"|s[ah][lr]|set\w+|cmov\w+|v?(pxor|xorps)"
)
# What a probe's description has room for.
_SMALL = range(-(1 << 15), 1 << 15)


class Value(NamedTuple):
    """`number` itself, a register plus `number`, or what is stored at that sum."""

    kind: Literal["constant", "register", "memory"]
    register: int = 0
    number: int = 0


class Epilogue(NamedTuple):
    """What the instructions from some place up to a `ret` will do, in the registers there."""

    # The stack pointer at the `ret`, which is where the return address lies.
    frame: Value = Value("register", _RSP)
    result: Value = Value("register", _RAX)

    def before(self, instruction: Instruction) -> "Epilogue | None":
        """The same from one instruction earlier. None if its effect cannot be followed."""
        frame, result = (_before(value, instruction) for value in self)
        if not frame or not result or frame.kind != "register" or frame.number % 8:
            return None
        fits = frame.number // 8 in _SMALL and result.number in _SMALL
        return Epilogue(frame, result) if fits else None


def _before(value: Value, instruction: Instruction) -> Value | None:
    mnemonic = instruction.mnemonic
    target, _, source = instruction.operands.partition(", ")
    if _WRITES_NOTHING.fullmatch(mnemonic):
        return value
    if mnemonic not in ("pop", "leave") and not _WRITES_FIRST_OPERAND.fullmatch(mnemonic):
        return None
    if "[" in target:
        return None if value.kind == "memory" or mnemonic == "pop" else value
    if value.kind == "constant":
        return value
    written = _RBP if mnemonic == "leave" else REGISTERS.get(target)
    if mnemonic in ("pop", "leave") and value.register == _RSP != written:
        return Value(value.kind, _RBP if mnemonic == "leave" else _RSP, value.number + 8)
    if written != value.register:
        return value
    assigned = _assigned(mnemonic, target, source) if _WIDE.fullmatch(target) else None
    if assigned is None or (value.kind == "memory" and assigned.kind != "register"):
        return None
    if assigned.kind == "memory":
        return None if value.number else assigned
    kind = "memory" if value.kind == "memory" else assigned.kind
    return Value(kind, assigned.register, assigned.number + value.number)


def _assigned(mnemonic: str, target: str, source: str) -> Value | None:
    """What an instruction puts in the register `target`."""
    number = int(source, 0) if _NUMBER.fullmatch(source) else None
    address = _ADDRESS.fullmatch(source)
    if mnemonic == "xor" and source == target:
        return Value("constant")
    if mnemonic == "mov" and number is not None:
        return Value("constant", number=number)
    if mnemonic == "mov" and source in REGISTERS:
        return Value("register", REGISTERS[source])
    if mnemonic in ("add", "sub") and number is not None:
        return Value("register", REGISTERS[target], number if mnemonic == "add" else -number)
    if mnemonic in ("mov", "lea") and address and address[1] in REGISTERS:
        distance = int(address[2] + address[3], 0) if address[2] else 0
        return Value("memory" if mnemonic == "mov" else "register", REGISTERS[address[1]], distance)
    return None
