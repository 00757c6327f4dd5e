"""Made-up ranks with call paths and stacks, which are written as `main:30 solve:12`."""

import random
import zlib
from collections import Counter
from dataclasses import replace
from functools import cache

from mpitrace.profile.model import CallPath, FunctionStats
from mpitrace.profile.values import Location, Stack
from support.profiles import rank

_START_UP = (Location("libc.so.6", 0x27, "__libc_start_main", owner="runtime"),)


def frame(word, build=0):
    """`solve:12` is the user's. Another `build` has other addresses and lines."""
    name, _, line = word.rpartition(":") if word[-1].isdecimal() else (word, "", "1")
    offset = zlib.crc32(word.encode()) % 0x10000 + build
    return Location("solver", offset, name, "src/solver.c", int(line) + build, "user")


@cache
def stack(text, build=0):
    """`text` is outermost first."""
    return Stack([*(frame(word, build) for word in reversed(text.split())), *_START_UP])


def path(text, seconds, build=0):
    """The last word may be an MPI function. `other` is the path that is not known."""
    head, _, last = text.rpartition(" ")
    callers, function = (head, last) if last.startswith("MPI_") else (text, None)
    return CallPath(function, None if callers == "other" else stack(callers, build), seconds)


def rank_with_paths(number, seconds_by_path, build=0, **fields):
    """A finished rank of `run`, whose figures are the sums of its paths."""
    paths = tuple(path(text, seconds, build) for text, seconds in seconds_by_path.items())
    totals = Counter()
    for each in paths:
        totals[each.function] += each.seconds
    defaults = {
        "backend": "native",
        "state": "finalized",
        "observed_seconds": totals.total(),
        "mpi_seconds": totals.total() - totals[None],
        "functions": {name: FunctionStats(7, seconds) for name, seconds in totals.items() if name},
        "paths": paths,
        "has_stacks": True,
    }
    return rank(number, **defaults | fields)


@cache
def _from(site, callers):
    return Stack([site, *stack(callers).frames])


def with_many_paths(plain, count=256):
    """A realistic rank with `count` of a large program's paths, 12 frames deep, half in MPI."""
    chance = random.Random(plain.rank)
    names = list(plain.functions)
    paths, share = [], min(len(names) / count, 1 / 4)
    for number in chance.sample(range(2 * count), count):
        function = names[number // 2 % len(names)] if number % 2 else None
        whole = plain.functions[function].seconds if function else plain.observed_seconds / 20
        callers = " ".join(f"level_{depth}_{number >> (11 - depth)}:7" for depth in range(12))
        sites = plain.functions[function].sites if function else ()
        called = _from(sites[number // 64 % 2].location, callers) if sites else stack(callers)
        paths.append(CallPath(function, called, round(whole * chance.random() * share, 6)))
    return replace(plain, paths=tuple(paths))
