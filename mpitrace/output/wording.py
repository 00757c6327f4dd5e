"""How figures and names are spelled, alike in every output."""

import locale
import sys
import time
from collections.abc import Iterable
from dataclasses import replace
from posixpath import basename

from mpitrace.profile.model import Rank
from mpitrace.profile.values import Accuracy, Location
from mpitrace.text import printable as printable

UNKNOWN = "?"
ESTIMATE = "~"
AT_LEAST = "≥"
ASCII_AT_LEAST = ">="
LEGEND = f"{ESTIMATE} marks an estimate, {AT_LEAST} a lower bound, {UNKNOWN} an unknown."

# As a plain flag, False stands for an estimate.
Exactness = bool | Accuracy

_UNITS = ((1.0, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns"))
_BYTE_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB")
_LISTED_RUNS = 6
_IN_ASCII = str.maketrans({AT_LEAST: ASCII_AT_LEAST, "├": "+", "└": "`", "│": "|", "─": "-"})


def duration(seconds: float | None, exact: Exactness = True) -> str:
    if seconds is None:
        return UNKNOWN
    if not abs(seconds) >= 1e-9:
        return marked("0 s", exact)
    scale, unit = next(pair for pair in _UNITS if abs(seconds) >= pair[0] * 0.9995)
    return marked(f"{_three_digits(seconds / scale)} {unit}", exact)


def moment(unix_time: float) -> str:
    """In the reader's time zone, which it names."""
    try:
        return time.strftime("%Y-%m-%d %H:%M:%S %Z", time.localtime(unix_time))
    except (OverflowError, ValueError, OSError):
        return UNKNOWN


def size(nbytes: float | None, exact: Exactness = True) -> str:
    if nbytes is None or (exact == "lower_bound" and nbytes < 1):
        return UNKNOWN
    power = sum(abs(nbytes) >= 1024**at * 0.9995 for at in range(1, len(_BYTE_UNITS)))
    digits = _three_digits(nbytes / 1024**power) if power else f"{nbytes:,.0f}"
    return marked(f"{digits} {_BYTE_UNITS[power]}", exact)


def bandwidth(bytes_per_second: float | None, exact: Exactness = True) -> str:
    amount = size(bytes_per_second, exact)
    return UNKNOWN if amount == UNKNOWN else f"{amount}/s"


def _three_digits(value: float) -> str:
    decimals = 0 if abs(value) >= 99.95 else 1 if abs(value) >= 9.995 else 2
    return f"{value:,.{decimals}f}"


def count(number: int | None, exact: Exactness = True) -> str:
    if number is None or (exact == "lower_bound" and not number):
        return UNKNOWN
    return marked(f"{number:,}", exact)


def rate(per_second: float | None, accuracy: Accuracy) -> str:
    """A whole number. An estimate keeps two digits, and a lower bound is rounded down."""
    if per_second is None:
        return UNKNOWN
    if accuracy == "estimated":
        per_second = float(f"{per_second:.2g}")
    return count(int(per_second) if accuracy == "lower_bound" else round(per_second), accuracy)


def percent(share: float | None, exact: Exactness = True) -> str:
    return UNKNOWN if share is None else marked(f"{share:.1%}", exact)


def plural(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def place(location: Location) -> str:
    """`solve (solver.c:141)`, or as much of it as is known."""
    source = None
    if location.file:
        source = basename(location.file) + (f":{location.line}" if location.line else "")
    elif location.module:
        offset = "" if location.offset is None else f"+{location.offset:#x}"
        source = basename(location.module) + offset
    if location.function and source:
        return printable(f"{location.function} ({source})")
    return printable(location.function or source or UNKNOWN)


def whole_function(location: Location) -> str:
    """Without an address, for a figure that covers all of the function."""
    return place(replace(location, offset=None) if location.function else location)


def runs(numbers: Iterable[int]) -> list[range]:
    """The stretches of consecutive numbers."""
    found: list[range] = []
    for number in sorted(set(numbers)):
        start = found.pop().start if found and found[-1].stop == number else number
        found.append(range(start, number + 1))
    return found


def run_list(stretches: list[range], others: Iterable[str] = ()) -> str:
    """`0-16,18-63`, cut short when it would fill a line."""
    items = [
        (f"{run.start}-{run.stop - 1}" if len(run) > 1 else str(run.start), len(run))
        for run in stretches
    ] + [(printable(name), 1) for name in others]
    left_out = sum(size for _, size in items[_LISTED_RUNS:])
    listed = ",".join(text for text, _ in items[:_LISTED_RUNS])
    return f"{listed} and {left_out:,} more" if left_out else listed


def rank_list(ranks: Iterable[Rank]) -> str:
    """`rank 17` or `ranks 0-16,18-63`."""
    return label_list([rank.label for rank in ranks])


def label_list(labels: list[str]) -> str:
    numbers = runs(int(label) for label in labels if label.isdecimal())
    listed = run_list(numbers, (label for label in labels if not label.isdecimal()))
    return f"rank {listed}" if len(labels) == 1 else f"ranks {listed}"


def marked(text: str, exact: Exactness) -> str:
    if exact == "unknown":
        return UNKNOWN
    if exact == "lower_bound":
        return AT_LEAST + text
    return text if exact in (True, "exact") else ESTIMATE + text


def no_calls_note(ranks: Iterable[Rank]) -> str:
    return (
        f"no MPI call was seen between Init and Finalize on {rank_list(ranks)}: either there was "
        "none but trivial local ones, or they were made in a way that is not traced"
    )


def for_terminal(text: str) -> str:
    """Spells ≥ and a tree's lines for the terminal. Apply it before layout: `>=` is wider."""
    if text.isascii():
        return text
    # In the C locale Python writes UTF-8, which the locale says that the terminal cannot show.
    encodings = locale.nl_langinfo(locale.CODESET), getattr(sys.stdout, "encoding", None) or "utf-8"
    is_utf8 = all(name.lower().replace("-", "") == "utf8" for name in encodings)
    return text if is_utf8 else text.translate(_IN_ASCII)
