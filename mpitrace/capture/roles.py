"""What a call does, and which of its arguments say with whom, by the recorder's own tables."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cache, lru_cache
from typing import NamedTuple

from mpitrace.bundle import bundle_root
from mpitrace.capture.arguments import signature_of

_ROW = re.compile(r'^(?:STEP|POLL)\("(.+)", (\w+), \w+, "(.*)"\)$', re.M)
_RENAMED = {"dest": "peer", "recvcount": "count", "recvtype": "type"}


class Roles(NamedTuple):
    # As in flight.def, or SEND or SENDRECV.
    action: str
    # By role, counted from 0. Only SENDRECV has `source` and `recvtag`, besides `peer` and `tag`.
    positions: Mapping[str, int]


@cache
def _rows() -> list[tuple[str, str, str]]:
    return _ROW.findall((bundle_root() / "share/record/flight.def").read_text())


@lru_cache(maxsize=4096)
def roles_of(function: str) -> Roles | None:
    """None for a call that neither table knows."""
    roles = _of_signature(function)
    prefix, _, stem = function.removesuffix("_c").partition("_")
    if prefix == "MPIX" and not stem.endswith("_init"):
        return None
    for patterns, action, names in _rows():
        if any(fnmatchcase(stem, pattern) for pattern in patterns.split()):
            own = {role: position for position, role in enumerate(names.split()) if role != "_"}
            return Roles(action, {**(roles.positions if roles else {}), **own})
    return roles


def _of_signature(function: str) -> Roles | None:
    signature = signature_of(function)
    if signature is None:
        return None
    given = signature.positions
    if "tag" in given:
        action = "SENDRECV" if "source" in given else "SEND"
    elif "source" in given:
        action = "RECEIVE"
    else:
        action = "COLLECTIVE" if "comm" in given else "OTHER"
    names = _RENAMED | ({"source": "peer", "recvtag": "tag"} if action == "RECEIVE" else {})
    positions = {names.get(role, role): position for role, position in given.items()}
    # Which of a collective's counts has a meaning on every rank is for flight.def to say.
    if action == "COLLECTIVE" or "partitions" in given:
        positions = {role: at for role, at in positions.items() if role not in ("count", "type")}
    return Roles(action, positions)
