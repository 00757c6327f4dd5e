"""Builds thousands of lines at once, in about half the time that `%` takes.

A column is a matrix of bytes with a row for each line. Zero bytes are padding, and are dropped.
"""

import sys
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.uint8]
Numbers = NDArray[np.int64]

_GROUP = 10_000
# The four digits of each group: inside a number, at its front, and as all of it.
_GROUPS = np.array(
    [b"%04d" % n for n in range(_GROUP)]
    + [(b"%d" % n if n else b"").rjust(4, b"\0") for n in range(_GROUP)]
    + [b"0".rjust(4, b"\0")],
    "S4",
).view(np.uint32)


def lines(*parts: Column | bytes) -> bytes:
    """Bytes are the same on each line."""
    count = next(len(part) for part in parts if not isinstance(part, bytes))
    columns = [_repeated(part, count) if isinstance(part, bytes) else part for part in parts]
    matrix = np.concatenate(columns, axis=1)
    return bytes(matrix[matrix != 0].data)


def choice(texts: Sequence[str], which: NDArray[np.intp]) -> Column:
    encoding = sys.getfilesystemencoding()
    table = np.array([text.encode(encoding, "backslashreplace") for text in texts], "S")
    return table[which].view(np.uint8).reshape(len(which), -1)


def integer(values: Numbers, width: int = 0) -> Column:
    """None may be negative. Spaces fill the width."""
    count = -(-max(len(str(values.max())), width) // 4)
    groups = np.empty((len(values), count), np.uint32)
    for place in reversed(range(count)):
        higher = values // _GROUP
        index = values - higher * _GROUP + (higher == 0) * _GROUP
        if place == count - 1:
            index[values == 0] = 2 * _GROUP
        groups[:, place], values = _GROUPS[index], higher
    column = groups.view(np.uint8)
    if width:
        np.maximum(column[:, -width:], ord(" "), out=column[:, -width:])
    return column


def thousandths(values: Numbers, width: int = 0) -> Column:
    """With three decimals. A negative one cannot have a width."""
    whole, rest = np.divmod(np.abs(values), 1000)
    sign = (values < 0).astype(np.uint8)[:, None] * np.uint8(ord("-"))
    point = _repeated(b".", len(values))
    return np.concatenate([sign, integer(whole, max(width - 4, 0)), point, padded(rest, 3)], axis=1)


def padded(values: Numbers, digits: int) -> Column:
    """With zeros in front."""
    return integer(values + 10**digits)[:, -digits:]


def only(shown: NDArray[np.bool_], column: Column) -> Column:
    return column if shown.all() else column * shown[:, None]


def _repeated(text: bytes, count: int) -> Column:
    return np.broadcast_to(np.frombuffer(text, np.uint8), (count, len(text)))
