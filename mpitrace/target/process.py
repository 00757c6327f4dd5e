"""The processes that are ranks."""

import pwd
from dataclasses import dataclass
from functools import cache

from mpitrace.profile.invocation import Invocation
from mpitrace.target.identity import Identity
from mpitrace.target.image import Image
from mpitrace.target.procfs import ProcessKey

__all__ = ["Identity", "ProcessKey", "RankProcess", "user_name"]


@dataclass(frozen=True, slots=True)
class RankProcess:
    """A process that has an MPI library loaded."""

    key: ProcessKey
    identity: Identity
    uid: int
    command: str
    image: Image
    invocation: Invocation | None = None

    @property
    def pid(self) -> int:
        return self.key.pid


@cache
def user_name(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)
