"""Where probes see an x86-64 function return, without touching its stack.

A uretprobe replaces the return address, which kills a program that unwinds through the call or
switches stacks in it. Nothing outside a process can show that it never will: a callback, a signal
handler or a library that is loaded later is enough. A probe on the function's own `ret` is safe,
but the kernel single-steps it, at ten times the cost of a branch, which it emulates. So where we
can, we probe the branches that lead straight to the `ret`.
"""

import contextlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from mpitrace.target.catalogue import Function
from mpitrace.target.code import Code, Instruction
from mpitrace.target.elf import ElfError, ElfFile
from mpitrace.target.epilogue import Epilogue
from mpitrace.target.names import call_name

# By their number in the opcode, so that flipping the lowest bit negates one.
_CONDITIONS = {
    f"j{name}": number
    for number, name in enumerate(
        ("o", "no", "b", "ae", "e", "ne", "be", "a", "s", "ns", "p", "np", "l", "ge", "le", "g")
    )
}
_NEVER_RETURN = ("__stack_chk_fail", "__assert_fail", "abort", "exit", "_Unwind_Resume")
_ENDS_A_BLOCK = ("jmp", "ret", "ud2", "hlt", "int3")
_THROUGH_GOT = re.compile(r"qword ptr \[rip ([+-]) (0x[\da-f]+)\]")
_STACK_CANARY = "fs:[0x28]"
# The kernel refuses to probe an instruction with one of these prefixes.
_BAD_PREFIXES = b"\x26\x2e\x36\x3e\x66\xf0"
_LONGEST_EPILOGUE = 32
_MAX_PARTS = 32
_MAX_EXITS = 64


class Exit(NamedTuple):
    """A place in the file. The function is about to return if `condition` holds there."""

    offset: int
    epilogue: Epilogue
    single_stepped: bool
    # That of a conditional jump, or None for always.
    condition: int | None = None


class Exits(NamedTuple):
    """Of one function. One of `points` is passed whenever it returns."""

    points: tuple[Exit, ...]
    # Whether it may jump to another MPI function, whose probe then fires within the same call.
    forwards: bool


def find_exits(
    elf: ElfFile, functions: Iterable[Function], catalogue: Iterable[Function]
) -> dict[int, Exits | None]:
    """By the offset of each entry. None for a function that may leave by a way we cannot follow."""
    code = Code(elf)
    parts: dict[range, _Part] = {}
    probed = {elf.address_of(each.inner.offset): each.name for each in catalogue if each.inner}
    found: dict[int, Exits | None] = {}
    for function in functions:
        found[function.entry.offset] = None
        with contextlib.suppress(ElfError):
            body = _Body(code, parts, function)
            names = {probed[at] for part in body.parts for at in probed.keys() & part.rows.keys()}
            found[function.entry.offset] = Exits(body.exits(), bool(names - {function.name}))
    return found


class _Part:
    """The code that one entry of the unwind table covers."""

    def __init__(self, code: Code, extent: range) -> None:
        self.instructions = code.decode(extent)
        self.rows = {each.address: row for row, each in enumerate(self.instructions)}
        self.returns: list[int] = []
        self.jumps: list[int] = []
        for row, each in enumerate(self.instructions):
            mnemonic = _without_prefix(each)
            if mnemonic == "ret":
                self.returns.append(row)
            elif mnemonic.startswith(("j", "loop")):
                self.jumps.append(row)
        self.first_row = int(self.instructions[0].mnemonic == "endbr64")


class _Place(NamedTuple):
    part: _Part
    row: int

    @property
    def instruction(self) -> Instruction:
        return self.part.instructions[self.row]

    @property
    def previous(self) -> "_Place":
        return _Place(self.part, self.row - 1)

    def lead_up(self, length: int) -> list[Instruction]:
        return self.part.instructions[max(self.row - length, 0) : self.row]


class _Body:
    """A function, with its cold parts and the functions that it jumps to. Raises ElfError."""

    def __init__(self, code: Code, known_parts: dict[range, _Part], function: Function) -> None:
        self._code = code
        self._known_parts = known_parts
        self._name = function.name
        self.parts: list[_Part] = []
        self._targets: dict[_Place, _Place] = {}
        self._sources: defaultdict[_Place, list[_Place]] = defaultdict(list)
        # A probe has one condition, so it cannot serve both ways out of a jump.
        self._ambiguous: set[int] = set()
        self._place_at(code.elf.address_of(function.entry.offset))
        for part in self.parts:
            for jump in (_Place(part, row) for row in part.jumps):
                if (address := self._destination(jump, part)) is not None:
                    self._targets[jump] = self._place_at(address, near=part)
                    self._sources[self._targets[jump]].append(jump)

    def exits(self) -> tuple[Exit, ...]:
        while True:
            exits: list[Exit] = []
            for place in (_Place(part, row) for part in self.parts for row in part.returns):
                covering = self._cover(place, Epilogue(), _LONGEST_EPILOGUE)
                if covering is None or len(exits) > _MAX_EXITS:
                    raise ElfError("a return cannot be probed")
                exits += covering
            uses = Counter(each.offset for each in exits)
            twice = {offset for offset, count in uses.items() if count > 1} - self._ambiguous
            if not twice:
                return tuple(exits)
            self._ambiguous |= twice

    def _place_at(self, address: int, near: _Part | None = None) -> _Place:
        if near and address in near.rows:
            return _Place(near, near.rows[address])
        extent = self._code.function_at(address)
        if extent not in self._known_parts:
            self._known_parts[extent] = _Part(self._code, extent)
        part = self._known_parts[extent]
        if part not in self.parts:
            self.parts.append(part)
        # A jump into the middle of an instruction shows that we have decoded data.
        if address not in part.rows or len(self.parts) > _MAX_PARTS:
            raise ElfError("a jump cannot be followed")
        return _Place(part, part.rows[address])

    def _destination(self, jump: _Place, part: _Part) -> int | None:
        """None for a `switch`, and for a jump to the same MPI function in another file."""
        instruction = jump.instruction
        if instruction.operands.startswith("0x"):
            address = int(instruction.operands, 16)
            symbol = None if address in part.rows else self._code.elf.behind_plt(address)
            if symbol is None:
                return address
        elif slot := _THROUGH_GOT.fullmatch(instruction.operands):
            distance = int(slot[1] + slot[2], 16)
            symbol = self._code.elf.symbol_for_slot(
                instruction.address + instruction.size + distance
            )
        elif _is_switch(jump):
            return None
        else:
            symbol = None
        if symbol and symbol.defined and symbol.is_function:
            return symbol.address
        if symbol and call_name(symbol.name) == self._name:
            return None
        raise ElfError("a function leaves by a jump to an unknown place")

    def _cover(self, place: _Place, epilogue: Epilogue, reach: int) -> list[Exit] | None:
        """Probes of which one fires whenever the function passes `place`."""
        earlier = self._cover_ways_in(place, epilogue, reach) if reach else None
        if earlier is None and self._can_probe(place):
            return [Exit(self._offset(place), epilogue, single_stepped=True)]
        return earlier

    def _cover_ways_in(self, place: _Place, epilogue: Epilogue, reach: int) -> list[Exit] | None:
        if place.row <= place.part.first_row:
            return None
        jumps = self._sources.get(place, [])
        exits = [self._probe_jump(jump, epilogue, is_taken=True) for jump in jumps]
        previous = place.previous
        if self._is_dead_end(previous):
            # With no jump to it either, it is padding, or a `switch` leads here.
            if not jumps and place.instruction.mnemonic != "nop":
                return None
        elif previous in self._targets:
            exits.append(self._probe_jump(previous, epilogue, is_taken=False))
        else:
            longer = epilogue.before(previous.instruction)
            covering = longer and self._cover(previous, longer, reach - 1)
            if covering is None or (
                not covering and not jumps and place.instruction.mnemonic != "nop"
            ):
                return None
            exits += covering
        return None if None in exits else list(filter(None, exits))

    def _probe_jump(self, jump: _Place, epilogue: Epilogue, is_taken: bool) -> Exit | None:
        mnemonic, offset = jump.instruction.mnemonic, self._offset(jump)
        if offset in self._ambiguous or not self._can_probe(jump):
            return None
        if mnemonic == "jmp":
            return Exit(offset, epilogue, single_stepped=False)
        # In a loop, such as one that polls for a message, the probe would fire on every turn.
        if mnemonic not in _CONDITIONS or self._is_in_loop(jump):
            return None
        return Exit(offset, epilogue, False, _CONDITIONS[mnemonic] ^ (not is_taken))

    def _is_in_loop(self, jump: _Place) -> bool:
        # In a static program, nothing shows that the call behind this check never returns.
        if any(_STACK_CANARY in each.operands for each in jump.lead_up(3)):
            return False
        seen, waiting = set(), list(self._successors(jump))
        while waiting:
            place = waiting.pop()
            if place not in seen:
                seen.add(place)
                waiting += self._successors(place)
        return jump in seen

    def _successors(self, place: _Place) -> Iterator[_Place]:
        if place in self._targets:
            yield self._targets[place]
        if not self._is_dead_end(place) and place.row + 1 < len(place.part.instructions):
            yield _Place(place.part, place.row + 1)

    def _is_dead_end(self, place: _Place) -> bool:
        """Whether the instruction never goes on to the next."""
        instruction = place.instruction
        if instruction.mnemonic == "call" and instruction.operands.startswith("0x"):
            symbol = self._code.elf.behind_plt(int(instruction.operands, 16))
            return symbol is not None and symbol.name in _NEVER_RETURN
        return _without_prefix(instruction) in _ENDS_A_BLOCK

    def _can_probe(self, place: _Place) -> bool:
        """Another tracer may have a uretprobe at a function's start, which would hit us too."""
        instruction = place.instruction
        return (
            place.row > place.part.first_row
            and instruction.mnemonic not in ("nop", "endbr64")
            and self._code.read(instruction.address, 1) not in _BAD_PREFIXES
        )

    def _offset(self, place: _Place) -> int:
        offset = self._code.elf.file_offset(place.instruction.address, is_code=True)
        if offset is None:
            raise ElfError("a function lies outside the code")
        return offset


def _without_prefix(instruction: Instruction) -> str:
    return instruction.mnemonic.rpartition(" ")[2]


def _is_switch(jump: _Place) -> bool:
    """A table holds distances, which are added to its address, or else whole addresses."""
    _, _, mnemonic, target = jump.instruction
    writers = (
        each for each in reversed(jump.lead_up(12)) if each.operands.startswith(f"{target},")
    )
    last_write = next(writers, None)
    is_sum = last_write is not None and last_write.mnemonic == "add"
    return is_sum or mnemonic.startswith("notrack") or bool(re.search(r"\[\w+\*8 ", target))
