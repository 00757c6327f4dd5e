"""The functions of an MPI library, read from its symbols."""

import bisect
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from mpitrace.target import prologue, prologue_aarch64
from mpitrace.target.components import Provider, provider_of
from mpitrace.target.elf import ElfFile, MpiLimitError, Symbol, SymbolTable
from mpitrace.target.handles import Handles, read_handles
from mpitrace.target.names import call_name

MAX_FUNCTIONS = 4096
# Fortran has three interfaces.
_MAX_BINDINGS = 4 * MAX_FUNCTIONS

_INIT_SYMBOLS = ("MPI_Init", "MPI_Init_thread", "MPI_Session_init")
_BINDING = re.compile(r"p?mpix?_\w+_|ompi_\w+_f")
_INTERNAL_PREFIXES = ("PMPI_", "MPIR_", "MPID", "MPII_", "MPIO", "ADIO", "ompi_", "mca_", "opal_")
_PRODUCTS = {
    "Intel MPI": b"Intel(R) MPI Library",
    "Open MPI": b"Open MPI v",
    "MVAPICH": b"MVAPICH",
    "MPICH": b"MPICH Version",
}
_INTEL_VERSION = re.compile(rb"\0(20\d\d\.\d{1,2})\.\d{1,2}\0")
_VERSION = re.compile(rb"\0([1-9]\d{0,3}(?:\.\d{1,3}){1,2}(?:(?:a|b|rc)\d)?)(?=\0)")


@dataclass(frozen=True, slots=True)
class Function:
    """One address. `inner` is for probes that must never meet a return probe."""

    name: str
    entry: prologue.Point
    inner: prologue.Point | None
    # Whether it may jump to where another function is probed.
    forwards: bool


@dataclass(frozen=True, slots=True)
class Catalogue:
    """The ranges are of file offsets."""

    product: str | None
    functions: tuple[Function, ...]
    own_code: range
    # Where the code of language bindings starts and stops, in turn and ascending.
    binding_edges: tuple[int, ...]
    # False where the library is linked into the program and their code may be mixed.
    own_code_is_certain: bool
    handles: Handles | None = None
    # A profiler or a shim, which passes calls on to an MPI in another file.
    is_wrapper: bool = False

    def owns(self, offset: int) -> bool:
        """Whether code is the library's own. Language bindings act for the program."""
        return offset in self.own_code and bisect.bisect(self.binding_edges, offset) % 2 == 0


def read_catalogue(elf: ElfFile, table: SymbolTable, is_program: bool) -> Catalogue | None:
    """None unless the file is an MPI library or wraps one, or is a program with one linked in."""
    initialisers = {
        symbol.name for symbol in _functions(table, "MPI_Init", "PMPI_Init", "MPI_Ses", "PMPI_Ses")
    }
    # A program that defines only MPI_Init wraps the library, and is not one.
    prefixes = ("P",) if is_program else ("P", "")
    if not any(prefix + name in initialisers for prefix in prefixes for name in _INIT_SYMBOLS):
        return None
    provider = Provider.MPI if is_program else provider_of(elf)
    if provider is Provider.STUB:
        return None

    calls = _functions(table, *(p + name for p in prefixes for name in ("MPI_", "MPIX_")))
    own_code = _linked_in_code(elf, table) if is_program else range(1 << 62)
    mains = [symbol for symbol in _functions(table, "main") if symbol.name == "main"]
    return Catalogue(
        product=None if provider is Provider.WRAPPER else _product(elf, table),
        functions=_one_per_address(elf, calls),
        own_code=own_code,
        binding_edges=_edges(
            _span(elf, symbol)
            for symbol in _functions(table, "mpi_", "pmpi_", "mpix_", "ompi_")
            if _BINDING.fullmatch(symbol.name)
        ),
        own_code_is_certain=not is_program
        or not any(_span(elf, main).start in own_code for main in mains),
        handles=read_handles(elf, table),
        is_wrapper=provider is Provider.WRAPPER,
    )


def _functions(table: SymbolTable, *prefixes: str) -> list[Symbol]:
    symbols = table.starting_with(*prefixes)
    return [found for found in symbols if found.defined and found.is_function and found.is_global]


def _span(elf: ElfFile, symbol: Symbol) -> range:
    offset = elf.file_offset(symbol.address)
    return range(0) if offset is None else range(offset, offset + max(symbol.size, 1))


def _edges(spans: Iterable[range]) -> tuple[int, ...]:
    edges: list[int] = []
    for span in sorted(filter(None, spans), key=lambda span: span.start):
        if edges and span.start <= edges[-1]:
            edges[-1] = max(edges[-1], span.stop)
        else:
            edges += [span.start, span.stop]
    if len(edges) > 2 * _MAX_BINDINGS:
        raise MpiLimitError(
            f"it has more than {_MAX_BINDINGS:,} language bindings of MPI functions"
        )
    return tuple(edges)


def _linked_in_code(elf: ElfFile, table: SymbolTable) -> range:
    """The linker places an archive's members together, after the program's own objects."""
    spans = [span for s in _functions(table, *_INTERNAL_PREFIXES) if (span := _span(elf, s))]
    return range(
        min((span.start for span in spans), default=0),
        max((span.stop for span in spans), default=0),
    )


def _one_per_address(elf: ElfFile, symbols: Sequence[Symbol]) -> tuple[Function, ...]:
    names: dict[int, set[str]] = {}
    for symbol in symbols:
        name, offset = call_name(symbol.name), elf.file_offset(symbol.address, is_code=True)
        if name and offset is not None:
            names.setdefault(offset, set()).add(name)
    if len(names) > MAX_FUNCTIONS:
        raise MpiLimitError(
            f"it has {len(names):,} MPI functions, and the limit is {MAX_FUNCTIONS:,}"
        )

    code = prologue_aarch64 if elf.is_aarch64 else prologue
    named = {offset: min(sorted(aliases), key=len) for offset, aliases in sorted(names.items())}
    entries = {offset: code.entry_point(elf.read, offset) for offset in named}
    targets = {offset: code.jump_target(elf.read, entry) for offset, entry in entries.items()}
    lost = set()
    for offset, target in targets.items():
        stub = offset if target is None else target
        is_stub = code is prologue and stub >= 0 and code.leaves_the_file(elf.read, stub)
        callee = elf.behind_plt(elf.address_of(stub)) if is_stub else None
        if callee and not call_name(callee.name):
            # No other MPI function's probe will see this call.
            targets[offset] = elf.file_offset(callee.address, is_code=True)
            if not callee.defined or targets[offset] is None:
                targets[offset] = None
                lost.add(offset)
    # A function that is only a jump is probed in the body that it jumps to. Where two share one,
    # the other is its deprecated name, which is the shorter.
    bodies = {
        target: offset
        for offset in sorted(named, key=lambda offset: len(named[offset]))
        if (target := targets[offset]) is not None and target >= 0
        if target not in named and not code.leaves_the_file(elf.read, target)
    }
    jumping = {named[offset] for offset, target in targets.items() if target is not None}

    functions = []
    for offset, name in named.items():
        entry, target = entries[offset], targets[offset]
        if offset in lost:
            inner, forwards = None, False
        elif target is not None and bodies.get(target) == offset:
            inner, forwards = (
                code.inner_point(elf.read, code.entry_point(elf.read, target)),
                False,
            )
        elif target is not None or code.leaves_the_file(elf.read, offset):
            inner, forwards = None, True
        else:
            # A large-count form checks its count, and may then jump into the plain form's body.
            inner, forwards = (
                code.inner_point(elf.read, entry),
                name.removesuffix("_c") in jumping,
            )
        functions.append(Function(name, entry, inner, forwards))
    return tuple(functions)


def _product(elf: ElfFile, table: SymbolTable) -> str | None:
    constants = elf.constants()
    product = next((name for name, mark in _PRODUCTS.items() if mark in constants), None)
    if product is None:
        return None
    if product == "Intel MPI":
        # Its version symbol is that of the MPICH which it grew from.
        year = _INTEL_VERSION.search(constants)
        return f"{product} {year[1].decode()}" if year else product
    symbols = table.starting_with("ompi_version_string", "MPII_Version_string")
    offsets = [elf.file_offset(symbol.address) for symbol in symbols if symbol.defined]
    # With no symbol to go by, a version is given only if it is the one that the file holds.
    text = b"\0" + elf.read(offsets[0], 24) if offsets and offsets[0] else constants
    versions = (match[1] for match in _VERSION.finditer(text))
    first = next(versions, None)
    return f"{product} {first.decode()}" if first and all(v == first for v in versions) else product
