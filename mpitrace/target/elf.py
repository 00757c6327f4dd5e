"""The symbols of an ELF file that anyone may have written.

A rank maps some 150 files and all are searched, so tables are read whole, as arrays.
"""

import os
import re
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

_MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
_MAX_TABLE_BYTES = 64 << 20
_MAX_NAME_BYTES = 256
_MAX_MATCHES = 100_000


def _structure(itemsize: int, /, **members: tuple[int, str]) -> np.dtype[np.void]:
    """Of the members that we read, each given by its offset and its type."""
    offsets, formats = zip(*members.values(), strict=True)
    return np.dtype(
        {"names": list(members), "formats": formats, "offsets": offsets, "itemsize": itemsize}
    )


_HEADER = _structure(
    64, segments_at=(32, "<u8"), sections_at=(40, "<u8"), segments=(56, "<u2"), sections=(60, "<u2")
)
_SECTION = _structure(
    64, type=(4, "<u4"), flags=(8, "<u8"), offset=(24, "<u8"), size=(32, "<u8"), link=(40, "<u4")
)
_SEGMENT = _structure(
    56, type=(0, "<u4"), flags=(4, "<u4"), offset=(8, "<u8"), address=(16, "<u8"), size=(32, "<u8")
)
_EXTENT = _structure(56, type=(0, "<u4"), flags=(4, "<u4"), address=(16, "<u8"), size=(40, "<u8"))
_SYMBOL = _structure(
    24, name=(0, "<u4"), info=(4, "u1"), section=(6, "<u2"), address=(8, "<u8"), size=(16, "<u8")
)
_RELOCATION = np.dtype([("slot", "<u8"), ("type", "<u4"), ("symbol", "<u4"), ("addend", "<i8")])
_PROGBITS, _SYMTAB, _RELA, _DYNAMIC, _DYNSYM = 1, 2, 4, 6, 11
_GNU_EH_FRAME = 0x6474E550
_PLT_STUB = re.compile(rb"(?s)(?:\xf3\x0f\x1e\xfa)?\xf2?\xff\x25(....)")
_MAX_DYNAMIC_BYTES = 1 << 14
_ALLOCATED = 2
_LOAD, _EXECUTABLE, _WRITABLE = 1, 1, 2
_FUNCTION = 2
_MACHINE_AT, _AARCH64 = 18, b"\xb7\0"


class ElfError(ValueError):
    """The file is not ELF, is damaged, or is past our limits."""


class MpiLimitError(ElfError):
    """The file has more that is MPI's than we take."""


class Symbol(NamedTuple):
    name: str
    defined: bool
    is_function: bool
    is_global: bool
    address: int
    size: int


class SymbolTable:
    def __init__(self, entries: NDArray[np.void], names: bytes) -> None:
        self._numbered = entries
        is_named = entries["name"] < len(names)
        self._entries = entries if is_named.all() else entries[is_named]
        self._names = names

    def starting_with(self, *prefixes: str) -> Iterator[Symbol]:
        present = [prefix for prefix in map(str.encode, prefixes) if prefix in self._names]
        if not present:
            return iter(())
        names = np.frombuffer(self._names, np.uint8)
        wanted = np.zeros(len(self._entries), bool)
        for prefix in present:
            rows = np.arange(len(self._entries))
            for position, letter in enumerate(prefix):
                found = names.take(self._entries["name"][rows] + position, mode="clip")
                rows = rows[found == letter]
            wanted[rows] = True
        if wanted.sum() > _MAX_MATCHES:
            raise MpiLimitError(f"more than {_MAX_MATCHES} symbols look like MPI's")
        return self._decoded(self._entries[wanted])

    def numbered(self, number: int) -> Symbol | None:
        return next(self._decoded(self._numbered[number : number + 1]), None)

    def _decoded(self, entries: NDArray[np.void]) -> Iterator[Symbol]:
        for start, info, section, address, size in entries.tolist():
            # A full symbol table spells out the version: MPI_Send@@V2.
            name = re.split(rb"[\0@]", self._names[start : start + _MAX_NAME_BYTES], maxsplit=1)[0]
            yield Symbol(
                name.decode(errors="replace"),
                defined=section != 0,
                is_function=info & 0xF == _FUNCTION,
                is_global=info >> 4 != 0,
                address=address,
                size=size,
            )


class ElfFile:
    """Reads with pread, since a mapped file that its owner truncates would kill us."""

    def __init__(self, fd: int) -> None:
        self._fd = fd
        if os.pread(fd, len(_MAGIC), 0) != _MAGIC:
            raise ElfError("not a 64-bit, little-endian ELF file")
        self._header = self._table(_HEADER, 0, 1)[0]
        self._sections = self._table(
            _SECTION, int(self._header["sections_at"]), int(self._header["sections"])
        )

    def read(self, offset: int, size: int) -> bytes:
        if size > _MAX_TABLE_BYTES or offset >= 1 << 62:
            raise ElfError(f"a table is larger than {_MAX_TABLE_BYTES >> 20} MiB or out of range")
        data = os.pread(self._fd, size, offset)
        if len(data) < size:
            raise ElfError("the file is cut short")
        return data

    @property
    def is_aarch64(self) -> bool:
        return self.read(_MACHINE_AT, 2) == _AARCH64

    def dynamic_symbols(self) -> SymbolTable:
        return self._symbols(_DYNSYM)

    def dynamic_tables(self) -> tuple[bytes, bytes, bytes]:
        """The sections .dynsym, .dynamic and .dynstr, each empty if the file lacks it."""
        symbols, names = self._symbol_sections(_DYNSYM)
        found = self._sections[self._sections["type"] == _DYNAMIC].tolist()
        _, _, offset, size, _ = found[0] if found else (0,) * 5
        return symbols, self.read(offset, min(size, _MAX_DYNAMIC_BYTES)), names

    def all_symbols(self) -> SymbolTable:
        """The full table, or in a stripped file the dynamic one."""
        return self._symbols(_SYMTAB if _SYMTAB in self._sections["type"] else _DYNSYM)

    def file_offset(self, address: int, is_code: bool = False) -> int | None:
        for _, flags, offset, start, size in self._segments:
            if start <= address < start + size and (flags & _EXECUTABLE or not is_code):
                return int(address - start + offset)
        return None

    def address_of(self, offset: int) -> int:
        for _, _, start, address, size in self._segments:
            if start <= offset < start + size:
                return int(offset - start + address)
        raise ElfError("an offset lies outside the segments")

    def code_shift(self, offset: int) -> int:
        """Address minus offset, in the segment of code that is mapped from a page's offset."""
        for _, flags, start, address, size in self._segments:
            if flags & _EXECUTABLE and offset < start + size:
                return int(address - start)
        raise ElfError("an offset lies outside the code")

    def writable_data(self) -> range | None:
        """The addresses of the largest writable segment, with the part that starts as zeros."""
        spans = [
            range(address, address + size)
            for kind, flags, address, size in self._program_headers(_EXTENT).tolist()
            if kind == _LOAD and flags & _WRITABLE and address + size < 1 << 47
        ]
        return max(spans, key=len, default=None)

    def unwind_index_address(self) -> int | None:
        return next((segment[3] for segment in self._segments_of(_GNU_EH_FRAME)), None)

    def behind_plt(self, address: int) -> Symbol | None:
        """The function that an x86-64 PLT stub stands for; None if `address` is no stub."""
        slot = self.plt_slot(address)
        return None if slot is None else self.symbol_for_slot(slot)

    def plt_slot(self, address: int) -> int | None:
        """The address that an x86-64 PLT stub jumps through; None if `address` is no stub."""
        offset = self.file_offset(address, is_code=True)
        stub = None if offset is None else _PLT_STUB.match(self.read(offset, 11))
        if stub is None:
            return None
        return address + stub.end() + int.from_bytes(stub[1], "little", signed=True)

    def symbol_for_slot(self, address: int) -> Symbol | None:
        """The symbol whose address the loader writes to a slot of the global offset table."""
        relocations, table = self._relocations
        numbers = relocations["symbol"][relocations["slot"] == address % (1 << 64)].tolist()
        return table.numbered(numbers[0]) if numbers else None

    def constants(self) -> bytes:
        """The largest read-only sections, among which are the string literals."""
        kinds = self._sections
        sections = kinds[(kinds["type"] == _PROGBITS) & (kinds["flags"] & 7 == _ALLOCATED)]
        largest = sorted(sections.tolist(), key=lambda section: -section[3])[:3]
        return b"".join(self.read(at, min(size, 16 << 20)) for _, _, at, size, _ in largest)

    @cached_property
    def _segments(self) -> list[tuple[int, int, int, int, int]]:
        return self._segments_of(_LOAD)

    def _program_headers(self, dtype: np.dtype[np.void]) -> NDArray[np.void]:
        count = min(int(self._header["segments"]), 64)
        return self._table(dtype, int(self._header["segments_at"]), count)

    def _segments_of(self, kind: int) -> list[tuple[int, int, int, int, int]]:
        segments = self._program_headers(_SEGMENT)
        return list(segments[segments["type"] == kind].tolist())

    @cached_property
    def _relocations(self) -> tuple[NDArray[np.void], SymbolTable]:
        sections = self._sections[self._sections["type"] == _RELA][:4].tolist()
        tables = [
            self._table(_RELOCATION, offset, size // _RELOCATION.itemsize)
            for _, _, offset, size, _ in sections
        ]
        every = np.concatenate([np.zeros(0, _RELOCATION), *tables])
        return every[every["symbol"] != 0], self.dynamic_symbols()

    def _table(self, dtype: np.dtype[np.void], offset: int, count: int) -> NDArray[np.void]:
        return np.frombuffer(self.read(offset, count * dtype.itemsize), dtype)

    def _symbols(self, kind: int) -> SymbolTable:
        entries, names = self._symbol_sections(kind)
        return SymbolTable(np.frombuffer(entries, _SYMBOL), names)

    def _symbol_sections(self, kind: int) -> tuple[bytes, bytes]:
        tables = self._sections[self._sections["type"] == kind].tolist()
        if not tables:
            return b"", b""
        _, _, offset, size, link = tables[0]
        if link >= len(self._sections):
            raise ElfError("a symbol table has no names")
        _, _, names_offset, names_size, _ = self._sections[link].item()
        entries = self.read(offset, size - size % _SYMBOL.itemsize)
        return entries, self.read(names_offset, names_size)
