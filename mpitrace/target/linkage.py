"""What an ELF file tells the loader: its unwind table's index, and its slots for functions."""

import re
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from mpitrace.target import elf
from mpitrace.target.elf import ElfError, ElfFile, Symbol

_RELOCATION = np.dtype([("slot", "<u8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<i8")])
_RELA = 4
_PLT_STUB = re.compile(rb"(?s)(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25(....)")
_GNU_EH_FRAME = 0x6474E550


class LinkedFile(ElfFile):
    def address_of(self, offset: int) -> int:
        for _, _, start, address, size in self._segments:
            if start <= offset < start + size:
                return int(offset - start + address)
        raise ElfError("an offset lies outside the segments")

    @property
    def unwind_index_address(self) -> int | None:
        count = min(int(self._header["segments"]), 64)
        segments = self._table(elf._SEGMENT, int(self._header["segments_at"]), count)
        return next(iter(segments["address"][segments["type"] == _GNU_EH_FRAME].tolist()), None)

    def behind_plt(self, address: int) -> Symbol | None:
        """The function that an x86-64 PLT stub stands for; None if `address` is no stub."""
        offset = self.file_offset(address, is_code=True)
        stub = None if offset is None else _PLT_STUB.match(self.read(offset, 11))
        if stub is None:
            return None
        return self.symbol_for_slot(
            address + stub.end() + int.from_bytes(stub[1], "little", signed=True)
        )

    def symbol_for_slot(self, address: int) -> Symbol | None:
        """The symbol whose address the loader writes to a slot of the global offset table."""
        relocations, table = self._relocations
        numbers = relocations["symbol"][relocations["slot"] == address % (1 << 64)].tolist()
        if not numbers or numbers[0] >= len(table._entries):
            return None
        start, info, section, address, size = table._entries[numbers[0]].item()
        name = re.split(rb"\0", table._names[start : start + 256], maxsplit=1)[0]
        return Symbol(
            name.decode(errors="replace"), section != 0, info & 15 == 2, True, address, size
        )

    @cached_property
    def _relocations(self) -> tuple[NDArray[np.void], elf.SymbolTable]:
        sections = self._sections[self._sections["type"] == _RELA][:4].tolist()
        tables = [
            self._table(_RELOCATION, offset, size // _RELOCATION.itemsize)
            for _, _, offset, size, _ in sections
        ]
        every = np.concatenate([np.zeros(0, _RELOCATION), *tables])
        return every[every["symbol"] != 0], self.dynamic_symbols()
