"""Which MPI functions a process can reach, by the names that its files import."""

import re
from collections.abc import Iterable

from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.target import hazards
from mpitrace.target.image import Image, is_component

# A binding imports every function, and its own names tell which the program calls.
_FORTRAN_BINDING = re.compile(r"libmpi\w*?(fort|mpifh|usempi|f77|f90)|libfmpi")
_CXX_BINDING = re.compile(r"libmpi\w*?cxx")
_NOTE = (
    "Only the MPI functions that the program imports are probed here: one that it "
    "finds with dlsym or ctypes is not counted unless --functions gives its full name."
)


class Reach:
    """The functions that are worth a probe where each probe is dear. It only grows."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._names = {name.lower() for name in (*LIFECYCLE_FUNCTIONS, *patterns)}
        self._is_everything = False
        self._may_call_by_name = False

    def __contains__(self, name: str) -> bool:
        return self._is_everything or name.lower() in self._names

    @property
    def note(self) -> str | None:
        return _NOTE if self._may_call_by_name and not self._is_everything else None

    def extend(self, image: Image) -> None:
        imported = imported_calls(image)
        self._names |= imported
        # A linker takes from a static library only what is used, and dlsym leaves no trace.
        self._is_everything |= not imported or any(file.is_program for file in image.libraries)
        self._may_call_by_name |= any(
            file.contents.imports.uses_dlsym
            for file in image.files
            if not (file.catalogue or is_component(file.mapping.name))
            and (file.is_program or not hazards.is_exempt(file.mapping, file.contents.calls_mpi))
        )


def imported_calls(image: Image) -> set[str]:
    """C names in lower case. It is empty where the program looks its functions up by name."""
    files = [
        file
        for file in image.files
        if not (file.catalogue or is_component(file.mapping.name))
        and (file.is_program or not _FORTRAN_BINDING.match(file.mapping.name))
    ]
    bindings = [f for f in files if not f.is_program and _CXX_BINDING.match(f.mapping.name)]
    found = [file.contents.imports for file in files if file not in bindings]
    if any(imports.uses_cxx for imports in found):
        found += [file.contents.imports for file in bindings]
    return {name for imports in found for name in imports.names}
