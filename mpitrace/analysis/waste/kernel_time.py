"""Outside MPI, the ranks' time goes to the kernel: to page faults, or to system calls."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from statistics import fmean

from mpitrace.analysis.call_tree import evenly_chosen
from mpitrace.analysis.places import UserPlace
from mpitrace.analysis.resources import kernel_share, per_second, run_queue_share, surroundings
from mpitrace.analysis.system_calls import (
    MEMORY_CALLS,
    heaviest_place,
    is_yield,
    stacks_outside_mpi,
    system_call,
)
from mpitrace.analysis.waste.cause import Cause, Delays, lost_core_seconds
from mpitrace.analysis.workload import NOTABLE_SHARE, Workload, hidden_share
from mpitrace.profile.model import Rank

_LEAST_SHARE = 0.15
_PAGE_BYTES = 4096
# Clearing a huge page takes about this long, and no fault takes much longer.
_DEAREST_FAULT_SECONDS = 200e-6
# Memory is mapped anew if the faults cover this many times what the rank has grown by.
_TIMES_OVER = 3
# The kernel clears new memory, and copies large pieces of a file, at least this fast.
_BULK_BYTES_A_SECOND = 200 << 20
_LARGE_PIECE_BYTES = 64 << 10
# Without root, samples fall on a system call only as it returns.
_LEAST_SAMPLED_SHARE = 0.02
_TRANSFER_CALL = re.compile("p?(read|write)v?|open(at)?|close|f(data)?sync|ftruncate")
_LISTED_CALLS = 3
_ENOUGH_RANKS = 64


class KernelTime(Cause):
    kind = "kernel_time"
    is_erratic = False
    # A lower bound, and a mean over the culprits. The rates are those of the ranks that prove it.
    share: float
    # 0 unless page faults are the cause.
    faults_per_second: float
    io_calls_per_second: float
    # Otherwise, those that samples fell on, the most first.
    system_calls: list[str]
    # Where either comes from, with its share of them.
    source: tuple[UserPlace, float] | None


def find(work: Workload, explained: Delays) -> KernelTime | None:
    """`explained` has the ranks whose I/O or want of memory accounts for their kernel time."""
    bounds = {id(rank): kernel_share(rank, useful) for rank, useful in work.useful}
    suspects = [rank for rank in work.ranks if id(rank) not in explained]
    shares = {
        id(rank): bounds[id(rank)]
        for rank in suspects
        if bounds[id(rank)] >= _LEAST_SHARE * (1 - run_queue_share(rank)) > 0
    }
    if not shares or lost_core_seconds(work, shares) < NOTABLE_SHARE * work.core_seconds:
        return None
    culprits = [rank for rank in work.ranks if id(rank) in shares]
    some, share = evenly_chosen(culprits, _ENOUGH_RANKS), fmean(shares.values())
    faults = fmean(per_second(rank, surroundings(rank).usage.minor_faults) for rank in some)
    io_calls = fmean(per_second(rank, surroundings(rank).io_calls) for rank in some)
    calls = _sampled_calls(some)
    others = sum(sampled for name, sampled in calls.items() if name not in MEMORY_CALLS)
    may_be_faults = faults * _DEAREST_FAULT_SECONDS >= share and faults > io_calls
    if is_faults := may_be_faults and others < share / 2:
        # Touching memory for the first time is no waste.
        if not any(map(_maps_memory_anew, some)):
            return None
        paths = (path for rank in some for path in rank.fault_paths)
        calls, source = {}, heaviest_place((path.stack, path.faults) for path in paths)
    elif all(map(_TRANSFER_CALL.fullmatch, calls)) and all(_is_bulk(r, share) for r in some):
        return None
    elif sum(calls.values()) >= _LEAST_SAMPLED_SHARE:
        source = heaviest_place(stacks_outside_mpi(some), system_call)
    elif work.misses_calls or any(map(_may_be_waiting, some)):
        return None
    else:
        calls, source = {}, None
    # A rank on a faster core waits in MPI for longer, which lowers its bound for the same waste.
    for rank in suspects:
        if id(rank) not in shares and _is_alike(rank, faults if is_faults else 0.0, calls):
            shares[id(rank)] = bounds[id(rank)]
    return KernelTime(
        fmean(shares.values()),
        faults if is_faults else 0.0,
        io_calls,
        sorted(calls, key=calls.__getitem__, reverse=True)[:_LISTED_CALLS],
        source,
        confidence="high" if source else "medium",
        culprits=[rank for rank in suspects if id(rank) in shares],
        unknowns=[] if source else ["kernel_source"],
        delays=shares,
        wasted_core_seconds=lost_core_seconds(work, shares),
    )


def _sampled_calls(ranks: Sequence[Rank]) -> dict[str, float]:
    """The share of the time for each system call that has a tenth of the time in them all."""
    seconds: defaultdict[str, float] = defaultdict(float)
    for stack, spent in stacks_outside_mpi(ranks):
        if name := system_call(stack):
            seconds[name] += spent
    least, whole = sum(seconds.values()) / 10, sum(rank.observed_seconds for rank in ranks)
    return {name: spent / whole for name, spent in seconds.items() if spent > least and whole}


def _is_alike(rank: Rank, faults: float, calls: Mapping[str, float]) -> bool:
    """Whether it has half the culprits' rate of faults, or half their time in the system calls."""
    if faults:
        return per_second(rank, surroundings(rank).usage.minor_faults) >= faults / 2
    own = _sampled_calls([rank]) if calls else {}
    return sum(own.get(name, 0.0) for name in calls) > sum(calls.values()) / 2


def _may_be_waiting(rank: Rank) -> bool:
    """It may yield in MPI unseen, at a barrier of its threads, or between polls."""
    yielding = sum(seconds for stack, seconds in stacks_outside_mpi([rank]) if is_yield(stack))
    return (
        hidden_share(rank) >= NOTABLE_SHARE
        or (surroundings(rank).working_threads or 1) > 1
        or yielding >= _LEAST_SAMPLED_SHARE * rank.observed_seconds
    )


def _is_bulk(rank: Rank, share: float) -> bool:
    """Whether the time goes to data that fewer calls would not spare the kernel."""
    seen = surroundings(rank)
    moved = (seen.usage.read_bytes or 0) + (seen.usage.written_bytes or 0)
    copied = moved if moved >= _LARGE_PIECE_BYTES * (seen.io_calls or 0) else 0
    return per_second(rank, copied + _grown_bytes(rank)) >= share * _BULK_BYTES_A_SECOND


def _maps_memory_anew(rank: Rank) -> bool:
    """Over the whole watch or, if the faults go on at their pace, over its later half."""
    seen = surroundings(rank)
    faults = seen.usage.minor_faults or 0
    if faults * _PAGE_BYTES >= _TIMES_OVER * _grown_bytes(rank):
        return True
    early = [usage for usage in seen.history if usage.seconds <= seen.usage.seconds / 2]
    if not early or early[-1].minor_faults is None:
        return False
    later = faults - early[-1].minor_faults
    grown = _most_bytes(rank) - max(usage.resident_bytes or 0 for usage in early)
    return later >= 0.4 * faults and later * _PAGE_BYTES >= _TIMES_OVER * grown


def _grown_bytes(rank: Rank) -> int:
    seen = surroundings(rank)
    return _most_bytes(rank) - ((*seen.history, seen.usage)[0].resident_bytes or 0)


def _most_bytes(rank: Rank) -> int:
    seen = surroundings(rank)
    sizes = [usage.resident_bytes or 0 for usage in (*seen.history, seen.usage)]
    peak = (seen.peak_resident_bytes or 0) if rank.coverage.from_start else 0
    return max(*sizes, peak)
