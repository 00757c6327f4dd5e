"""Which MPI functions a process can reach, by the names that its files import or spell out."""

import os
from collections.abc import Iterable

from mpitrace.capture.bpf.literals import named_calls
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.notes import Note
from mpitrace.target.image import Image, LoadedFile

_SYSTEM_FOLDERS = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")


class Reach:
    """The functions that are worth a probe where each probe is dear. It only grows."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._names = {name.lower() for name in (*LIFECYCLE_FUNCTIONS, *patterns)}
        self._is_everything = False
        self._may_call_by_name = False

    def __contains__(self, name: str) -> bool:
        return self._is_everything or name.lower() in self._names

    @property
    def note(self) -> Note | None:
        return Note("imports_only") if self._may_call_by_name and not self._is_everything else None

    def extend(self, image: Image) -> None:
        imported = imported_calls(image)
        self._names |= imported
        # A linker takes from a static library only what is used, and dlsym leaves no trace.
        self._is_everything |= not imported or any(file.is_program for file in image.libraries)
        self._may_call_by_name |= bool(_users_of_dlsym(image))

    def extend_by_literals(self, image: Image) -> None:
        """Follows `extend`. A name that is put together at run time is still missed."""
        if self.note:
            for file in (*_users_of_dlsym(image), *(f for f in image.files if f.is_program)):
                self._names |= named_calls(image.pid, file)


def imported_calls(image: Image) -> set[str]:
    """C names in lower case. It is empty where the program looks its functions up by name."""
    files = [file.contents.imports for file in _programs_files(image)]
    found = [each for each in files if not (each.is_fortran_binding or each.is_cxx_binding)]
    if any(imports.uses_cxx for imports in found):
        found += [each for each in files if each.is_cxx_binding]
    return {name for imports in found for name in imports.names}


def _programs_files(image: Image) -> list[LoadedFile]:
    return [file for file in image.files if not (file.catalogue or file.is_component)]


def _users_of_dlsym(image: Image) -> list[LoadedFile]:
    """Many libraries that come with the system or the MPI use dlsym, for their own plugins."""
    installed = (
        *_SYSTEM_FOLDERS,
        *(f"{os.path.dirname(f.mapping.path)}/" for f in image.libraries),
    )
    return [
        file
        for file in _programs_files(image)
        if file.contents.imports.uses_dlsym and not file.contents.imports.is_fortran_binding
        if file.is_program or file.contents.calls_mpi or not file.mapping.path.startswith(installed)
    ]
