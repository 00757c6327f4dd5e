"""Turns a symbol into the name that its author would recognise."""

import re

# What compilers append to a part, a copy or an OpenMP region of a function.
_CLONE = re.compile(
    r" \[clone .*"
    r"|(?<=\w)\.(cold|part|isra|constprop|lto_priv|llvm|localalias|_?omp_\w+|DIR|extracted|\d+)"
    r"(\..*)?$"
)
_FORTRAN_PROCEDURES = (
    re.compile(r"__([a-z][\w.]*?)_MOD_(\w+)"),  # GNU
    re.compile(r"([a-z][a-z0-9_]*?)_(?:mp|MP|IP)_([a-z0-9_]+)_"),  # Intel
    # Flang: a module, its submodules or a host procedure, and then the procedure.
    re.compile(r"_Q(?:M([a-z0-9_]+))?(?:S[a-z0-9_]+)*(?:F([a-z0-9_]*))?P([a-z0-9_]+)"),
)
_FORTRAN_FILE = re.compile(r"\.(f|for|ftn|fpp|f\d\d)$", re.IGNORECASE)
_NOISE = re.compile(r"\[abi:\w+\]|\(anonymous namespace\)::|(?<=\))( const| volatile| &&?)+")
_TOKEN = re.compile(r"\boperator(?:\(\)|<=>|<<=?|>>=?|->\*?|[<>]=?| (?=\w))|[<>(){} ]|\w+|.")
_NAMESPACE = re.compile(r"\b\w+::")
_LONGEST_ARGUMENTS = 20
# The C library's inner names, and its variants of a function for each processor.
_INNER_NAME = re.compile(
    r"__(?:GI_+)?(?:libc_|ieee754_)?([a-z]\w*?)_(?:internal|fma|sse|ssse3|avx|evex|erms|sve)\w*"
)


def readable_name(symbol: str, file: str | None) -> str:
    """`symbol` is already demangled if it is C++; `file` is its source file, where known."""
    name = _CLONE.sub("", symbol.partition("@")[0]) or symbol
    for pattern in _FORTRAN_PROCEDURES:
        if match := pattern.fullmatch(name):
            return "::".join(filter(None, match.groups()))
    if match := _INNER_NAME.fullmatch(name):
        return match[1]
    if file and is_fortran(file) and not name.endswith("__"):
        return name.removesuffix("_")
    return _shortened(_NOISE.sub("", name)) or name if re.search("[(<]", name) else name


def is_fortran(file: str) -> bool:
    return bool(_FORTRAN_FILE.search(file))


def _shortened(name: str) -> str:
    """Without its return type and parameters, and with only short template arguments."""
    # The text so far at each open bracket, which it starts with.
    levels = [""]
    for token in _TOKEN.findall(name):
        if token in "<({":
            levels.append(token)
        elif token in ">)}" and len(levels) > 1:
            inner = levels.pop()
            levels[-1] += _bracketed(inner, token)
        elif token == " " and len(levels) == 1 and "operator" not in levels[0]:
            levels[0] = ""
        else:
            levels[-1] += token
    return levels[0].strip().replace("}::operator()", "}")


def _bracketed(inner: str, closing: str) -> str:
    if inner[0] == "(":
        return ""
    if inner[0] == "{":
        return inner + closing
    arguments = _NAMESPACE.sub("", inner[1:]).strip()
    return f"<{arguments}>" if len(arguments) <= _LONGEST_ARGUMENTS else "<...>"
