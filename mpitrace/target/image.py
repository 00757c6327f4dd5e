"""The code that a process has loaded: its MPI libraries, and whose code an address is."""

import bisect
import contextlib
import os
import weakref
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import BinaryIO, NamedTuple

from mpitrace.target import background, mapped_files, procfs
from mpitrace.target.catalogue import Catalogue, read_catalogue
from mpitrace.target.components import Evidence, find_components, read_evidence
from mpitrace.target.elf import ElfError, ElfFile, MpiLimitError
from mpitrace.target.imports import Imports, read_imports

_REMEMBERED_FILES = 8192
_MAX_FILES = 4096
# What is known of one such file can take some megabytes.
_MAX_MPI_FILES_OF_A_USER = 256


class FileKey(NamedTuple):
    device: int
    inode: int
    size: int
    modified_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> "FileKey":
        return cls(status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns)

    @classmethod
    def of_copy(cls, copy: mapped_files.Copy, uid: int) -> "FileKey":
        """The same in each mount of an image, and never that of another user's file."""
        return cls(-2 - uid, copy.digest, 0, 0)

    @property
    def is_of_copy(self) -> bool:
        return self.device < 0


@dataclass(frozen=True, eq=False)
class _Contents:
    catalogue: Catalogue | None = None
    calls_mpi: bool = False
    error: Exception | None = None
    imports: Imports = field(default_factory=Imports)
    evidence: Evidence | None = None


@dataclass(frozen=True, slots=True)
class LoadedFile:
    mapping: procfs.Mapping
    key: FileKey
    is_program: bool
    contents: _Contents
    # A part of the MPI library that is a file of its own, such as Open MPI's I/O layers.
    is_component: bool = False

    @property
    def catalogue(self) -> Catalogue | None:
        return self.contents.catalogue

    @contextlib.contextmanager
    def opened(self, pid: int) -> Iterator[tuple[int, FileKey]]:
        """A descriptor to read it by, and the key of what is there now. Raises OSError."""
        if self.key.is_of_copy:
            copy = mapped_files.copy(pid, self.mapping, is_whole=True)
            yield copy.file.fileno(), self.key._replace(inode=copy.digest)
        else:
            with procfs.closing(procfs.open_mapping_to_read(pid, self.mapping)) as fd:
                yield fd, FileKey.of(os.fstat(fd))

    def whole_copy(self, pid: int) -> BinaryIO:
        """As its user reads it. Raises OSError, also if that takes too long."""
        read = partial(mapped_files.copy, pid, self.mapping, is_whole=True)
        return _copiers.start(procfs.status_number(pid, "Uid"), read).result().file

    def offset_of(self, address: int) -> int:
        return address - self.mapping.start + self.mapping.offset

    def is_library_code(self, address: int) -> bool:
        if self.catalogue:
            return self.catalogue.owns(self.offset_of(address))
        return self.is_component


class UnreadableFile(NamedTuple):
    name: str
    error: Exception
    # Else it is the program, which may have no MPI in it.
    is_mpi: bool

    def __str__(self) -> str:
        return f"{self.name}: {self.error}"


class Image:
    """Stays as it was last read once the process has gone."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.files: list[LoadedFile] = []
        self._starts: list[int] = []
        self._library_kilobytes = -1
        self._key: procfs.ProcessKey | None = None
        self._reading: background.BackgroundRead[list[LoadedFile]] | None = None

    def check_owner(self) -> None:
        """Raises OSError if the process has gone, also if another has its PID by now."""
        key = procfs.read_stat(self.pid).key
        self._key = self._key or key
        if key != self._key:
            raise ProcessLookupError(self.pid)

    def refresh(self) -> bool:
        """Reads the memory map again, and says whether it changed. Raises OSError."""
        if self._reading is None:
            uid = procfs.status_number(self.pid, "Uid")
            self._reading = _readers.start(uid, lambda: self._read_files(uid))
        if not self._reading.is_done:
            raise background.UnansweredError
        reading, self._reading = self._reading, None
        before, self.files = self.files, reading.result()
        self._starts = [file.mapping.start for file in self.files]
        return list(map(_place, self.files)) != list(map(_place, before))

    def may_have_changed(self) -> bool:
        """Much cheaper than `refresh`. Raises OSError."""
        kilobytes = procfs.status_number(self.pid, "VmLib")
        return kilobytes != self._library_kilobytes or self._reading is not None

    def forget_files(self) -> None:
        """Frees their memory, until the next `refresh`."""
        self.files, self._starts = [], []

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
    def unreadable(self) -> UnreadableFile | None:
        """A file that may be the MPI library, and could not be read."""
        found = []
        for file in self.files:
            if error := file.contents.error:
                name = file.mapping.name
                is_mpi = isinstance(error, MpiLimitError) or "mpi" in name.lower()
                if is_mpi or file.is_program:
                    found.append(UnreadableFile(name, error, is_mpi))
        return max(found, key=lambda each: each.is_mpi, default=None)

    def _read_files(self, uid: int) -> list[LoadedFile]:
        self._library_kilobytes = procfs.status_number(self.pid, "VmLib")
        mappings = procfs.read_mappings(self.pid)[:_MAX_FILES]
        known = {file.mapping: file for file in self.files}
        if not mappings or mappings == list(known):
            return self.files
        background.leave_descriptors()
        program = _program(self.pid)
        files = [known.get(each) or _load(self.pid, uid, each, program) for each in mappings]
        # A process that exits meanwhile makes its files look unreadable.
        os.readlink(f"/proc/{self.pid}/exe")
        self.check_owner()
        return _with_components([file for file in files if file])


_readers, _copiers = background.ReaderThreads(), background.ReaderThreads()
_contents_by_file: dict[tuple[FileKey, bool], _Contents] = {}
_mpi_files_by_user: defaultdict[int, weakref.WeakSet[_Contents]] = defaultdict(weakref.WeakSet)


def _place(file: LoadedFile) -> tuple[procfs.Mapping, FileKey]:
    return file.mapping, file.key


def _with_components(files: list[LoadedFile]) -> list[LoadedFile]:
    known = {f.key: (f.mapping.path, f.contents.evidence) for f in files if f.contents.evidence}
    found = dict(zip(known, find_components(list(known.values())), strict=True))
    return [
        file if file.is_component == is_component else replace(file, is_component=is_component)
        for file in files
        for is_component in [found.get(file.key, False)]
    ]


def _program(pid: int) -> os.stat_result | str:
    """Its status, or its path if its mount refuses us."""
    try:
        return os.stat(f"/proc/{pid}/exe")
    except PermissionError:
        return os.readlink(f"/proc/{pid}/exe").removesuffix(" (deleted)")


def _load(
    pid: int, uid: int, mapping: procfs.Mapping, program: os.stat_result | str
) -> LoadedFile | None:
    # A job's ranks map the same files, so most are known and need not be opened.
    with contextlib.suppress(OSError, KeyError):
        status = procfs.stat_mapping(pid, mapping)
        key, is_program = FileKey.of(status), _is_same(status, program)
        return LoadedFile(mapping, key, is_program, _contents_by_file[key, is_program])
    try:
        fd = procfs.open_mapping_to_read(pid, mapping)
    except PermissionError:
        return _load_copy(pid, uid, mapping, mapping.path == program)
    except OSError:
        return None
    with procfs.closing(fd):
        status = os.fstat(fd)
        is_program = _is_same(status, program)
        if mapped_files.is_on_users_overlay(pid, fd):
            copied = _load_copy(pid, uid, mapping, is_program)
            if not isinstance(copied.contents.error, mapped_files.RefusedError):
                return copied
        return _loaded(fd, FileKey.of(status), uid, mapping, is_program)


def _is_same(status: os.stat_result, program: os.stat_result | str) -> bool:
    return not isinstance(program, str) and os.path.samestat(status, program)


def _load_copy(pid: int, uid: int, mapping: procfs.Mapping, is_program: bool) -> LoadedFile:
    """Only an MPI library is read whole, and for each rank: the kernel can place probes only in
    pages that the mount's own user has brought into the cache.
    """
    try:
        copy = mapped_files.copy(pid, mapping, is_whole=False)
        if _read_contents(copy.file.fileno(), is_program, mapping.name).catalogue:
            copy = mapped_files.copy(pid, mapping, is_whole=True)
    except OSError as error:
        refusal = _Contents(error=mapped_files.RefusedError(error))
        return LoadedFile(mapping, FileKey(-1, mapping.inode, 0, 0), is_program, refusal)
    return _loaded(copy.file.fileno(), FileKey.of_copy(copy, uid), uid, mapping, is_program)


def _loaded(
    fd: int, key: FileKey, uid: int, mapping: procfs.Mapping, is_program: bool
) -> LoadedFile:
    contents = _contents_by_file.get((key, is_program))
    if contents is None:
        contents = _keep((key, is_program), _read_contents(fd, is_program, mapping.name), uid)
    return LoadedFile(mapping, key, is_program, contents)


def _keep(key: tuple[FileKey, bool], contents: _Contents, uid: int) -> _Contents:
    """What is kept for a user is bounded. Forgetting frees what none of their processes maps."""
    held = _mpi_files_by_user[uid]
    is_large = bool(contents.catalogue or contents.imports.names)
    if len(_contents_by_file) >= _REMEMBERED_FILES:
        _contents_by_file.clear()
    if is_large and len(held) >= _MAX_MPI_FILES_OF_A_USER:
        for other in [k for k, known in _contents_by_file.copy().items() if known in held]:
            _contents_by_file.pop(other, None)
        if len(held) >= _MAX_MPI_FILES_OF_A_USER:
            limit = _MAX_MPI_FILES_OF_A_USER
            return _Contents(
                error=MpiLimitError(f"its user has more than {limit} files with MPI loaded")
            )
    if is_large:
        held.add(contents)
    _contents_by_file[key] = contents
    return contents


def _read_contents(fd: int, is_program: bool, name: str) -> _Contents:
    try:
        elf = ElfFile(fd)
        table = elf.dynamic_symbols()
        imports = read_imports(table, is_program)
        # Only the full table shows an MPI that is linked in; it can be huge, so look last.
        if is_program and not any(s for s in table.starting_with("MPI_", "PMPI_") if not s.defined):
            table = elf.all_symbols()
        calls_mpi = any(table.starting_with("MPI_", "PMPI_"))
        return _Contents(
            catalogue=read_catalogue(elf, table, is_program) if calls_mpi else None,
            calls_mpi=calls_mpi,
            imports=imports,
            evidence=read_evidence(elf, name, is_program),
        )
    except (ElfError, OSError) as error:
        return _Contents(error=error.with_traceback(None))
