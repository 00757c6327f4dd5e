"""What a library's handles say about themselves, for BPF, which cannot ask the library."""

import re
from dataclasses import dataclass
from functools import cache
from typing import Literal, NamedTuple

from mpitrace.bundle import bundle_root, read_defines
from mpitrace.target.elf import ElfFile, SymbolTable

ABI = read_defines("record/mpitrace_abi.h")
_OPEN_MPI_SIZE_AT = 24
_OPEN_MPI_KNOWN_SIZES = {"ompi_mpi_char": 1, "ompi_mpi_short": 2, "ompi_mpi_double": 8}

# MPICH's other predefined types have their size in the handle.
_MPICH_PAIRS = dict(enumerate((8, 12, 12, 6, 20), 0x8C000000))
# Each run of the standard ABI's handles, from its first. Fortran's kinds are the usual ones.
_STANDARD_RUNS = {
    0x201: (8, 8, 8),
    0x207: (1, 2, 4, 8, 8, 2, 4, 8, 8, 4),
    0x212: (8, 8, 8),
    0x216: (16, 16, 4, 4, 4, 8, 8, 16, 1),
    0x220: (16,),
    0x224: (32, 32),
    0x228: (8, 12, 12, 8, 6, 20),
    0x230: (8, 16, 8),
    0x238: (1, 1),
    0x23C: (4,),
}
_STANDARD_FIXED_WIDTHS = (*range(0x240, 0x260), *range(0x2C0, 0x2F0))

TYPE_SIZES = {
    **_MPICH_PAIRS,
    **{first + n: size for first, run in _STANDARD_RUNS.items() for n, size in enumerate(run)},
    **{handle: 1 << (handle >> 3 & 7) for handle in _STANDARD_FIXED_WIDTHS},
}


@dataclass(frozen=True, slots=True)
class Handles:
    family: Literal["MPICH", "OPEN_MPI", "STANDARD_ABI"]
    # For Open MPI, the addresses of the variables that hold them, relative to file offset 0.
    world: int
    no_op: int
    # Where a datatype's size is, from its handle; 0 if that is not known.
    type_size_at: int = 0


STANDARD_ABI = Handles("STANDARD_ABI", ABI["STANDARD_ABI_COMM_WORLD"], ABI["STANDARD_ABI_NO_OP"])
_MPICH = Handles("MPICH", ABI["MPICH_COMM_WORLD"], ABI["MPICH_NO_OP"])


class Predefined(NamedTuple):
    open_mpi_symbol: str
    mpich: int
    standard_abi: int


@cache
def predefined() -> dict[str, Predefined]:
    """The handles of predefined.def, by name."""
    text = (bundle_root() / "share/record/predefined.def").read_text()
    rows = re.findall(r"^HANDLE\((\w+), (\w+), (\w+), (\w+)\)$", text, re.M)
    return {name: Predefined(symbol, int(a, 0), int(b, 0)) for name, symbol, a, b in rows}


def read_handles(elf: ElfFile, table: SymbolTable) -> Handles | None:
    open_mpi = (ABI["OPEN_MPI_COMM_WORLD_SYMBOL"], ABI["OPEN_MPI_NO_OP_SYMBOL"])
    wanted = (ABI["MPICH_SYMBOL"], "PMPI_Init", *open_mpi)
    symbols = table.starting_with(*wanted, *_OPEN_MPI_KNOWN_SIZES)
    addresses = {symbol.name: symbol.address for symbol in symbols if symbol.defined}
    is_mpich, code, world, no_op = map(addresses.get, wanted)
    code_offset = code and elf.file_offset(code)
    if not (code and code_offset and world and no_op):
        return _MPICH if is_mpich else None

    def size_of(name: str) -> int | None:
        offset = elf.file_offset(addresses.get(name, 0) + _OPEN_MPI_SIZE_AT + 7)
        return offset and int.from_bytes(elf.read(max(offset - 7, 0), 8), "little")

    # The layout is private, and differs in a build for debugging.
    is_as_known = all(size_of(name) == size for name, size in _OPEN_MPI_KNOWN_SIZES.items())
    shift = code_offset - code
    return Handles("OPEN_MPI", world + shift, no_op + shift, _OPEN_MPI_SIZE_AT * is_as_known)
