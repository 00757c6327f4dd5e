"""Finds the exits of a library's functions once for all ranks, and describes them to BPF."""

import contextlib
import weakref
from collections.abc import Mapping, Sequence

from mpitrace.capture.bpf.program import LAYOUT
from mpitrace.target import procfs
from mpitrace.target.background import ReaderThreads, UnansweredError, leave_descriptors
from mpitrace.target.catalogue import Function
from mpitrace.target.elf import ElfError, ElfFile
from mpitrace.target.exits import Exit, Exits, find_exits
from mpitrace.target.image import LoadedFile

_ALWAYS, _FROM_REGISTER, _FROM_MEMORY, _SINGLE_STEPPED = (
    LAYOUT.constants[f"MPITRACE_EXIT_{name}"]
    for name in ("ALWAYS", "FROM_REGISTER", "FROM_MEMORY", "SINGLE_STEPPED")
)
_RESULT_FLAGS = {"constant": 0, "register": _FROM_REGISTER, "memory": _FROM_REGISTER | _FROM_MEMORY}

_readers = ReaderThreads()
# By the contents of a file, and by the offset of a function's entry.
_known: weakref.WeakKeyDictionary[object, dict[int, Exits | None]] = weakref.WeakKeyDictionary()


def exits_of(
    pid: int, file: LoadedFile, functions: Sequence[Function]
) -> Mapping[int, Exits | None]:
    """By the offset of each entry. It lacks them all if the file cannot be read in time."""
    known = _known.setdefault(file.contents, {})
    new = [function for function in functions if function.entry.offset not in known]
    every = file.catalogue.functions if file.catalogue else ()

    def read() -> None:
        leave_descriptors()
        with file.opened(pid) as (fd, key):
            # Probes that were placed by another file's code could split an instruction.
            if key == file.key:
                known.update(find_exits(ElfFile(fd), new, every))

    if new:
        with contextlib.suppress(ElfError, UnansweredError):
            _readers.start(procfs.status_number(pid, "Uid"), read).result()
    return known


def description(point: Exit) -> tuple[int, ...]:
    """The fields of a `mpitrace_exit`."""
    frame, result = point.epilogue
    flags = (
        _RESULT_FLAGS[result.kind]
        | _ALWAYS * (point.condition is None)
        | _SINGLE_STEPPED * point.single_stepped
    )
    registers = frame.register, result.register
    return frame.number // 8, result.number, *registers, point.condition or 0, flags
