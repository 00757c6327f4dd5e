"""Names call sites from the files that a table lists, also once its rank has gone."""

import os
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from mpitrace.capture.recorder.container import Container
from mpitrace.capture.recorder.shm import open_regular
from mpitrace.capture.recorder.table import Module
from mpitrace.profile.values import Location
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target.catalogue import read_catalogue
from mpitrace.target.elf import ElfError, ElfFile
from mpitrace.target.procfs import closing

_Key = tuple[str, int, int]


class Modules:
    """Serves many tables. A file that has changed since the rank loaded it is not read."""

    def __init__(self) -> None:
        self.symbolizer = Symbolizer()
        self._files: dict[_Key, ElfFile | None] = {}
        self._products: dict[_Key, str | None] = {}
        self._descriptors = ExitStack()
        # Where to look for a file that this node lacks.
        self.containers: list[Container] = []

    def locate(self, return_address: int, modules: Sequence[Module]) -> Location:
        found = self._find(return_address - 1, modules)
        return found if isinstance(found, Location) else self.symbolizer.locate(*found)

    def frames(self, address: int, modules: Sequence[Module]) -> tuple[Location, ...]:
        """For an address inside an instruction."""
        found = self._find(address, modules)
        return (found,) if isinstance(found, Location) else self.symbolizer.frames(*found)

    def product(self, library: Module) -> str:
        """Which MPI a library is, or else its file name."""
        file, key = self._open(library), _key(library)
        if file and key not in self._products:
            self._products[key] = _read_product(file)
        return self._products.get(key) or _name(library)

    def close(self) -> None:
        self.symbolizer.close()
        self._descriptors.close()

    def _find(self, address: int, modules: Sequence[Module]) -> tuple[_Key, int] | Location:
        """A file and an offset in it, or else all that is known."""
        module = next((each for each in modules if each.start <= address < each.end), None)
        if module is None:
            return Location()
        address = (address - module.bias) % 2**63
        file = self._open(module)
        offset = file.file_offset(address) if file else None
        return Location(_name(module), address) if offset is None else (_key(module), offset)

    def _open(self, module: Module) -> ElfFile | None:
        key = _key(module)
        if key in self._files:
            return self._files[key]
        self._files[key] = None
        with suppress(ElfError, OSError), ExitStack() as opened:
            opened.callback(os.close, fd := self._open_unchanged(module))
            elf = ElfFile(fd)
            elf.file_offset(0)  # Reads the segments, so that later calls cannot fail.
            self.symbolizer.add_module(key, _name(module), fd)
            self._descriptors.push(opened.pop_all())
            self._files[key] = elf
        return self._files[key]

    def _open_unchanged(self, module: Module) -> int:
        with suppress(OSError), closing(open_regular(module.path)) as fd:
            status = os.fstat(fd)
            if (status.st_size, int(status.st_mtime)) == (module.size, module.modified_seconds):
                return os.dup(fd)
        for container in self.containers if os.path.isabs(module.path) else ():
            with container.copy(module.path) as copy:
                if os.fstat(copy.fileno()).st_size == module.size:
                    return os.dup(copy.fileno())
        raise FileNotFoundError(module.path)


def _key(module: Module) -> _Key:
    return module.path, module.size, module.modified_seconds


def _name(module: Module) -> str:
    return os.fsencode(os.path.basename(module.path)).decode(errors="replace")


def _read_product(elf: ElfFile) -> str | None:
    try:
        catalogue = read_catalogue(elf, elf.dynamic_symbols(), is_program=False)
        catalogue = catalogue or read_catalogue(elf, elf.all_symbols(), is_program=True)
    except (ElfError, OSError):
        return None
    return catalogue.product if catalogue else None
