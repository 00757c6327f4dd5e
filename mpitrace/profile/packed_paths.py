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


@dataclass(frozen=True, slots=True)
class PackedPaths(Sequence[CallPath]):
    # Shared by all the ranks of a document.
    keys: list[PathKey] = field(repr=False)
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
        self._keys: list[PathKey] = []

    def __missing__(self, saved: tuple[str | None, int | None]) -> int:
        function, index = saved
        self._keys.append((function, None if index is None else self._stacks[index]))
        return self.setdefault(saved, len(self))

    def pack(self, paths: Sequence[SavedPath]) -> Sequence[CallPath]:
        indices = array("I", map(self.__getitem__, map(_KEY, paths)))
        return PackedPaths(self._keys, indices, array("d", map(_SECONDS, paths))) if paths else ()


def keyed(paths: Sequence[CallPath]) -> Iterator[tuple[PathKey, float]]:
    """Several times as quick as iterating over packed paths, since it builds no `CallPath`."""
    if isinstance(paths, PackedPaths):
        return zip(map(paths.keys.__getitem__, paths.indices), paths.seconds, strict=True)
    return zip(map(_KEY, paths), map(_SECONDS, paths), strict=True)


def path_totals(ranks: Iterable[Rank]) -> dict[PathKey, float]:
    totals: defaultdict[PathKey, float] = defaultdict(float)
    documents: dict[int, tuple[list[PathKey], defaultdict[int, float]]] = {}
    for rank in ranks:
        if isinstance(paths := rank.paths, PackedPaths):
            _, sums = documents.setdefault(id(paths.keys), (paths.keys, defaultdict(float)))
            for index, seconds in zip(paths.indices, paths.seconds, strict=True):
                sums[index] += seconds
        else:
            for key, seconds in keyed(paths):
                totals[key] += seconds
    for keys, sums in documents.values():
        for index, seconds in sums.items():
            totals[keys[index]] += seconds
    return totals
