"""Tells a rank from a process that has an MPI only because a preloaded tool links with it."""

import os
import re

from mpitrace.target.identity import Environment, was_launched_as_rank
from mpitrace.target.image import Image, LoadedFile
from mpitrace.target.launchers import is_launchers_process

# These stand between a launcher and its ranks, and so have the ranks' variables.
_WRAPPER = re.compile(r"(ba|da|z|t?c|k)?sh|sudo|timeout|time|mpitrace")


def has_own_mpi(image: Image, name: str, environment: Environment) -> bool:
    """`name` is the process's, which for a script is the script's."""
    if not any(file.catalogue and not file.catalogue.is_wrapper for file in image.files):
        return False
    # The memory map has the names that links lead to, such as libdarshan.so.0.0.0.
    entries = re.split(r"[\s:]", environment.get("LD_PRELOAD", ""))
    preloads = tuple(filter(None, map(os.path.basename, entries)))
    callers = [file for file in image.files if _calls_mpi(file)]
    if not callers or not all(file.mapping.name.startswith(preloads) for file in callers):
        return True
    # Such a process makes no call, unless it finds MPI's functions with dlsym, as Julia does.
    names = {name, *(file.mapping.name for file in image.files if file.is_program)}
    is_above_ranks = any(_WRAPPER.fullmatch(each) or is_launchers_process(each) for each in names)
    return was_launched_as_rank(environment) and not is_above_ranks


def _calls_mpi(file: LoadedFile) -> bool:
    """Leaves out the MPI's own files."""
    imports = file.contents.imports
    if file.catalogue:
        return file.is_program or file.catalogue.is_wrapper
    is_binding = imports.is_fortran_binding or imports.is_cxx_binding
    return bool(imports.names) and not (is_binding or file.is_component)
