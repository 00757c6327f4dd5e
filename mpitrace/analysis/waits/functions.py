"""What a function's name says about whom its caller waits for."""

import re
from functools import cache

from mpitrace.profile.classes import function_class
from mpitrace.profile.operations import OperationKind

FINALIZE = "MPI_Finalize"

_KINDS: tuple[tuple[str, tuple[OperationKind, ...]], ...] = (
    (r"[sr]?send", ("send",)),
    (r"recv", ("receive",)),
    (r"i?m?probe", ("probe",)),
    (r"sendrecv(_replace)?", ("send", "receive")),
    (r"win_((un)?lock|flush).*", ("lock",)),
    (r"win_(start|complete|wait|test)", ("epoch",)),
    (
        r"file_(open|close|sync|preallocate|seek_shared|set_(size|view|info|atomicity)"
        r"|(read|write).*_(all|ordered)(_begin|_end)?)|win_(create.*|allocate.*|fence|free)",
        ("collective",),
    ),
)
_SYNCHRONIZING = re.compile(
    r"i?(barrier|allreduce|allgather|alltoall|reduce_scatter_block)|comm_(i?dup.*|split.*|create)"
    r"|cart_(create|sub)|(dist_)?graph_create.*|win_(create.*|allocate.*|fence|free)|file_open"
)


@cache
def stem(function: str) -> str:
    """`allreduce` for MPI_Allreduce and its large-count and persistent forms."""
    name = function.partition("_")[2].removesuffix("_c").removesuffix("_init").lower()
    # With and without an offset these are one collective to every MPI.
    return name.replace("_at_all", "_all")


@cache
def kinds_of(function: str) -> tuple[OperationKind, ...]:
    """Of the operations that a call waits for. `other` stands for requests of unknown kinds."""
    for pattern, kinds in _KINDS:
        if re.fullmatch(pattern, stem(function)):
            return kinds
    if function_class(function) in ("wait", "poll"):
        return ("other",)
    return ("collective",) if function_class(function) == "collective" else ()


@cache
def is_synchronizing(function: str) -> bool:
    """Whether no rank can leave the collective before all have entered it."""
    return _SYNCHRONIZING.fullmatch(stem(function)) is not None


def spreads_from_root(function: str) -> bool:
    return stem(function).removeprefix("i") in ("bcast", "scatter", "scatterv")


def gathers_at_root(function: str) -> bool:
    return stem(function).removeprefix("i") in ("reduce", "gather", "gatherv")


def has_root(function: str) -> bool:
    return spreads_from_root(function) or gathers_at_root(function)


def has_one_size(function: str) -> bool:
    """Whether every rank must give the collective the same number of bytes."""
    return stem(function).removeprefix("i") in ("bcast", "reduce", "allreduce", "scan", "exscan")


def waits_for_one(function: str) -> bool:
    return stem(function) in ("waitany", "waitsome")
