"""Plain tables that fit a width by shortening names and dropping columns, never digits."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from rich.cells import cell_len

from mpitrace.output.wording import for_terminal, plural

_GAP = "  "
_SHORTEST_NAME = 24
_ANY_WIDTH = 10_000
# A bare address after a function's name, C++ scopes from the outermost, and then the calls between
# the user's frame and the last one.
_DETAILS = (
    re.compile(r" \([^ ()]+\+0x[0-9a-f]+\)"),
    re.compile(r"\b\w+::"),
    re.compile(r" > .+?(?= > )"),
)


@dataclass(frozen=True, slots=True)
class Column:
    title: str
    # Text is aligned left and may be shortened; figures are aligned right.
    text: bool = False
    # When the table is too wide, the highest goes first. Zero never goes.
    expendable: int = 0


@dataclass(frozen=True, slots=True)
class Table:
    columns: Sequence[Column]
    rows: Sequence[Sequence[str]]
    # A sentence to go under it.
    caption: str = ""


def more_functions(left_out: int) -> str:
    """The caption of a table that shows only the first functions."""
    return f"... {plural(left_out, 'more function')} in --format csv" if left_out else ""


def guides(lasts: Sequence[bool], is_first: bool = True) -> str:
    """The lines before a row of a tree. `lasts` tells at each fork if the branch is the last."""
    parts = ["   " if is_last else "│  " for is_last in lasts]
    if lasts and is_first:
        parts[-1] = "└─ " if lasts[-1] else "├─ "
    return "".join(parts)


def natural_width(whole: Table) -> int:
    """What it takes with nothing shortened or dropped."""
    return max(map(cell_len, table(whole.columns, whole.rows, _ANY_WIDTH)))


def table(columns: Sequence[Column], rows: Sequence[Sequence[str]], width: int) -> list[str]:
    """The heading, then a line for each row."""
    lines = [[column.title for column in columns], *([*map(for_terminal, row)] for row in rows)]
    widths = {index: max(cell_len(line[index]) for line in lines) for index in range(len(columns))}
    _fit(columns, widths, width)
    return [
        _GAP.join(_cell(line[at], widths[at], columns[at].text) for at in widths).rstrip()
        for line in lines
    ]


def shorten(text: str, width: int) -> str:
    """Drops what tells least, then cuts the middle: a call site ends with its file and line."""
    for detail in _DETAILS:
        while cell_len(text) > width and detail.search(text):
            text = detail.sub("", text, count=1)
    keep = min(len(text), width)
    result = text
    while cell_len(result) > width and keep > 0:
        head = max(keep - 2, 0) // 2
        tail = max(keep - 2, 0) - head
        result = f"{text[:head]}..{text[len(text) - tail :]}"
        keep -= 1
    return result


def _fit(columns: Sequence[Column], widths: dict[int, int], width: int) -> None:
    def excess(longest_name: int) -> int:
        cells = (
            min(size, longest_name) if columns[at].text else size for at, size in widths.items()
        )
        return sum(cells) + len(_GAP) * (len(widths) - 1) - width

    for index in sorted(widths, key=lambda at: -columns[at].expendable):
        if columns[index].expendable and excess(_SHORTEST_NAME) > 0:
            del widths[index]
    longest_name = next((size for size in range(width, 4, -1) if excess(size) <= 0), 4)
    for index, size in widths.items():
        if columns[index].text:
            widths[index] = min(size, longest_name)


def _cell(text: str, width: int, is_text: bool) -> str:
    text = shorten(text, width)
    padding = " " * (width - cell_len(text))
    return text + padding if is_text else padding + text
