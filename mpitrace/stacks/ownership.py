"""Decides whose code a frame is, from its module, its source file and its name."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from mpitrace.profile.owners import is_packaged, owner_by_name, owner_of_source
from mpitrace.profile.values import Owner
from mpitrace.stacks.names import is_fortran
from mpitrace.target import procfs

_IN_PREFIX = re.compile(r"(.+?)/(bin|lib|lib64)/([^/]+/)?[^/]+")
_PACKAGE_RECORDS = ("conda-meta", ".spack", "easybuild")
_SOURCE_TREE = (".git", "src", "Makefile", "CMakeLists.txt", "CMakeCache.txt", "meson.build")

# For code that was linked statically, or instantiated from a template.
_NAMES: tuple[tuple[Owner, re.Pattern[str]], ...] = (
    ("binding", re.compile(r"MPI::|pmpi[rx]?_[a-z]|mpi_\w+_f08|ompi_\w+_f$")),
    ("mpi", re.compile(r"P?MPIX?_[A-Z][a-z]|MPI(R|D|DI|DU|C|U|OI)_|ADIOI?_|(ompi|opal|mca)_")),
    (
        "runtime",
        re.compile(
            r"std::|__gnu_cxx::|_start$|__libc_|start_thread$|_*clone3?$|_gfortran|GOMP_|gomp_"
            r"|__kmp|_IO_"
        ),
    ),
    (
        "library",
        re.compile(r"H5[A-Z_]|(Petsc|KSP|SNES)[A-Z]|hypre_|HYPRE_|ncmpi_|fftw_|(boost|adios2)::"),
    ),
)
_LIBRARY_SOURCE = re.compile(
    r"(^|/)(H5[A-Z]*[a-z_0-9]*\.c$|src/(mat|vec|ksp|snes|ts|dm|sys)/(\w+/)*(impls|interface|utils)/)"
)


def module_owner(name: str, path: str, roots: Sequence[str]) -> Owner:
    """It looks at the folders around `path`, under each of `roots`."""
    if known := owner_by_name(name):
        return known
    # CPython's own modules, such as `math`, which some builds have inside the interpreter.
    if "/lib-dynload/" in path:
        return "runtime"
    is_installed = is_packaged(path) or any(_is_installed(root, path) for root in roots)
    return "library" if is_installed else "user"


def frame_owner(module: Owner, function: str, file: str, main_has_lines: bool) -> Owner:
    """`function` and `file` are empty where they are unknown."""
    if module not in ("user", "library"):
        return module
    if file:
        # The compiler writes this one, to call the Fortran program.
        if function == "main" and is_fortran(file):
            return "runtime"
        by_source = "library" if _LIBRARY_SOURCE.search(file) else owner_of_source(file)
        return module if by_source == "user" else by_source
    for owner, pattern in _NAMES:
        if pattern.match(function):
            return owner
    if not main_has_lines:
        return module
    # The program was built with -g, and this function was not: it came from an archive.
    return "binding" if re.fullmatch(r"mpi_\w+_", function) else "library"


def _is_installed(root: str, path: str) -> bool:
    """An installation prefix has a package manager's records, or headers but no sources."""
    if not (match := _IN_PREFIX.fullmatch(path)):
        return False

    def has(name: str) -> bool:
        with suppress(OSError):
            os.close(procfs.open_without_links(root, f"{match[1]}/{name}"))
            return True
        return False

    return any(map(has, _PACKAGE_RECORDS)) or (has("include") and not any(map(has, _SOURCE_TREE)))
