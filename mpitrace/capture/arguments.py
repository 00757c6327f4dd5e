"""Which argument of which call says what, from the table that the native hooks use too."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache, lru_cache

from mpitrace.bundle import bundle_root

_SIZELESS_SHAPES = frozenset(
    {"NOTHING", "FREE", "FREE_ALL", "FREE_REQUEST", "WAIT_ALL", "WAIT_ANY"}
)
# Judged by the name, so that a call that is newer than the table is noticed.
_SOUNDS_LIKE_DATA = re.compile(
    r"send|bcast|gather|scatter|alltoall|reduce(?!_local)|scan|^mpix?_r?(put|get)(_notify)?(_c)?$"
    r"|accumulate|file_i?(read|write)(?!.*_end$)|_start(all)?_"
)


@dataclass(frozen=True)
class Signature:
    shape: str
    # By role, counted from 0.
    positions: Mapping[str, int]
    has_large_counts: bool

    @property
    def moves_data(self) -> bool:
        """A call that makes a persistent request does not: its starts do."""
        return self.shape not in _SIZELESS_SHAPES and "persistent" not in self.positions

    @property
    def sends_to_peer(self) -> bool:
        return self.moves_data and "dest" in self.positions and self.shape != "FETCH"


@cache
def table() -> dict[str, tuple[str, list[str]]]:
    """The shape and the roles of each name, which lacks its `MPI_`."""
    text = (bundle_root() / "share/record/arguments.def").read_text()
    return {
        name: (shape, roles.split())
        for names, shape, roles in re.findall(r'^CALLS\("(.+)", (\w+), "(.+)"\)$', text, re.M)
        for name in names.split()
    }


@lru_cache(maxsize=4096)
def signature_of(name: str) -> Signature | None:
    prefix, _, stem = name.partition("_")
    row = table().get(stem.removesuffix("_c"))
    if row is None or (prefix == "MPIX" and not stem.endswith("_init")):
        return None
    shape, roles = row
    positions = {role: position for position, role in enumerate(roles) if role != "_"}
    return Signature(shape, positions, stem.endswith("_c") or "partitions" in positions)


def is_undecoded(name: str) -> bool:
    """Whether the call seems to move data, and the table does not say how much."""
    return not signature_of(name) and _SOUNDS_LIKE_DATA.search(name.lower()) is not None
