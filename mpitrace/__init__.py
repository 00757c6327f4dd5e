"""Finds out why an MPI job is slow, stuck or dead.

The names in `__all__` read saved profiles. Every module in this package is private and may change
in any release.
"""

from typing import TYPE_CHECKING

from mpitrace.errors import MpitraceError, ProfileError, UnknownTableError

__all__ = [
    "Diagnosis",
    "Finding",
    "MpitraceError",
    "Profile",
    "ProfileError",
    "UnknownTableError",
    "diagnose",
    "load",
]

if TYPE_CHECKING:
    from mpitrace.api import Diagnosis, Finding, Profile, diagnose, load
else:
    # Every command imports this package, and `run` must not wait for numpy.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'mpitrace' has no attribute {name!r}")
        import mpitrace.api

        return getattr(mpitrace.api, name)

    def __dir__() -> list[str]:
        return __all__
