"""What prologue.py says of x86-64, for AArch64."""

from mpitrace.target.prologue import MAX_STACK_WORDS, Point, Read

_BTI_C = 0xD503245F
_LINK_REGISTER, _STACK_POINTER = 30, 31
_ARGUMENT_REGISTERS = range(8)


def entry_point(read: Read, start: int) -> Point:
    return _point(read, start + 4 * (_word(read, start) == _BTI_C))


def jump_target(read: Read, entry: Point) -> int | None:
    word = _word(read, entry.offset)
    return entry.offset + 4 * _signed(word, 26) if word >> 26 == 0b000101 else None


def leaves_the_file(read: Read, offset: int) -> bool:
    """A PLT stub starts with `adrp x16`."""
    return _word(read, entry_point(read, offset).offset) & 0x9F00001F == 0x90000010


def inner_point(read: Read, entry: Point) -> Point | None:
    """The second instruction, if the first is one that leaves the return address where it was."""
    word = _word(read, entry.offset)
    second = _point(read, entry.offset + 4)
    lowered = _bytes_pushed(word)
    if lowered is not None:
        fits = lowered % 8 == 0 and 0 <= lowered <= 8 * MAX_STACK_WORDS
        return second._replace(stack_words=lowered // 8) if fits else None
    is_arithmetic = word >> 26 & 7 == 0b100 or word >> 25 & 7 == 0b101
    is_comparison = word >> 24 & 0x3F in (0x2B, 0x31)
    written = word & 31
    if not is_arithmetic or written == _LINK_REGISTER:
        return None
    if written == _STACK_POINTER and not is_comparison:
        return None
    return second._replace(overwritten=frozenset({written}).intersection(_ARGUMENT_REGISTERS))


def _bytes_pushed(word: int) -> int | None:
    if word & 0xFFFFF01F == 0xD503201F:  # a hint, such as the one that signs the return address
        return 0
    if word & 0xFFC003E0 == 0xA98003E0:  # stp x, x, [sp, -N]!
        return -8 * _signed(word >> 15, 7)
    if word & 0xFFE00FE0 == 0xF8000FE0:  # str x, [sp, -N]!
        return -_signed(word >> 12, 9)
    if word & 0xFFC003FF == 0xD10003FF:  # sub sp, sp, N
        return word >> 10 & 0xFFF
    return None


def _point(read: Read, offset: int) -> Point:
    """The kernel emulates branches and `adrp`, and single-steps the rest."""
    word = _word(read, offset)
    is_branch = word >> 26 & 7 == 0b101 and word >> 24 != 0xD5
    return Point(offset, single_stepped=not (is_branch or word >> 24 & 0x1F == 0x10))


def _word(read: Read, offset: int) -> int:
    return int.from_bytes(read(offset, 4), "little")


def _signed(field: int, bits: int) -> int:
    return (field & (1 << bits) - 1) - (field >> bits - 1 & 1) * (1 << bits)
