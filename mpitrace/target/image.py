"""The code that a process has loaded: its MPI libraries, and whose code an address is."""

import bisect
import os
import re
from dataclasses import dataclass
from typing import NamedTuple

from mpitrace.target import hazards, procfs
from mpitrace.target.catalogue import Catalogue, read_catalogue
from mpitrace.target.elf import ElfError, ElfFile

# The parts of an MPI library that are files of their own and call its public functions.
_COMPONENT = re.compile(r"(lib)?mca_|libopen-(pal|rte)|lib(hcoll|romio|adio)")
_REMEMBERED_FILES = 8192
_MAX_FILES = 4096


class FileKey(NamedTuple):
    device: int
    inode: int
    size: int
    modified_ns: int


@dataclass(frozen=True, slots=True)
class _Contents:
    catalogue: Catalogue | None = None
    calls_mpi: bool = False
    hazard: str | None = None
    problem: str | None = None


@dataclass(frozen=True, slots=True)
class LoadedFile:
    mapping: procfs.Mapping
    key: FileKey
    is_program: bool
    contents: _Contents

    @property
    def catalogue(self) -> Catalogue | None:
        return self.contents.catalogue

    def offset_of(self, address: int) -> int:
        return address - self.mapping.start + self.mapping.offset

    def is_library_code(self, address: int) -> bool:
        if self.catalogue:
            return self.catalogue.owns(self.offset_of(address))
        return not self.is_program and is_component(self.mapping.name)


def is_component(file_name: str) -> bool:
    return _COMPONENT.match(file_name) is not None


class Image:
    """Stays as it was last read once the process has gone."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.files: list[LoadedFile] = []
        self._starts: list[int] = []
        self._library_kilobytes = -1
        self._key: procfs.ProcessKey | None = None

    def check_owner(self) -> None:
        """Raises OSError if the process has gone, also if another has its PID by now."""
        key = procfs.read_stat(self.pid).key
        self._key = self._key or key
        if key != self._key:
            raise ProcessLookupError(self.pid)

    def refresh(self) -> bool:
        """Reads the memory map again, and says whether it changed. Raises OSError."""
        self._library_kilobytes = procfs.status_number(self.pid, "VmLib")
        mappings = procfs.read_mappings(self.pid)[:_MAX_FILES]
        known = {file.mapping: file for file in self.files}
        if not mappings or mappings == list(known):
            return False
        program = os.stat(f"/proc/{self.pid}/exe")
        files = [known.get(mapping) or _load(self.pid, mapping, program) for mapping in mappings]
        # A process that exits meanwhile makes its files look unreadable.
        os.stat(f"/proc/{self.pid}/exe")
        self.check_owner()
        self.files = [file for file in files if file]
        self._starts = [file.mapping.start for file in self.files]
        return self.files != list(known.values())

    def may_have_changed(self) -> bool:
        """Much cheaper than `refresh`. Raises OSError."""
        return procfs.status_number(self.pid, "VmLib") != self._library_kilobytes

    def file_at(self, address: int) -> LoadedFile | None:
        index = bisect.bisect_right(self._starts, address) - 1
        return self.files[index] if index >= 0 and address < self.files[index].mapping.end else None

    @property
    def libraries(self) -> list[LoadedFile]:
        """There are several where a shim or a profiling tool stands before the real one."""
        return list({file.key: file for file in self.files if file.catalogue}.values())

    @property
    def mpi(self) -> str | None:
        """The product and its version, or else the library's file name."""
        libraries = self.libraries
        products = (file.catalogue.product for file in libraries if file.catalogue)
        return next(filter(None, products), libraries[0].mapping.name if libraries else None)

    @property
    def problem(self) -> str | None:
        """Why a file that may be the MPI library could not be read."""
        damaged = (file for file in self.files if file.contents.problem)
        return next((f"{file.mapping.name}: {file.contents.problem}" for file in damaged), None)

    def return_hazard(self) -> str | None:
        """Why return probes look unsafe here. Raises OSError."""
        for file in self.files:
            contents = file.contents
            if contents.hazard and (
                file.is_program
                or not (
                    file.catalogue
                    or is_component(file.mapping.name)
                    or hazards.is_exempt(file.mapping, contents.calls_mpi)
                )
            ):
                return f"{file.mapping.name} {contents.hazard}"
        return hazards.seccomp_hazard(self.pid)


_contents_by_file: dict[tuple[FileKey, bool], _Contents] = {}


def _load(pid: int, mapping: procfs.Mapping, program: os.stat_result) -> LoadedFile | None:
    try:
        fd = procfs.open_mapping(pid, mapping)
    except OSError:
        return None
    try:
        status = os.fstat(fd)
        key = FileKey(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)
        is_program = os.path.samestat(status, program)
        if (key, is_program) not in _contents_by_file:
            if len(_contents_by_file) >= _REMEMBERED_FILES:
                _contents_by_file.clear()
            _contents_by_file[key, is_program] = _read_contents(fd, is_program)
        return LoadedFile(mapping, key, is_program, _contents_by_file[key, is_program])
    finally:
        os.close(fd)


def _read_contents(fd: int, is_program: bool) -> _Contents:
    try:
        elf = ElfFile(fd)
        table = elf.dynamic_symbols()
        # Only the full table shows an MPI that is linked in; it can be huge, so look last.
        if is_program and not any(s for s in table.starting_with("MPI_", "PMPI_") if not s.defined):
            table = elf.all_symbols()
        calls_mpi = any(table.starting_with("MPI_", "PMPI_"))
        return _Contents(
            catalogue=read_catalogue(elf, table, is_program) if calls_mpi else None,
            calls_mpi=calls_mpi,
            hazard=hazards.code_hazard(table, calls_mpi),
        )
    except (ElfError, OSError) as error:
        return _Contents(problem=str(error))
