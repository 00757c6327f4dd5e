"""Recognises programs that have their MPI library linked in, which no preload can reach."""

import mmap
from collections.abc import Sequence

from mpitrace.launch.command_line import find_program, outline

RELINK_REMEDY = "Relink the program with `mpitrace link -- mpicc ...`, which needs no root."
# The name of a symbol, and a string that only the recorder has.
_MPI_MARK = b"PMPI_Init\0"
_RECORDER_MARK = b"MPITRACE_OUTPUT_DIR\0"


def static_programs(command: Sequence[str]) -> list[int]:
    """The places in `command` of such programs, unless `mpitrace link` has made them."""
    paths = {index: find_program(command[index]) for index in outline(command).programs}
    return [index for index, path in paths.items() if path and _needs_probes(path)]


def _needs_probes(path: str) -> bool:
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
            # A search of the bytes spares nearly every job the wait for the ELF reader.
            if data[:4] != b"\x7fELF" or data.rfind(_MPI_MARK) < 0:
                return False
            from mpitrace.target.elf import ElfFile

            symbols = ElfFile(file.fileno()).all_symbols().starting_with("PMPI_Init")
            return any(symbol.defined for symbol in symbols) and data.find(_RECORDER_MARK) < 0
    except (OSError, ValueError):
        return False
