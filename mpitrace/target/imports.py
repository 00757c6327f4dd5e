"""The MPI functions that one file imports."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from mpitrace.target.catalogue import MAX_FUNCTIONS
from mpitrace.target.elf import MpiLimitError, SymbolTable

# C++ calls are virtual, so a program that uses a communicator may reach any of them.
_CXX_COMMUNICATORS = ("_ZN3MPI10COMM_WORLDE", "_ZN3MPI9COMM_SELFE")
# Only the MPI's own bindings define profiling names.
_FORTRAN_INITS = ("pmpi_init_", "pmpir_init_")
_PREFIXES = ("MPI_", "MPIX_", "PMPI_", "PMPIX_", "mpi_", "mpix_", "pmpi_", "pmpix_")
_SPELLING = re.compile(r"p?(mpix?_\w+?)(?:_f08(?:ts)?|_f|_cptr)?(_large)?_*")


class Imports(NamedTuple):
    names: frozenset[str] = frozenset()
    uses_cxx: bool = False
    uses_dlsym: bool = False
    # A binding imports every function, whichever of them the program calls.
    is_fortran_binding: bool = False
    is_cxx_binding: bool = False


def read_imports(table: SymbolTable, is_program: bool) -> Imports:
    names = c_names(s.name for s in table.starting_with(*_PREFIXES) if not s.defined)
    if len(names) > MAX_FUNCTIONS:
        raise MpiLimitError(
            f"it uses {len(names):,} MPI functions, and the limit is {MAX_FUNCTIONS:,}"
        )
    communicators = list(table.starting_with(*_CXX_COMMUNICATORS))
    return Imports(
        names,
        uses_cxx=bool(communicators),
        uses_dlsym=any(table.starting_with("dlsym", "dlvsym")),
        is_fortran_binding=not is_program
        and any(s.defined for s in table.starting_with(*_FORTRAN_INITS)),
        is_cxx_binding=not is_program and any(s.defined for s in communicators),
    )


def c_names(symbols: Iterable[str]) -> frozenset[str]:
    """In lower case, whichever language spelt them."""
    matches = (_SPELLING.fullmatch(symbol.lower()) for symbol in symbols)
    return frozenset(match[1] + ("_c" if match[2] else "") for match in matches if match)
