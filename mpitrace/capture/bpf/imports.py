"""Which MPI functions a process can reach, by the names that its files import."""

import contextlib
import os
import re
from collections.abc import Iterable
from typing import NamedTuple

from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.target import hazards, procfs
from mpitrace.target.elf import ElfError, ElfFile, SymbolTable
from mpitrace.target.image import FileKey, Image, LoadedFile, is_component

# A binding imports every function, and its own names tell which the program calls.
_FORTRAN_BINDING = re.compile(r"libmpi\w*?(fort|mpifh|usempi|f77|f90)|libfmpi")
_CXX_BINDING = re.compile(r"libmpi\w*?cxx")
# C++ calls are virtual, so a program that uses a communicator may reach any of them.
_CXX_COMMUNICATORS = ("_ZN3MPI10COMM_WORLDE", "_ZN3MPI9COMM_SELFE")
_PREFIXES = ("MPI_", "MPIX_", "PMPI_", "PMPIX_", "mpi_", "mpix_", "pmpi_", "pmpix_")
_SPELLING = re.compile(r"p?(mpix?_\w+?)(?:_f08(?:ts)?|_f|_cptr)?(_large)?_*")
_REMEMBERED_FILES = 8192
_NOTE = (
    "Only the MPI functions that the program imports are probed here: one that it "
    "finds with dlsym or ctypes is not counted unless --functions gives its full name."
)


class _Imports(NamedTuple):
    names: frozenset[str] = frozenset()
    uses_cxx: bool = False
    uses_dlsym: bool = False


_imports_by_file: dict[FileKey, _Imports] = {}


class Reach:
    """The functions that are worth a probe where each probe is dear. It only grows."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._names = {name.lower() for name in (*LIFECYCLE_FUNCTIONS, *patterns)}
        self._is_everything = False
        self._may_call_by_name = False

    def __contains__(self, name: str) -> bool:
        return self._is_everything or name.lower() in self._names

    @property
    def note(self) -> str | None:
        return _NOTE if self._may_call_by_name and not self._is_everything else None

    def extend(self, image: Image) -> None:
        imported = imported_calls(image)
        self._names |= imported
        # A linker takes from a static library only what is used, and dlsym leaves no trace.
        self._is_everything |= not imported or any(file.is_program for file in image.libraries)
        self._may_call_by_name |= any(
            _imports_of(image.pid, file).uses_dlsym
            for file in image.files
            if not (file.catalogue or is_component(file.mapping.name))
            and (file.is_program or not hazards.is_exempt(file.mapping, file.contents.calls_mpi))
        )


def imported_calls(image: Image) -> set[str]:
    """C names in lower case. It is empty where the program looks its functions up by name."""
    files = [
        file
        for file in image.files
        if not (file.catalogue or is_component(file.mapping.name))
        and (file.is_program or not _FORTRAN_BINDING.match(file.mapping.name))
    ]
    bindings = [f for f in files if not f.is_program and _CXX_BINDING.match(f.mapping.name)]
    found = [_imports_of(image.pid, file) for file in files if file not in bindings]
    if any(imports.uses_cxx for imports in found):
        found += [_imports_of(image.pid, file) for file in bindings]
    return {name for imports in found for name in imports.names}


def c_names(symbols: Iterable[str]) -> frozenset[str]:
    """In lower case, whichever language spelt them."""
    matches = (_SPELLING.fullmatch(symbol.lower()) for symbol in symbols)
    return frozenset(match[1] + ("_c" if match[2] else "") for match in matches if match)


def _imports_of(pid: int, file: LoadedFile) -> _Imports:
    if file.key not in _imports_by_file:
        if len(_imports_by_file) >= _REMEMBERED_FILES:
            _imports_by_file.clear()
        with contextlib.suppress(ElfError, OSError):
            fd = procfs.open_mapping(pid, file.mapping)
            try:
                _imports_by_file[file.key] = _read(ElfFile(fd).dynamic_symbols())
            finally:
                os.close(fd)
    return _imports_by_file.get(file.key, _Imports())


def _read(table: SymbolTable) -> _Imports:
    names = c_names(s.name for s in table.starting_with(*_PREFIXES) if not s.defined)
    return _Imports(
        names,
        uses_cxx=any(table.starting_with(*_CXX_COMMUNICATORS)),
        uses_dlsym=any(table.starting_with("dlsym", "dlvsym")),
    )
