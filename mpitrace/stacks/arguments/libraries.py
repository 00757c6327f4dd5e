"""Opens a rank's MPI library for reading. What ranks of one user share is worked out once."""

from collections.abc import Hashable
from dataclasses import dataclass

from mpitrace.stacks.arguments.files import Files
from mpitrace.target.elf import ElfFile
from mpitrace.target.handles import ABI, STANDARD_ABI, Handles
from mpitrace.target.image import LoadedFile
from mpitrace.target.memory import Memory
from mpitrace.target.objects.library import Library, unless_unreadable
from mpitrace.target.objects.mpich import Mpich
from mpitrace.target.objects.mpich_builds import build_of
from mpitrace.target.objects.mpich_layout import Layout, find_layout
from mpitrace.target.objects.mpich_objects import Objects
from mpitrace.target.objects.mpich_ucx import MpichUcx
from mpitrace.target.objects.open_mpi import COMMUNICATORS_SYMBOL, WINDOWS_SYMBOL, OpenMpi
from mpitrace.target.objects.ucx import LIBRARY_PREFIX, Ucx, read_release
from mpitrace.target.process import RankProcess

_MAX_SEARCHES = 4
_MAX_KEPT = 256


@dataclass(slots=True)
class _Learnt:
    searches: int = 0
    layout: Layout | None = None
    table_at: int | None = None


class Libraries:
    def __init__(self, files: Files) -> None:
        self._files = files
        # By user too, since it comes from memory that the user controls.
        self._learnt: dict[Hashable, _Learnt] = {}

    def open(self, process: RankProcess, memory: Memory) -> Library | None:
        """None for an unknown family, or two at once, as under a shim. Raises OSError."""
        known = [(file, _handles(file)) for file in process.image.libraries]
        known = [(file, handles) for file, handles in known if handles]
        file, handles = known[0] if len(known) == 1 else (None, None)
        if not (file and handles):
            return None
        bias = self._files.bias(process.pid, file)
        if bias is None:
            return None
        ucx = self._ucx(process, memory)
        if handles.family == "OPEN_MPI":
            symbols = self._files.learn(process.pid, file, "symbols", _open_mpi_symbols) or {}
            addresses = {name: bias + address for name, address in symbols.items()}
            world = memory.pointer(file.mapping.start - file.mapping.offset + handles.world)
            return OpenMpi(memory, world, addresses, handles.type_size_at, ucx)
        learnt, found = self._learn(process, memory, file, bias), None
        if learnt.layout:
            objects = Objects(memory, bias, learnt.layout)
            found = objects, MpichUcx(ucx or Ucx(memory, None), objects, learnt.table_at)
        return Mpich(memory, found, handles.family == "STANDARD_ABI")

    def _ucx(self, process: RankProcess, memory: Memory) -> Ucx | None:
        for file in process.image.files:
            if file.mapping.name.startswith(LIBRARY_PREFIX):
                return Ucx(memory, self._files.learn(process.pid, file, "release", read_release))
        return None

    def _learn(self, process: RankProcess, memory: Memory, file: LoadedFile, bias: int) -> _Learnt:
        if len(self._learnt) > _MAX_KEPT:
            self._learnt.clear()
        learnt = self._learnt.setdefault((file.key, process.uid), _Learnt())
        if learnt.layout or learnt.searches >= _MAX_SEARCHES:
            return learnt
        learnt.searches += 1
        if data := self._files.learn(process.pid, file, "data", ElfFile.writable_data):
            learnt.layout = unless_unreadable(find_layout, memory, bias, data)
            if learnt.layout and (build := build_of(learnt.layout)) and not build.queued:
                on_ucx = MpichUcx(Ucx(memory, None), Objects(memory, bias, learnt.layout))
                learnt.table_at = unless_unreadable(on_ucx.find_table, data)
        return learnt


def _handles(file: LoadedFile) -> Handles | None:
    if file.mapping.name.startswith(ABI["STANDARD_ABI_FILE_PREFIX"]):
        return STANDARD_ABI
    return file.catalogue.handles if file.catalogue else None


def _open_mpi_symbols(elf: ElfFile) -> dict[str, int]:
    symbols = elf.all_symbols().starting_with(COMMUNICATORS_SYMBOL, WINDOWS_SYMBOL)
    return {symbol.name: symbol.address for symbol in symbols if symbol.defined}
