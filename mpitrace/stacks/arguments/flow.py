"""Follows a function's arguments from its entry to each of its instructions, on every path."""

import bisect
import heapq
import struct
from collections.abc import Iterator
from typing import NamedTuple

from mpitrace.stacks.arguments.values import (
    ARGUMENT_REGISTERS,
    FILE,
    FRAME,
    REGISTERS,
    RSP,
    WORD,
    Held,
    Slot,
    State,
    Value,
    operands_of,
    plus,
    split,
)
from mpitrace.target.code import Code, Instruction
from mpitrace.target.elf import ElfError

# Sendrecv has twelve.
MAX_ARGUMENTS = 13
_MAX_STEPS = 400_000
_MAX_FUNCTIONS = 32
_MAX_CASES = 512
_ENDS = frozenset({"ret", "ud2", "hlt", "int3"})
_NO_RETURN = frozenset({"__stack_chk_fail", "__assert_fail", "abort", "exit", "_exit"})


class Transfer(NamedTuple):
    """A call, or a jump that leaves the function for good."""

    target: Value | None
    arguments: tuple[Held | None, ...]


class Point(NamedTuple):
    """A frame that stands at an instruction. In a call, `state` is what outlasts it."""

    state: State
    call: Transfer | None = None


class Flow:
    """Direct jumps are followed into other functions. Making one may raise ElfError."""

    def __init__(self, code: Code, entry: int) -> None:
        self.exits: dict[int, Transfer] = {}
        self._instructions: dict[int, Instruction] = {}
        self._function_ends: set[int] = set()
        self._labels = {entry}
        self._states = {entry: _state_at_entry()}
        self._pending = [entry]
        self._steps = 0
        while self._pending:
            self._run(code, heapq.heappop(self._pending))
        self._starts = sorted(self._states)

    def __len__(self) -> int:
        return len(self._instructions)

    def at(self, pc: int, is_in_call: bool) -> Point | None:
        """None if the entry does not lead there. In a call, `pc` is its return address."""
        index = bisect.bisect_right(self._starts, pc - is_in_call) - 1
        if index < 0:
            return None
        state = self._states[self._starts[index]].copy()
        for instruction in self._block(self._starts[index]):
            if instruction.address == pc and not is_in_call:
                return Point(state)
            call = _advance(state, instruction)
            if call and is_in_call and instruction.address + instruction.size == pc:
                return Point(state, call)
        return None

    def _block(self, address: int) -> Iterator[Instruction]:
        while instruction := self._instructions.get(address):
            yield instruction
            address += instruction.size
            if _name(instruction) in _ENDS | {"jmp"} or address in self._function_ends:
                return
            if address in self._labels:
                return

    def _run(self, code: Code, start: int) -> None:
        state = self._states[start].copy()
        if start not in self._instructions and not self._decode(code, start, state):
            return
        last = self._instructions[start]
        for instruction in self._block(start):
            self._steps += 1
            if self._steps > _MAX_STEPS:
                raise ElfError("a function has too many paths")
            if _name(instruction).startswith(("j", "loop")):
                for target in self._targets(code, instruction, state):
                    self._reach(target, state)
            _advance(state, instruction)
            last = last if _name(instruction) in ("nop", "xchg") else instruction
        after = instruction.address + instruction.size
        goes_on = _name(instruction) not in _ENDS | {"jmp"} and after not in self._function_ends
        if goes_on and not _never_returns(code, last):
            self._reach(after, state)

    def _decode(self, code: Code, address: int, state: State) -> bool:
        """False for a stub of the PLT, which is an exit."""
        if (slot := code.elf.plt_slot(address)) is not None:
            self.exits[address] = _transfer(state, Value("loaded", slot, FILE), WORD)
            return False
        if len(self._function_ends) == _MAX_FUNCTIONS:
            raise ElfError("a function jumps into too many others")
        function = code.function_at(address)
        instructions = code.decode(function)
        self._function_ends.add(function.stop)
        for label in _labels(instructions):
            self._add_label(label)
        self._instructions |= {each.address: each for each in instructions}
        if address not in self._instructions:
            raise ElfError("a jump leads into an instruction")
        return True

    def _add_label(self, address: int) -> None:
        """A block that has run through the address must run again, to stop there."""
        if address not in self._labels:
            self._labels.add(address)
            if address in self._instructions:
                earlier = [start for start in self._states if start < address]
                if earlier and max(earlier) not in self._pending:
                    heapq.heappush(self._pending, max(earlier))

    def _reach(self, address: int, state: State) -> None:
        self._add_label(address)
        known = self._states.get(address)
        self._states[address] = state.copy() if known is None else known.meet(state)
        if self._states[address] != known and address not in self._pending:
            heapq.heappush(self._pending, address)

    def _targets(self, code: Code, jump: Instruction, state: State) -> Iterator[int]:
        (operand,) = operands_of(jump.operands) or (None,)
        if operand and operand.constant is not None:
            yield operand.constant
            return
        held = operand and state.read(operand, jump)
        if held and held.value.kind == "case":
            yield from self._cases(code, held.value.number)
        elif state.top_of_stack() == Slot(FRAME, -WORD) and "*" not in jump.operands:
            self.exits[jump.address] = _transfer(state, held.value if held else None, WORD)
        else:
            raise ElfError("a jump leads to an unknown place")

    def _cases(self, code: Code, table: int) -> Iterator[int]:
        """The table's length is not known. Too many cases only make less known."""
        for number in range(_MAX_CASES):
            (distance,) = struct.unpack("<i", code.read(table + 4 * number, 4))
            if table + distance not in self._instructions:
                return
            yield table + distance


def before_call(code: Code, return_address: int) -> Point | None:
    """A caller's side of a call, from the last label or call before it.

    Each register starts as a value of its own, so a copy of an argument that outlasts the call is
    seen to be one. Raises ElfError.
    """
    instructions = code.decode(code.function_at(return_address - 1))
    if any(_may_be_switch(each) for each in instructions):
        return None
    labels = set(_labels(instructions))
    state = _state_of_any_values()
    for instruction in instructions:
        if instruction.address in labels:
            state = _state_of_any_values()
        if call := _advance(state, instruction):
            if instruction.address + instruction.size == return_address:
                return Point(state, call)
            state = _state_of_any_values()
        elif _may_store(instruction):
            _forget_loads(state)
    return None


def _name(instruction: Instruction) -> str:
    return instruction.mnemonic.rpartition(" ")[2]


def _labels(instructions: list[Instruction]) -> Iterator[int]:
    for instruction in instructions:
        if instruction.operands.startswith("0x") and _name(instruction).startswith(("j", "loop")):
            yield int(instruction.operands, 16)


def _advance(state: State, instruction: Instruction) -> Transfer | None:
    if _name(instruction) != "call":
        state.step(instruction)
        return None
    (operand,) = operands_of(instruction.operands) or (None,)
    if operand and operand.constant is not None:
        call = _transfer(state, plus(FILE, operand.constant), 0)
    else:
        held = operand and state.read(operand, instruction)
        call = _transfer(state, held.value if held else None, 0)
    state.forget_callees_own()
    return call


def _transfer(state: State, target: Value | None, pushed_bytes: int) -> Transfer:
    on_stack = range(MAX_ARGUMENTS - len(ARGUMENT_REGISTERS))
    slots = (state.top_of_stack(pushed_bytes + WORD * number) for number in on_stack)
    arguments = (
        *map(state.registers.get, ARGUMENT_REGISTERS),
        *(state.slots.get(slot) if slot and state.is_private(slot) else None for slot in slots),
    )
    return Transfer(target, arguments)


def _never_returns(code: Code, instruction: Instruction) -> bool:
    """The code after such a call belongs to other paths."""
    if _name(instruction) != "call" or not instruction.operands.startswith("0x"):
        return False
    callee = code.elf.behind_plt(int(instruction.operands, 16))
    return callee is not None and callee.name in _NO_RETURN


def _state_at_entry() -> State:
    given = [Held(Value("given", number)) for number in range(MAX_ARGUMENTS)]
    registers = dict(zip(ARGUMENT_REGISTERS, given, strict=False))
    slots = {Slot(FRAME, WORD * n): held for n, held in enumerate(given[len(registers) :])}
    return State({**registers, RSP: Held(plus(FRAME, -WORD))}, slots)


def _state_of_any_values() -> State:
    registers = {register: Held(Value("given", -1 - register)) for register in REGISTERS}
    return State({**registers, RSP: Held(Value("stack", -1))}, {})


def _may_be_switch(instruction: Instruction) -> bool:
    return _name(instruction) == "jmp" and not (
        "rip" in instruction.operands or instruction.operands.startswith("0x")
    )


def _may_store(instruction: Instruction) -> bool:
    first = operands_of(instruction.operands)[:1]
    return bool(first and first[0].address) and _name(instruction) not in ("push", "cmp", "test")


def _forget_loads(state: State) -> None:
    """What was loaded before a store may no longer be where it came from."""

    def is_loaded(held: Held) -> bool:
        base = split(held.value)[0]
        return base is not None and base.kind == "loaded"

    state.registers = {key: held for key, held in state.registers.items() if not is_loaded(held)}
    state.slots = {key: held for key, held in state.slots.items() if not is_loaded(held)}
