"""Which symbols are MPI calls, and which of those return an error code."""

import re
from functools import lru_cache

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


@lru_cache(maxsize=4096)
def returns_error_code(name: str) -> bool:
    return _RETURNS_VALUE.fullmatch(name) is None
