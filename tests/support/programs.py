"""Compiles test programs, once for each content, into a folder that every user can read."""

import fcntl
import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

from support.paths import CACHE, RANK_SIDE

_LANGUAGES = {
    ".c": "c",
    ".S": "c",
    ".cc": "c++",
    ".cpp": "c++",
    ".f90": "fortran",
    ".F90": "fortran",
}
_PLAIN_COMPILERS = {"c": ["gcc"], "c++": ["g++"], "fortran": ["gfortran"]}


def build(mpi, *sources, flags=(), name=None):
    """The program made from `sources`, with `mpi`'s compiler or, if that is None, a plain one.

    The first source decides the language and the default name. `flags` come last, so they may
    name libraries; with "-shared" and "-fPIC" the result is a library. A Python source is copied,
    with the handshake module beside it. The result is shared: copy it before you change it.
    """
    sources = [Path(source) for source in sources]
    if sources[0].suffix == ".py":
        return _cached(sources[0].name, ["cp", *sources, RANK_SIDE / "handshake.py", "."])

    language = _LANGUAGES[sources[0].suffix]
    if language == "fortran":
        sources.append(RANK_SIDE / "handshake_fortran.c")
    if mpi:
        mpi.require()
    name = name or sources[0].stem
    compiler = (mpi.compilers if mpi else _PLAIN_COMPILERS)[language]
    run_path = [f"-Wl,-rpath,{mpi.library.parent}"] if mpi else []
    options = ["-g", "-O1", "-pthread", "-D_GNU_SOURCE", f"-I{RANK_SIDE}", *run_path]
    included = [path for source in sources for path in _included_by(source)]
    pins = [mpi.library.parents[1] / "pins"] if mpi else []
    return _cached(
        name,
        [*compiler, *options, *sources, "-o", name, *flags],
        also_reads=[RANK_SIDE / "handshake.h", *included, *pins],
        env=mpi.env if mpi else {},
    )


def _included_by(source):
    for name in re.findall(rb'(?m)^#include "(.+)"', source.read_bytes()):
        if (path := source.parent / name.decode()).is_file():
            yield path
            yield from _included_by(path)


def _cached(name, command, also_reads=(), env=None):
    digest = hashlib.sha256()
    for word in map(str, [*command, *also_reads]):
        digest.update(word.encode() + b"\0")
        path = word.rpartition("=")[2]  # as in -Wl,--version-script=FILE
        if os.path.isabs(path) and os.path.isfile(path):
            digest.update(Path(path).read_bytes())
    folder = CACHE / "programs" / digest.hexdigest()[:20]
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_suffix(".lock").open("a+") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / ".built").exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            result = subprocess.run(
                command, cwd=folder, env={**os.environ, **(env or {})}, capture_output=True
            )
            assert result.returncode == 0, f"cannot build {name}:\n{result.stderr.decode()}"
            (folder / ".built").touch()
    return folder / name


def barriers(mpi):
    """The smallest useful job: "ready", as many barriers as its argument says, "done"."""
    return build(mpi, RANK_SIDE / "barriers.c")
