"""What the name or the folder of a file says about whose code it holds."""

import re
from functools import lru_cache

from mpitrace.profile.values import Location, Owner

_BINDING = re.compile(
    r"libmpi\w*?(_mpifh|_usempi|fort|f90|f77|cxx|_java|gf|if)|libfmpich|MPI\.([\w-]+\.)*so$"
)
_MPI = re.compile(
    r"libmpi_(abi|mt|ibm|intel|gnu|cray|nvidia|aocc|amd|gtl)[\w]*\.so"
    r"|lib(p?mpi|mpich|open-(pal|rte)|uc[cmpst]|uct_\w+|fabric|psm2?|pmi[2x]?|hcoll)[.-]"
    r"|(lib)?mca_\w+\.so|lib\w+-fi\.so"
)
_RUNTIME = re.compile(
    r"\[vdso\]|ld-|libmpitrace|(lib)?python[\d.]*t?($|\.so)|libjulia|libffi\.|_ctypes\."
    r"|lib(c|m|mvec|dl|rt|pthread|gcc_s|stdc\+\+|c\+\+(abi)?|gfortran|quadmath|gomp|omp|iomp5"
    r"|imf|svml|intlc|ifcore|ifcoremt|ifport|irc|flang|nvf|nvomp|gotcha)[.-]"
)
_GENERAL_LIBRARY = re.compile(
    r"lib(hdf5|p?netcdf|adios|cgns|petsc|slepc|HYPRE|[sdcz]?mumps|superlu|(par)?metis|(pt)?scotch"
    r"|scalapack|blacs|elpa|p?arpack|lapack|c?blas|openblas|blis|flexiblas|mkl_|sci_|fftw3|sundials"
    r"|p4est|boost_|trilinos|teuchos|[te]petra|kokkos|caf_|cud(a|art)\.|cublas|[nr]ccl|amdhip)"
)
# Where distributions, module trees and package managers install.
_PACKAGED_FOLDER = re.compile(
    r"^/(usr|lib\w*|s?bin|nix|gnu|cvmfs|snap)/(?!local/(s?bin|src)/|src/|home/|people/|WS\d|work)"
    r"|^/opt/(intel|cray|nvidia|rocm|amd|arm|ohpc|ibm|hpe|mellanox|rh|apps|software|sw|openfoam)"
    r"|^/(apps?l?|apps\d|sw|soft|software)/(?!$)(.+/)?(lib|lib64|bin|include)/"
    r"|/(site|dist)-packages/|/lib(64)?/python\d[\d.]*t?/|^<__array_function__ "
    r"|/opt/spack/|/spack-stage[-/]|/[\w.+-]+-[a-z2-7]{32}/|/easybuild/"
    r"|/[\w.+-]+/[\w.]+-(GCC(core)?|foss|gompi|gfbf|intel|iimpi|cpe[A-Z]\w+)-\d[^/]*/"
    r"|/\.?(\w*conda|\w*mamba|miniforge|mambaforge|pixi)\d?/"
)
_RUNTIME_HEADER = re.compile(
    r"/include/c\+\+/|/lib/gcc/|/lib/clang/|^/usr/include/([\w-]+-linux-\w+/)?(bits/|sys/)"
    r"|^/usr/include/(std\w+|string|math|unistd)\.h$|^<frozen |/(runpy|threading)\.py$"
)
_BINDING_SOURCE = re.compile(r"/mpi4py/|/mpi/cxx/|/mpicxx\.h$")


@lru_cache(maxsize=1024)
def owner_by_name(module: str) -> Owner | None:
    """For the files whose names are well known."""
    if _RUNTIME.match(module):
        return "runtime"
    if _BINDING.match(module):
        return "binding"
    if _MPI.match(module):
        return "mpi"
    return "library" if _GENERAL_LIBRARY.match(module) else None


def is_packaged(path: str) -> bool:
    """Whether it lies where software is installed, as against where it is written and built."""
    return bool(_PACKAGED_FOLDER.search(path))


@lru_cache(maxsize=4096)
def owner_of_source(path: str) -> Owner:
    """For a header, a source file or a Python module."""
    if _BINDING_SOURCE.search(path):
        return "binding"
    if _RUNTIME_HEADER.search(path):
        return "runtime"
    return "library" if is_packaged(path) else "user"


def owner_of(frame: Location) -> Owner:
    """Older profiles, and frames that were not named in time, have only their module's name."""
    return frame.owner or owner_by_name(frame.module or "") or "user"
