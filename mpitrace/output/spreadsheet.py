"""CSV. An unknown figure is an empty cell."""

import csv
from collections.abc import Iterable
from functools import lru_cache
from typing import TextIO

from mpitrace.output.data_tables import DIGITS, Row, Value, columns_of, rows_of
from mpitrace.profile.model import Profile
from mpitrace.text import printable


def write_csv(profile: Profile, stream: TextIO, table: str = "functions") -> None:
    write_rows(columns_of(table), rows_of(profile, table), stream)


def write_rows(columns: Iterable[str], rows: Iterable[Row], stream: TextIO) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(columns)
    writer.writerows(map(_cell, row) for row in rows)


def _cell(value: Value) -> str | int | None:
    if isinstance(value, float):
        return f"{value:.{DIGITS}f}"
    if isinstance(value, bool):
        return "true" if value else "false"
    return _text(value) if isinstance(value, str) else value


@lru_cache(maxsize=1 << 16)
def _text(text: str) -> str:
    """An apostrophe keeps a spreadsheet from taking a name for a formula.

    Some locales split cells at semicolons, so the text after each one is guarded too.
    """
    return ";".join(
        f"'{part}" if part.lstrip(' "').startswith(("=", "+", "-", "@")) else part
        for part in printable(text).split(";")
    )
