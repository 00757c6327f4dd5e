"""What one x86-64 instruction does to what is known of the registers and the stack.

Only copies, loads and additions of a constant are followed. Whatever else an instruction may
write becomes unknown.
"""

import re
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, NamedTuple, TypeVar

from mpitrace.target.code import Instruction

# In the order of their DWARF numbers.
RAX, RDX, RCX, RBX, RSI, RDI, RBP, RSP, R8, R9, R10, R11 = range(12)
REGISTERS = range(16)
ARGUMENT_REGISTERS = (RDI, RSI, RDX, RCX, R8, R9)
SCRATCH_REGISTERS = (*ARGUMENT_REGISTERS, RAX, R10, R11)
WORD = 8
_MAX_DEPTH = 6
_MAX_SLOTS = 64

_Place = TypeVar("_Place")


class Value(NamedTuple):
    """`number`, by kind:

    given     which argument it is; a negative one stands for another register's first value
    stack     an origin of addresses: the instruction that last moved rsp by an unknown amount
    file      the origin of the file's addresses
    sum       what is added to `base`, or a constant if there is none
    loaded    the offset from `base` that it was loaded from
    case      the address of the jump table that it came from
    """

    kind: Literal["given", "stack", "file", "sum", "loaded", "case"]
    number: int = 0
    base: "Value | None" = None


class Held(NamedTuple):
    value: Value
    # How many of its low bytes are there.
    width: int = WORD


class Slot(NamedTuple):
    origin: Value
    offset: int


class Address(NamedTuple):
    base: int | None
    is_indexed: bool
    offset: int


class Operand(NamedTuple):
    width: int
    register: int | None = None
    address: Address | None = None
    constant: int | None = None


FILE = Value("file")
# Where the stack pointer stood before the call, and so the first argument that is on the stack.
FRAME = Value("stack")
_RIP, _ELSEWHERE = -1, -2

_NAMES = {"ah": (RAX, 1), "dh": (RDX, 1), "ch": (RCX, 1), "bh": (RBX, 1), "rip": (_RIP, 8)}
for _number, _stem in enumerate(("ax", "dx", "cx", "bx", "si", "di", "bp", "sp")):
    _low = _stem.removesuffix("x") + "l"
    _spellings = (f"r{_stem}", f"e{_stem}", _stem, _low)
    _NAMES |= {name: (_number, WORD >> n) for n, name in enumerate(_spellings)}
for _number in REGISTERS[R8:]:
    _NAMES |= {f"r{_number}{end}": (_number, WORD >> n) for n, end in enumerate(("", *"dwb"))}
_WIDTHS = {"byte": 1, "word": 2, "dword": 4, "qword": 8, "xmmword": 16, "ymmword": 32}
_LARGEST_STORE = 4096
_NUMBER = re.compile(r"-?(0x[0-9a-f]+|[0-9])")
_MEMORY = re.compile(r"(?:(\w+) ptr )?(\w+:)?\[(.*)\].*")
_COPIES = frozenset({"mov", "movabs", "movsxd"})
_ONLY_READS = re.compile(r"cmp|test|bt|nop|endbr64|prefetch\w*|v?u?comis[sd]|v?ptest|j\w+")
_SWAPS = frozenset({"xchg", "xadd", "mulx"})
_UNNAMED_WRITES = {
    **dict.fromkeys(("cwd", "cdq", "cqo"), (RDX,)),
    **dict.fromkeys(("cbw", "cwde", "lahf", "xlatb", "xbegin", "cmpxchg"), (RAX,)),
    **dict.fromkeys(("mul", "div", "idiv", "rdtsc", "cmpxchg8b", "cmpxchg16b"), (RAX, RDX)),
    **dict.fromkeys(("rdtscp", "rdpmc", "rdpkru", "xgetbv", "syscall"), SCRATCH_REGISTERS),
    **dict.fromkeys(("pcmpistri", "pcmpestri", "vpcmpistri", "vpcmpestri"), (RCX,)),
    **dict.fromkeys(("pushfq", "popfq"), (RSP,)),
    "cpuid": (RAX, RBX, RCX, RDX),
    "enter": (RSP, RBP),
}
_STRING = re.compile(r"(movs|stos|lods|scas|cmps)[bwdq]")


@lru_cache(maxsize=1 << 14)
def operands_of(text: str) -> tuple[Operand, ...]:
    return tuple(map(_operand, text.split(", "))) if text else ()


def _operand(text: str) -> Operand:
    if text in _NAMES:
        register, width = _NAMES[text]
        return Operand(width, register)
    if _NUMBER.fullmatch(text):
        return Operand(WORD, constant=int(text, 0))
    memory = _MEMORY.fullmatch(text)
    if not memory:
        return Operand(0)
    size, segment, terms = memory.groups()
    base, is_indexed, offset = None, False, 0
    for term in terms.replace(" - ", " + -").split(" + "):
        if _NUMBER.fullmatch(term):
            offset = int(term, 0)
        elif base is None and term in _NAMES and _NAMES[term][1] == WORD:
            base = _NAMES[term][0]
        else:
            is_indexed = True
    address = Address(_ELSEWHERE if segment else base, is_indexed, offset)
    return Operand(_WIDTHS.get(size, _LARGEST_STORE), address=address)


def plus(value: Value | None, number: int) -> Value:
    base, offset = split(value) if value else (None, 0)
    return base if base and not offset + number else Value("sum", offset + number, base)


def split(value: Value) -> tuple[Value | None, int]:
    return (value.base, value.number) if value.kind == "sum" else (value, 0)


def _slot_at(address: Value | None) -> Slot | None:
    base, offset = split(address) if address else (None, 0)
    return Slot(base, offset) if base and base.kind == "stack" else None


def _depth(value: Value | None) -> int:
    return 1 + _depth(value.base) if value else 0


@dataclass(slots=True)
class State:
    """What the registers and the slots of the stack hold, on every path to one instruction."""

    registers: dict[int, Held]
    slots: dict[Slot, Held]
    # Slots whose address was taken: each starts a variable that others may write.
    exposed: frozenset[Slot] = frozenset()
    # The arguments of the next call, which may overwrite them.
    pushed: frozenset[Slot] = frozenset()

    def copy(self) -> "State":
        return State(self.registers.copy(), self.slots.copy(), self.exposed, self.pushed)

    def meet(self, other: "State") -> "State":
        """What holds whichever of the two paths was taken."""
        return State(
            _common(self.registers, other.registers),
            _common(self.slots, other.slots),
            self.exposed | other.exposed,
            self.pushed | other.pushed,
        )

    def read(self, operand: Operand, instruction: Instruction) -> Held | None:
        if operand.constant is not None:
            return Held(plus(None, operand.constant))
        if operand.register is not None:
            held = self.registers.get(operand.register)
        else:
            held = self._load(self._address(operand, instruction))
        if not held or operand.width not in (4, WORD):
            return None
        return held if held.width <= operand.width else Held(held.value, operand.width)

    def top_of_stack(self, offset: int = 0) -> Slot | None:
        pointer = self.registers.get(RSP)
        return _slot_at(pointer and plus(pointer.value, offset))

    def forget_callees_own(self) -> None:
        for slot in self.pushed:
            self.slots.pop(slot, None)
        self.pushed = frozenset()
        for register in SCRATCH_REGISTERS:
            self.registers.pop(register, None)

    def step(self, instruction: Instruction) -> None:
        """For any instruction but a call."""
        name = instruction.mnemonic.rpartition(" ")[2]
        if _only_reads(name):
            return
        operands = operands_of(instruction.operands)
        if name in _COPIES and len(operands) == 2:
            self._write(operands[0], self._copied(name, operands[1], instruction), instruction)
        elif name == "lea" and len(operands) == 2:
            address = self._address(operands[1], instruction, any_width=operands[0].width == 4)
            self._write(operands[0], address and Held(address), instruction)
        elif name in ("add", "sub", "xor") and len(operands) == 2:
            self._write(operands[0], self._computed(name, *operands, instruction), instruction)
        elif name == "push" and operands:
            held = self.read(operands[0], instruction)
            self._move_stack(-WORD)
            slot = self.top_of_stack()
            self._store(slot, WORD, held)
            if slot and slot in self.slots:
                self.pushed |= {slot}
        elif name in ("pop", "leave"):
            if name == "leave":
                self._write(Operand(WORD, RSP), self.registers.get(RBP), instruction)
            slot = self.top_of_stack()
            held = self.slots.get(slot) if slot else None
            self._move_stack(WORD)
            self._write(operands[0] if operands else Operand(WORD, RBP), held, instruction)
        elif name == "cdqe":
            self._write(Operand(4, RAX), self.registers.get(RAX), instruction)
        else:
            self._spoil(name, operands, instruction)

    def _spoil(self, name: str, operands: tuple[Operand, ...], instruction: Instruction) -> None:
        unnamed: tuple[int, ...] = _UNNAMED_WRITES.get(name, ())
        written = operands[: 2 if name in _SWAPS else 1]
        if name in ("mul", "div", "idiv") or (name == "imul" and len(operands) == 1):
            unnamed, written = (RAX, RDX), ()
        elif _STRING.fullmatch(name) and "xmm" not in instruction.operands:
            unnamed = (RAX, RCX, RSI, RDI)
        for operand in (*written, *(Operand(WORD, register) for register in unnamed)):
            self._write(operand, None, instruction)

    def _copied(self, name: str, source: Operand, instruction: Instruction) -> Held | None:
        if name == "movsxd" and source.address and source.address.is_indexed:
            table = self.registers.get(source.address.base or RAX)
            base, offset = split(table.value) if table else (None, 0)
            return Held(Value("case", offset)) if base == FILE else None
        return self.read(source, instruction)

    def _computed(
        self, name: str, left: Operand, right: Operand, instruction: Instruction
    ) -> Held | None:
        if name == "xor":
            return Held(plus(None, 0)) if left == right else None
        held = self.read(left, instruction)
        if held and right.constant is not None:
            number = right.constant - (right.constant >> 63 << 64) * (right.constant > 0)
            return Held(plus(held.value, number if name == "add" else -number), held.width)
        terms = (held, self.read(right, instruction))
        return next((term for term in terms if term and term.value.kind == "case"), None)

    def _address(
        self, operand: Operand, instruction: Instruction, any_width: bool = False
    ) -> Value | None:
        if operand.address is None:
            return None
        register, is_indexed, offset = operand.address
        if register == _RIP:
            return plus(FILE, instruction.address + instruction.size + offset)
        base = None if register is None else self.registers.get(register)
        if not base or (base.width < WORD and not any_width):
            return None
        address = plus(base.value, offset)
        if is_indexed:
            self._expose(address)
            return None
        return address

    def _load(self, address: Value | None) -> Held | None:
        if address is None or _depth(address) > _MAX_DEPTH:
            return None
        slot = _slot_at(address)
        if slot in self.slots:
            return self.slots[slot] if self.is_private(slot) else None
        base, offset = split(address)
        return Held(Value("loaded", offset, base))

    def is_private(self, slot: Slot) -> bool:
        """A variable's size is not known, so one that is exposed may reach the frame's top."""
        is_argument = slot.origin == FRAME and slot.offset >= 0
        return not any(
            origin == slot.origin
            and (offset == slot.offset if is_argument else offset <= slot.offset)
            for origin, offset in self.exposed
        )

    def _write(self, target: Operand, held: Held | None, instruction: Instruction) -> None:
        if held and target.width < held.width and split(held.value)[0]:
            held = Held(held.value, target.width)
        elif held and target.width == 4 and not split(held.value)[0]:
            held = Held(plus(None, held.value.number % (1 << 32)), held.width)
        if target.width < 4:
            held = None
        if held and target.register not in (RSP, RBP):
            self._expose(held.value)
        if target.register == RSP and not (held and _slot_at(held.value)):
            held = Held(Value("stack", instruction.address))
        if target.register is None:
            self._store(_slot_at(self._address(target, instruction)), target.width, held)
        elif held:
            self.registers[target.register] = held
        else:
            self.registers.pop(target.register, None)

    def _store(self, slot: Slot | None, width: int, held: Held | None) -> None:
        if slot is None:
            return
        for (origin, offset), old in list(self.slots.items()):
            if origin == slot.origin and -width < slot.offset - offset < old.width:
                del self.slots[Slot(origin, offset)]
        if held and len(self.slots) < _MAX_SLOTS:
            self.slots[slot] = Held(held.value, min(held.width, width))

    def _expose(self, address: Value) -> None:
        if (slot := _slot_at(address)) and self.is_private(slot):
            self.exposed |= {slot}

    def _move_stack(self, distance: int) -> None:
        if pointer := self.registers.get(RSP):
            self.registers[RSP] = Held(plus(pointer.value, distance))


@lru_cache(maxsize=2048)
def _only_reads(name: str) -> bool:
    return _ONLY_READS.fullmatch(name) is not None


def _common(ours: dict[_Place, Held], theirs: dict[_Place, Held]) -> dict[_Place, Held]:
    return {
        key: held if held.width <= other.width else other
        for key, held in ours.items()
        if (other := theirs.get(key)) and other.value == held.value
    }
