"""Turns a symbol into the name that its author would recognise."""

import re

_CLONE = re.compile(r"( \[clone [^\]]*\])+$|(\.(cold|part|isra|constprop|lto_priv|llvm|\d+))+$")
_FORTRAN_PROCEDURES = (
    re.compile(r"__([a-z]\w*)_MOD_(\w+)"),  # GNU
    re.compile(r"([a-z][a-z0-9_]*)_mp_([a-z0-9_]+)_"),  # Intel
    re.compile(r"_QM([a-z0-9_]+)P([a-z0-9_]+)"),  # Flang
)
_FORTRAN_FILE = re.compile(r"\.(f|for|ftn|f\d\d)$", re.IGNORECASE)
_QUALIFIERS = re.compile(r"\)( const| volatile| &&?)+$")


def readable_name(symbol: str, file: str | None) -> str:
    """`symbol` is already demangled if it is C++; `file` is its source file, where known."""
    name = _CLONE.sub("", symbol.partition("@")[0]) or symbol
    for pattern in _FORTRAN_PROCEDURES:
        if match := pattern.fullmatch(name):
            return f"{match[1]}::{match[2]}"
    if file and _FORTRAN_FILE.search(file) and not name.endswith("__"):
        return name.removesuffix("_")
    name = _QUALIFIERS.sub(")", re.sub(r"\[abi:\w+\]", "", name))
    return _without_signature(name) if name.endswith(")") else name


def _without_signature(name: str) -> str:
    name = name[: _last_outside_brackets(name, "(")] if "(" in name else name
    # Only a template's name comes with a return type.
    if name.endswith(">") and "operator" not in name:
        return name[_last_outside_brackets(name, " ") + 1 :]
    return name


def _last_outside_brackets(name: str, wanted: str) -> int:
    opening, closing = ("(", ")") if wanted == "(" else ("(<", ")>")
    depth = 0
    for index in range(len(name) - 1, -1, -1):
        depth += (name[index] in closing) - (name[index] in opening)
        if depth == 0 and name[index] == wanted:
            return index
    return -1
