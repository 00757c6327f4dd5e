"""Finds figures of a rank that contradict each other, as in a file that was edited or damaged.

Only what no job can produce counts. A function's total is a sum over threads, and so may well be
more than the rank's observed time.
"""

from collections import defaultdict
from collections.abc import Iterator

from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.model import FunctionStats, Rank
from mpitrace.profile.packed_paths import keyed

# For figures that another tool has rounded.
_ROUNDING = 1.01
# For figures that were read at slightly different moments, or from different clocks.
_SKEW_SECONDS = 1.0
_SKEW_CALLS = 1000
# Each path is rounded.
_SKEW_OF_PATHS = 0.01
_MAX_THREADS = 1 << 14


def contradictions(rank: Rank) -> Iterator[str]:
    """Phrases that follow "rank 3 has"."""
    observed, mpi = rank.observed_seconds, rank.mpi_seconds or 0.0
    if mpi > max(observed, 0.0) * _ROUNDING + 1e-6:
        yield f"{mpi:g} s in MPI, of {observed:g} s observed"
    accounted = rank.unobserved_seconds + (mpi if rank.mpi_seconds_exact else 0.0)
    if _exceeds(accounted, observed):
        yield f"{mpi:g} s in MPI and {rank.unobserved_seconds:g} s unobserved, of {observed:g} s"
    for point in rank.history if rank.mpi_seconds_exact else ():
        # Spelled out, since a large profile has millions of points.
        if (point.mpi_seconds or 0.0) > point.observed_seconds * _ROUNDING + _SKEW_SECONDS:
            yield f"{point.mpi_seconds:g} s in MPI, of {point.observed_seconds:g} s, in its history"

    elapsed = rank.ended_at - rank.started_at if rank.ended_at and rank.started_at else 0.0
    if elapsed < -_SKEW_SECONDS:
        yield "an end before its start"
    lifecycle = (rank.functions.get(name) for name in LIFECYCLE_FUNCTIONS)
    lifetime = max(elapsed, observed + sum(each.seconds or 0.0 for each in lifecycle if each))
    for name, stats in rank.functions.items():
        # Nearly all pass this test, which spares a large profile millions of calls.
        is_plain = (
            not stats.errors
            and (stats.min_seconds or 0.0) <= (stats.max_seconds or 0.0) <= lifetime
            and (stats.seconds or 0.0) <= lifetime
        )
        if not is_plain and (problem := _function_problem(stats, lifetime)):
            yield f"{problem} in {name}"
    yield from _path_problems(rank, lifetime)


def _path_problems(rank: Rank, lifetime: float) -> Iterator[str]:
    totals: defaultdict[str | None, float] = defaultdict(float)
    for (name, stack), seconds in keyed(rank.paths):
        totals[name] += seconds
        if stack is not None and not stack.frames:
            yield "a call path with no frames"
    for name, seconds in totals.items():
        if name is None:
            if _exceeds(seconds / _MAX_THREADS, lifetime):
                yield f"a life of {lifetime:g} s and call paths of {seconds:g} s outside MPI"
        elif name not in rank.functions:
            yield f"call paths that lead to {name}, and no call of it"
        elif seconds > (whole := rank.functions[name].seconds or 0.0) * _ROUNDING + _SKEW_OF_PATHS:
            yield f"call paths of {seconds:g} s in {name}, of {whole:g} s"


def _function_problem(stats: FunctionStats, lifetime: float) -> str | None:
    longest, calls = stats.max_seconds, stats.calls if stats.calls_exact else None
    if calls is not None and (stats.errors or 0) > calls + _SKEW_CALLS:
        return f"{stats.errors:,} errors of {calls:,} calls"
    if longest and (stats.min_seconds or 0.0) > longest * _ROUNDING:
        return "a shortest call that is longer than the longest"
    if longest and _exceeds(longest, lifetime):
        return f"a life of {lifetime:g} s and a call of {longest:g} s"
    # Each thread that spent time in the function made a call, if every call was timed.
    threads = calls if calls and longest and stats.seconds_exact else _MAX_THREADS
    if _exceeds((stats.seconds or 0.0) / min(threads, _MAX_THREADS), lifetime):
        return f"a life of {lifetime:g} s and {stats.seconds:g} s"
    return None


def _exceeds(part: float, whole: float) -> bool:
    return part > whole * _ROUNDING + _SKEW_SECONDS
