"""Which symbols are MPI calls, and which of those are traced."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import cache, lru_cache

from mpitrace.bundle import bundle_root

# All-capital names are callbacks or Fortran's; so are names that end in _f, _f08 or _.
_CALL = re.compile(r"P?(MPIX?_(?=\w*[a-z])[A-Z]\w{0,96})(?<!_f)(?<!_f08)(?<!_)", re.ASCII)
_RETURNS_VALUE = re.compile(
    r"MPI_(Wtime|Wtick|Aint_.*|(?!Status).*_(c2f|f2c|toint|fromint))"
    r"|MPIX_(Query_.*|Async_get_.*|Request_is_complete)"
)


def call_name(symbol: str) -> str | None:
    """The C name of the call that a symbol stands for, or None if it is no MPI call."""
    match = _CALL.fullmatch(symbol)
    return match[1] if match else None


@cache
def _local_calls() -> re.Pattern[str]:
    listing = (bundle_root() / "share/record/local_calls.def").read_text()
    patterns = re.findall(r'^"(.+)",$', listing, re.MULTILINE)
    return re.compile("|".join(pattern.replace("*", ".*") for pattern in patterns))


def is_local(name: str) -> bool:
    """Whether the call is trivial and never waits for another rank."""
    return _local_calls().fullmatch(name) is not None


@lru_cache(maxsize=4096)
def returns_error_code(name: str) -> bool:
    return _RETURNS_VALUE.fullmatch(name) is None


def is_selected(name: str, patterns: Sequence[str]) -> bool:
    """Whether `--functions` asks for a call. With no patterns, all but the local calls are."""
    if not patterns:
        return not is_local(name)
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)
