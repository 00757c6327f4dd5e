"""Signs that a return probe could kill a process.

A return probe replaces the return address. That is fatal when an exception passes through the
call, when two user-level threads are inside calls at once, and under seccomp on some kernels.
"""

import re
from pathlib import Path

from mpitrace.target import procfs
from mpitrace.target.elf import SymbolTable

_ERROR_HANDLER = re.compile(r"P?MPI_(\w+_create_errhandler|Errhandler_create)")
_THROWS = ("__cxa_throw", "__cxa_rethrow", "_ZSt17rethrow_exception")
_THROWING_HANDLER = "_ZN3MPI23ERRORS_THROW_EXCEPTIONSE"
_STACK_SWITCHES = (
    "makecontext",
    "swapcontext",
    "jump_fcontext",
    "ABT_thread_create",
    "qthread_fork",
)
# These have the signs, and never act on them inside an MPI call.
_HARMLESS = re.compile(r"lib(mpi|pmpi|crypto|[almt]san|c[.-]|uc[mpst]|fabric)")
_SYSTEM_FOLDERS = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")
_SECCOMP_FILTER = 2


def code_hazard(table: SymbolTable, calls_mpi: bool) -> str | None:
    """What the symbols of one file suggest."""
    if any(table.starting_with(*_STACK_SWITCHES)):
        return "may switch stacks inside an MPI call"
    if calls_mpi and (any(table.starting_with(_THROWING_HANDLER)) or _has_own_thrower(table)):
        return "may throw an exception through an MPI call"
    return None


def _has_own_thrower(table: SymbolTable) -> bool:
    # Either sign alone is common and harmless.
    return any(table.starting_with(*_THROWS)) and any(
        _ERROR_HANDLER.fullmatch(symbol.name) for symbol in table.starting_with("MPI_", "PMPI_")
    )


def is_exempt(mapping: procfs.Mapping, calls_mpi: bool) -> bool:
    """Whether a shared library is MPI's or the system's, and not the application's."""
    in_system_folder = mapping.path.startswith(_SYSTEM_FOLDERS)
    return bool(_HARMLESS.match(mapping.name)) or (in_system_folder and not calls_mpi)


def kernel_release() -> str:
    return Path("/proc/sys/kernel/osrelease").read_text().strip()


def seccomp_hazard(pid: int) -> str | None:
    release = kernel_release()
    if kills_filtered_returns(release) and procfs.status_number(pid, "Seccomp") == _SECCOMP_FILTER:
        return f"it has a seccomp filter, which makes return probes fatal on Linux {release}"
    return None


def kills_filtered_returns(release: str) -> bool:
    version = tuple(int(part) for part in re.findall(r"\d+", release.partition("-")[0])[:3])
    return (6, 11) <= version <= (6, 12, 13) or (6, 13) <= version <= (6, 13, 2)
