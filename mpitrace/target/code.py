"""The machine code of an x86-64 ELF file, function by function."""

import struct
from functools import cached_property
from typing import NamedTuple

import capstone
import numpy as np
from numpy.typing import NDArray

from mpitrace.target.elf import ElfError, ElfFile

# How GNU ld, gold and lld all encode .eh_frame_hdr: version 1, with 32-bit entries.
_UNWIND_INDEX = b"\x01\x1b\x03\x3b"
_MAX_FUNCTION_BYTES = 256 << 10
_MAX_DECODED_BYTES = 8 << 20


class Instruction(NamedTuple):
    """In Intel's syntax."""

    address: int
    size: int
    mnemonic: str
    operands: str


class Code:
    """Takes and gives virtual addresses. Every method may raise ElfError."""

    def __init__(self, elf: ElfFile) -> None:
        self.elf = elf
        self._decoder = capstone.Cs(capstone.CS_ARCH_X86, capstone.CS_MODE_64)
        self._decoded_bytes = 0

    def read(self, address: int, size: int) -> bytes:
        offset = self.elf.file_offset(address)
        if offset is None:
            raise ElfError("an address lies outside the file")
        return self.elf.read(offset, size)

    def function_at(self, address: int) -> range:
        """The extent that the unwind table gives. A compiler's cold part has one of its own."""
        base, starts, entries = self._unwind_index
        row = int(np.searchsorted(starts, address - base, side="right")) - 1
        if row >= 0:
            start, entry = base + int(starts[row]), base + int(entries[row])
            relative_start, size = struct.unpack("<iI", self.read(entry + 8, 8))
            if entry + 8 + relative_start == start and address < start + size:
                return range(start, start + size)
        raise ElfError("a function has no unwind information")

    def decode(self, function: range) -> list[Instruction]:
        """Refuses a function that is not instructions from its first byte to its last."""
        self._decoded_bytes += len(function)
        if len(function) > _MAX_FUNCTION_BYTES or self._decoded_bytes > _MAX_DECODED_BYTES:
            raise ElfError("there is too much code to decode")
        if self.elf.file_offset(function.start, is_code=True) is None:
            raise ElfError("a function lies outside the code")
        text = self.read(function.start, len(function))
        found = list(map(Instruction._make, self._decoder.disasm_lite(text, function.start)))
        if not found or found[-1].address + found[-1].size != function.stop:
            raise ElfError("a function holds an unknown instruction")
        return found

    @cached_property
    def _unwind_index(self) -> tuple[int, NDArray[np.int32], NDArray[np.int32]]:
        """Its own address, and from there, each function's start and its entry in .eh_frame."""
        base = self.elf.unwind_index_address()
        if base is None or self.read(base, 4) != _UNWIND_INDEX:
            raise ElfError("the file has no index of its unwind table")
        (count,) = struct.unpack("<I", self.read(base + 8, 4))
        table = np.frombuffer(self.read(base + 12, 8 * count), "<i4")
        return base, table[::2].copy(), table[1::2]
