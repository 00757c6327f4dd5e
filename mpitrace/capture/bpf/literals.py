"""The MPI functions that a file spells out in its string literals, as it must for dlsym."""

import contextlib
import itertools
import re
import weakref

from mpitrace.target import procfs
from mpitrace.target.background import ReaderThreads, leave_descriptors
from mpitrace.target.catalogue import MAX_FUNCTIONS
from mpitrace.target.elf import ElfError, ElfFile
from mpitrace.target.image import LoadedFile
from mpitrace.target.imports import c_names

_WORD = re.compile(rb"MPIX?_\w+\0?")
_MAX_WORDS, _MAX_WORD_BYTES = 4 * MAX_FUNCTIONS, 64

_readers = ReaderThreads()
_known: weakref.WeakKeyDictionary[object, frozenset[str]] = weakref.WeakKeyDictionary()


def named_calls(pid: int, file: LoadedFile) -> frozenset[str]:
    """C names in lower case. There are none if the file cannot be read in time."""

    def read() -> None:
        leave_descriptors()
        with procfs.closing(procfs.open_mapping_to_read(pid, file.mapping)) as fd:
            _known[file.contents] = names_in(ElfFile(fd).constants())

    if file.contents not in _known:
        with contextlib.suppress(ElfError, OSError):
            _readers.start(procfs.status_number(pid, "Uid"), read).result()
    return _known.get(file.contents, frozenset())


def names_in(constants: bytes) -> frozenset[str]:
    """Those that end a string: the linker stores a string inside any other that ends with it."""
    words = (match[0] for match in itertools.islice(_WORD.finditer(constants), _MAX_WORDS))
    return c_names(w[:-1].decode() for w in words if not w[-1] and len(w) <= _MAX_WORD_BYTES)
