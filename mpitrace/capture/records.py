"""The layouts of the records, read from the C headers that declare them."""

import re
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from mpitrace.bundle import bundle_root, read_defines

Records = NDArray[np.void]

_SCALARS = {
    f"{sign}int{bits}_t": np.dtype(f"{sign}int{bits}")
    for sign in ("", "u")
    for bits in (8, 16, 32, 64)
}
_MEMBER = re.compile(r"(?:struct )?(\w+) (\w+)(?:\[(\w+)\])?;")


@dataclass(frozen=True)
class Layout:
    constants: dict[str, int]
    structures: dict[str, np.dtype[np.void]]


@cache
def read_layout(*headers: str) -> Layout:
    """`headers` are paths below the bundle's `share/`, each after those that it includes."""
    layout = Layout({}, {})
    for header in headers:
        text = re.sub(r"/\*.*?\*/", "", (bundle_root() / "share" / header).read_text(), flags=re.S)
        layout.constants.update(read_defines(header))
        for name, body in re.findall(r"^struct (\w+) \{(.*?)^\};", text, re.M | re.S):
            members = [_member(layout, *member) for member in _MEMBER.findall(body)]
            layout.structures[name] = np.dtype(members, align=True)
    return layout


def _member(layout: Layout, kind: str, name: str, length: str) -> tuple[str, np.dtype[np.generic]]:
    count = layout.constants.get(length) or int(length or 0)
    if kind == "char":
        return name, np.dtype(f"S{count}")
    element = _SCALARS[kind] if kind in _SCALARS else layout.structures[kind]
    return name, np.dtype((element, (count,))) if count else element


RECORD_HEADER = "record/mpitrace_record.h"
RECORD = read_layout(RECORD_HEADER)
SITE = RECORD.structures["mpitrace_site"]
