"""A rank's functions and their sites in a sixth of the memory, without histograms of time."""

import sys
from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from functools import cache, lru_cache
from itertools import chain
from operator import attrgetter
from typing import Any

import msgspec

from mpitrace.profile.model import CallSite, FunctionStats
from mpitrace.profile.twins import row_twin, twin
from mpitrace.profile.values import Location

# A job with no more ranks than this is unpacked only once.
_UNPACKED_RANKS = 16

# As a file has them. Ranks repeat their locations, so each text is decoded only once.
_SavedSite = twin(CallSite, location=(msgspec.Raw,))
SavedFunction = twin(FunctionStats, sites=(tuple[_SavedSite, ...], ()))  # type: ignore[valid-type]

_Site, _SITE_FIELDS = row_twin(CallSite, location=None)
_Function, _FIELDS = row_twin(FunctionStats, histogram=(), sites=(), calls_lower_bound=False)
_SITE_ROW, _FUNCTION_ROW = attrgetter(*_SITE_FIELDS), attrgetter(*_FIELDS)
_ROWS: Any = msgspec.msgpack.Decoder(tuple[list[_Function], tuple[_Site, ...]])  # type: ignore[valid-type]
_FUNCTION_ROWS: Any = msgspec.msgpack.Decoder(tuple[list[_Function], msgspec.Raw])  # type: ignore[valid-type]
_SITES, _LOCATION = attrgetter("sites"), attrgetter("location")


class PackedFunctions(Mapping[str, FunctionStats]):
    """Its values are twins, which can be read like the model's classes."""

    __slots__ = ("_locations", "_rows", "_site_counts")

    def __init__(
        self, site_counts: dict[str, int], locations: tuple[Location, ...], rows: bytes
    ) -> None:
        self._site_counts = site_counts
        self._locations = locations
        self._rows = rows

    def __len__(self) -> int:
        return len(self._site_counts)

    def __iter__(self) -> Iterator[str]:
        return iter(self._site_counts)

    def __contains__(self, name: object) -> bool:
        return name in self._site_counts

    def __getitem__(self, name: str) -> FunctionStats:
        if name not in self._site_counts:
            raise KeyError(name)
        return self._unpacked()[name]

    def __repr__(self) -> str:
        return repr(self._unpacked())

    # For the cache, which thus finds a rank by its identity.
    __hash__ = object.__hash__

    def items(self) -> ItemsView[str, FunctionStats]:
        return self._unpacked().items()

    def values(self) -> ValuesView[FunctionStats]:
        return self._unpacked().values()

    @lru_cache(maxsize=_UNPACKED_RANKS)  # noqa: B019 (it is small)
    def _unpacked(self) -> dict[str, FunctionStats]:
        functions, sites = _ROWS.decode(self._rows)
        for site, location in zip(sites, self._locations, strict=True):
            site.location = location
        end = 0
        for stats, count in zip(functions, self._site_counts.values(), strict=True):
            stats.sites = sites[end : (end := end + count)]
        return self._by_name(functions)

    def without_sites(self) -> dict[str, FunctionStats]:
        return self._by_name(_FUNCTION_ROWS.decode(self._rows)[0])

    def _by_name(self, functions: list[Any]) -> dict[str, FunctionStats]:
        for stats in functions:
            if not stats.calls_exact:
                stats.calls_lower_bound = _is_bound(stats.calls is None, stats.calls_may_be_high)
        return dict(zip(self._site_counts, functions, strict=True))


def own_figures(functions: Mapping[str, FunctionStats]) -> Mapping[str, FunctionStats]:
    """For a pass over all ranks that needs no sites, which are most of the work of unpacking."""
    return functions.without_sites() if isinstance(functions, PackedFunctions) else functions


@cache
def _is_bound(is_unknown: bool, may_be_high: bool) -> bool:
    """What the model derives for a count that is not exact."""
    stats = FunctionStats(None if is_unknown else 1, None, False, calls_may_be_high=may_be_high)
    return stats.calls_lower_bound


class FunctionPacker:
    """Keeps one copy of the names that ranks have alike."""

    def __init__(self, locations: Mapping[bytes, Location]) -> None:
        self._locations = locations
        self._site_counts: dict[tuple[object, ...], dict[str, int]] = {}

    def pack(self, functions: Mapping[str, Any]) -> PackedFunctions:
        """Takes `SavedFunction`s."""
        each_sites = list(map(_SITES, functions.values()))
        sites = list(chain.from_iterable(each_sites))
        key = tuple(map(sys.intern, functions)), tuple(map(len, each_sites))
        if (counts := self._site_counts.get(key)) is None:
            counts = self._site_counts[key] = dict(zip(*key, strict=True))
        locations = map(self._locations.__getitem__, map(bytes, map(_LOCATION, sites)))
        rows = list(map(_FUNCTION_ROW, functions.values())), list(map(_SITE_ROW, sites))
        return PackedFunctions(counts, tuple(locations), msgspec.msgpack.encode(rows))
