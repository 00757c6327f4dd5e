"""Which of a process's files are components of its MPI library, and which only look like one.

The rules are in native/components, since the recorder and the stack helper need them too.
"""

import ctypes
from collections.abc import Sequence
from enum import IntEnum
from functools import cache
from typing import NewType

from mpitrace.bundle import bundle_root
from mpitrace.errors import MpitraceError
from mpitrace.target.elf import ElfFile

# A `struct evidence`, which only the rule reads.
Evidence = NewType("Evidence", bytes)


class Provider(IntEnum):
    """What a library that defines MPI_Init is. See providers.h."""

    STUB = 0
    WRAPPER = 1
    MPI = 2


def provider_of(elf: ElfFile) -> Provider:
    """Raises ElfError and OSError."""
    tables = elf.dynamic_tables()
    return Provider(_library().mpitrace_provider_of(_pointers(tables), _sizes(tables)))


def read_evidence(elf: ElfFile, name: str, is_program: bool) -> Evidence:
    """Raises ElfError and OSError."""
    tables = elf.dynamic_tables()
    result = ctypes.create_string_buffer(
        ctypes.c_size_t.in_dll(_library(), "mpitrace_evidence_bytes").value
    )
    sizes = _sizes(tables)
    _library().mpitrace_read_evidence(result, _pointers(tables), sizes, name.encode(), is_program)
    return Evidence(result.raw)


def find_components(files: Sequence[tuple[str, Evidence]]) -> list[bool]:
    """For each file of one process, given by its path, whether it is a component."""
    result = (ctypes.c_bool * len(files))()
    paths = _pointers([path.encode() for path, _ in files])
    evidence = _pointers([evidence for _, evidence in files])
    if not _library().mpitrace_find_components(
        result, evidence, paths, ctypes.c_size_t(len(files))
    ):
        raise MemoryError
    return list(result)


def _pointers(buffers: Sequence[bytes]) -> ctypes.Array[ctypes.c_char_p]:
    return (ctypes.c_char_p * len(buffers))(*buffers)


def _sizes(buffers: Sequence[bytes]) -> ctypes.Array[ctypes.c_size_t]:
    return (ctypes.c_size_t * len(buffers))(*map(len, buffers))


@cache
def _library() -> ctypes.CDLL:
    try:
        library = ctypes.CDLL(str(bundle_root() / "libexec/libmpitrace-components.so"))
    except OSError as error:
        # As an OSError it would pass for a fault of the job's file.
        raise MpitraceError(
            f"the installation is incomplete: {error}.",
            "Install mpitrace again, or in a checkout run scripts/develop.",
        ) from error
    library.mpitrace_find_components.restype = ctypes.c_bool
    return library
