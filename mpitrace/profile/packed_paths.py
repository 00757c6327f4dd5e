"""A rank's call paths in a tenth of the memory, and their sums over a job's ranks."""

from array import array
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import overload

import msgspec

from mpitrace.profile.model import CallPath, Rank
from mpitrace.profile.values import Count, Seconds, Stack

PathKey = tuple[str | None, Stack | None]

_KEY, _SECONDS = attrgetter("function", "stack"), attrgetter("seconds")


class SavedPath(msgspec.Struct, gc=False):
    """A `CallPath` as a file has it."""

    function: str | None
    stack: Count | None
    seconds: Seconds


@dataclass(eq=False, slots=True)
class _Document:
    keys: list[PathKey] = field(default_factory=list)
    # Those that have paths.
    ranks: int = 0
    # Over all of them, once that has been asked for. A report asks several times.
    sums: dict[int, float] | None = None


@dataclass(frozen=True, slots=True)
class PackedPaths(Sequence[CallPath]):
    document: _Document = field(repr=False)
    indices: "array[int]"
    seconds: "array[float]"

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator[CallPath]:
        return (CallPath(*key, seconds) for key, seconds in keyed(self))

    @overload
    def __getitem__(self, at: int) -> CallPath: ...
    @overload
    def __getitem__(self, at: slice) -> Sequence[CallPath]: ...
    def __getitem__(self, at: int | slice) -> CallPath | Sequence[CallPath]:
        return tuple(self)[at]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)


class Packer(dict[tuple[str | None, int | None], int]):
    """Numbers the paths of one document. Raises IndexError for a stack that it lacks."""

    def __init__(self, stacks: Sequence[Stack]) -> None:
        self._stacks = stacks
        self._document = _Document()

    def __missing__(self, saved: tuple[str | None, int | None]) -> int:
        function, index = saved
        self._document.keys.append((function, None if index is None else self._stacks[index]))
        return self.setdefault(saved, len(self))

    def pack(self, paths: Sequence[SavedPath]) -> Sequence[CallPath]:
        if not paths:
            return ()
        self._document.ranks += 1
        # From a list, an array takes no spare room.
        indices = array("I", list(map(self.__getitem__, map(_KEY, paths))))
        return PackedPaths(self._document, indices, array("d", list(map(_SECONDS, paths))))


def keyed(paths: Sequence[CallPath]) -> Iterator[tuple[PathKey, float]]:
    """Several times as quick as iterating over packed paths, since it builds no `CallPath`."""
    if isinstance(paths, PackedPaths):
        return zip(map(paths.document.keys.__getitem__, paths.indices), paths.seconds, strict=True)
    return zip(map(_KEY, paths), map(_SECONDS, paths), strict=True)


def path_totals(ranks: Iterable[Rank]) -> dict[PathKey, float]:
    totals: defaultdict[PathKey, float] = defaultdict(float)
    documents: defaultdict[_Document, list[PackedPaths]] = defaultdict(list)
    for rank in ranks:
        if isinstance(paths := rank.paths, PackedPaths):
            documents[paths.document].append(paths)
        else:
            for key, seconds in keyed(paths):
                totals[key] += seconds
    for document, packed in documents.items():
        if len(packed) == document.ranks == len(set(map(id, packed))):
            sums = document.sums = document.sums or _sums(packed)
        else:
            sums = _sums(packed)
        for index, seconds in sums.items():
            totals[document.keys[index]] += seconds
    return totals


def _sums(packed: Iterable[PackedPaths]) -> dict[int, float]:
    sums: defaultdict[int, float] = defaultdict(float)
    for paths in packed:
        for index, seconds in zip(paths.indices, paths.seconds, strict=True):
            sums[index] += seconds
    return sums
