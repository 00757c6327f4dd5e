"""What a call's argument words mean, which depends on the family of the rank's MPI library."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal

from mpitrace.bundle import bundle_root
from mpitrace.profile.operations import WORLD
from mpitrace.target.handles import ABI, TYPE_SIZES

_DEFINITIONS = (bundle_root() / "share/record/predefined.def").read_text()
_HANDLES = re.findall(r"^HANDLE\((\w+), (\w+), (\w+), (\w+)\)$", _DEFINITIONS, re.M)
_DATATYPES = re.findall(r"^DATATYPE\((\w+), (\d+)\)$", _DEFINITIONS, re.M)
_MPICH_BASIC_TYPE = 0x4C
_MPICH_COMPLETE_REQUEST = 0x6C
_LOW_HALF = 2**32 - 1


def signed(word: int, bits: int = 32) -> int:
    half = 1 << bits - 1
    return int((word + half) % (2 * half) - half)


@dataclass(frozen=True, slots=True)
class Words:
    """With its defaults, for a library of no known family."""

    family: Literal["MPICH", "OPEN_MPI", "STANDARD_ABI"] | None = None
    # The names of predefined handles.
    names: Mapping[int, str] = field(default_factory=dict)
    type_sizes: Mapping[int, int] = field(default_factory=dict)

    def name(self, word: int) -> str | None:
        return self.names.get(self.handle(word))

    def handle(self, word: int) -> int:
        return word if self.family in ("OPEN_MPI", "STANDARD_ABI") else word & _LOW_HALF

    def is_constant(self, name: str, word: int) -> bool:
        """Whether an int argument is this constant of `mpitrace_abi.h`."""
        return ABI.get(f"{self.family}_{name}") == signed(word)

    def has_bit(self, name: str, word: int) -> bool:
        return bool(ABI.get(f"{self.family}_{name}", 0) & word)

    def peer(self, rank: int) -> int | Literal["any"] | None:
        return rank if rank >= 0 else "any" if self.is_constant("ANY_SOURCE", rank) else None

    def size(self, count: int, datatype: int) -> int | None:
        handle = self.handle(datatype)
        is_basic = self.family == "MPICH" and handle >> 24 == _MPICH_BASIC_TYPE
        each = handle >> 8 & 0xFF if is_basic else self.type_sizes.get(handle)
        return count * each if each is not None and 0 <= count * each < 2**63 else None

    def is_done(self, request: int) -> bool:
        """Whether the handle is the null one, or one that stands for any completed request."""
        if self.family == "MPICH" and request >> 24 == _MPICH_COMPLETE_REQUEST:
            return True
        return self.name(request) in ("MPI_REQUEST_NULL", "COMPLETE_REQUEST")


@lru_cache(maxsize=1024)
def words_for(symbols: tuple[tuple[int, bytes], ...]) -> Words:
    """`symbols` is that section of the table."""
    values = {name.decode(errors="replace"): value for value, name in symbols}
    world = values.get(WORLD)
    if world is None:
        return Words()
    if world == ABI["MPICH_COMM_WORLD"]:
        names = {int(value, 16): name for name, _, value, _ in _HANDLES}
        return Words("MPICH", {**names, world: WORLD}, TYPE_SIZES)
    if world == ABI["STANDARD_ABI_COMM_WORLD"]:
        names = {int(value, 16): name for name, _, _, value in _HANDLES}
        return Words("STANDARD_ABI", {**names, world: WORLD}, TYPE_SIZES)
    names = {values[symbol]: name for name, symbol, _, _ in _HANDLES if symbol in values}
    sizes = {values[symbol]: int(size) for symbol, size in _DATATYPES if symbol in values}
    return Words("OPEN_MPI", {**names, world: WORLD}, sizes)
