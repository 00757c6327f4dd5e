"""A few ranks read or write while the others wait for them."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from mpitrace.analysis.places import UserPlace
from mpitrace.analysis.resources import kernel_share, per_second, surroundings
from mpitrace.analysis.sites import costliest_site
from mpitrace.analysis.system_calls import heaviest_place, is_io, stacks_outside_mpi
from mpitrace.analysis.waste.cause import Cause
from mpitrace.analysis.workload import NOTABLE_SHARE, Workload
from mpitrace.profile.model import Rank
from mpitrace.profile.surroundings import OpenFile

# A rank that moves less, and in fewer calls, is waiting for its input and not reading it.
_LEAST_BYTES_A_SECOND = 16 << 10
_LEAST_CALLS_A_SECOND = 20
# A log moves by less.
_TELLING_BYTES = 64 << 10
# An interpreter formats numbers as text about this fast.
_SLOW_TEXT_BYTES_A_SECOND = 1 << 20


class SerialIo(Cause):
    kind = "serial_io"
    is_erratic = False
    # These are of the first culprit, which spends the most time on it.
    is_writing: bool
    share: float
    moved_bytes: int
    # While it reads or writes.
    bytes_per_second: float
    file: OpenFile | None
    source: UserPlace | None


def find(work: Workload) -> SerialIo | None:
    if (work.efficiency.load_balance or 1.0) > 1 - NOTABLE_SHARE:
        return None
    shares = {id(rank): _io_share(rank, useful) for rank, useful in work.useful}
    most = max(shares.values(), default=0.0)
    if most < NOTABLE_SHARE:
        return None
    busy = [(rank, useful) for rank, useful in work.useful if shares[id(rank)] >= most / 2]
    rest = [(rank, useful) for rank, useful in work.useful if shares[id(rank)] < most / 2]
    if len(busy) > len(rest):
        return None
    # If the others are as busy meanwhile, the I/O holds nobody up.
    lead = fmean(useful for _, useful in busy) - fmean(useful for _, useful in rest)
    waited = min(lead, most - fmean(shares[id(rank)] for rank, _ in rest))
    wasted = waited * sum(rank.observed_seconds for rank, _ in rest)
    if wasted < NOTABLE_SHARE * work.core_seconds:
        return None
    culprits, waiting = [rank for rank, _ in busy], [rank for rank, _ in rest]
    first = max(culprits, key=lambda rank: shares[id(rank)])
    usage = surroundings(first).usage
    read, written = usage.read_bytes or 0, usage.written_bytes or 0
    file = _file(first, written >= read, max(read, written))
    source = heaviest_place(stacks_outside_mpi([first]), is_io)
    return SerialIo(
        written >= read,
        most,
        max(read, written),
        per_second(first, max(read, written)) / most,
        file,
        source[0] if source else None,
        site=costliest_site(waiting),
        confidence="high" if source else "medium",
        culprits=[first, *(rank for rank in culprits if rank is not first)],
        waiting=waiting,
        unknowns=[] if file else ["io_file"],
        delays={id(rank): shares[id(rank)] for rank in culprits},
        wasted_core_seconds=wasted,
    )


class Output(NamedTuple):
    file: OpenFile
    written_bytes: int


def lone_output(rank: Rank, others: Sequence[Rank]) -> Output | None:
    """Enough to explain a busy rank: formatting in the program's own code shows as no I/O."""
    written = surroundings(rank).usage.written_bytes or 0
    theirs = max(surroundings(each).usage.written_bytes or 0 for each in others)
    if per_second(rank, written - 10 * theirs) < _SLOW_TEXT_BYTES_A_SECOND:
        return None
    file = _file(rank, True, written)
    return Output(file, written) if file else None


def _io_share(rank: Rank, useful: float) -> float:
    seen = surroundings(rank)
    moved = per_second(rank, (seen.usage.read_bytes or 0) + (seen.usage.written_bytes or 0))
    is_busy = per_second(rank, seen.io_calls) >= _LEAST_CALLS_A_SECOND
    if not (moved >= _LEAST_BYTES_A_SECOND or is_busy) or not rank.observed_seconds:
        return 0.0
    stacks = list(stacks_outside_mpi([rank]))
    in_io = sum(seconds for stack, seconds in stacks if is_io(stack)) / rank.observed_seconds
    unsampled = max(useful - sum(seconds for _, seconds in stacks) / rank.observed_seconds, 0.0)
    # Without root, samples miss the kernel. Its time is the I/O's if page faults are fewer.
    pages = per_second(rank, seen.usage.minor_faults) * 4096
    kernel = kernel_share(rank, useful) if moved > pages else 0.0
    return min(in_io + min(kernel + per_second(rank, seen.io_wait_seconds), unsampled), useful)


def _file(rank: Rank, is_writing: bool, total: int) -> OpenFile | None:
    """The one that moved, or else the only one that can have been used through pread or pwrite."""
    files = [file for file in surroundings(rank).files if file.is_writable or not is_writing]
    for file in files:
        if file.moved_bytes >= min(_TELLING_BYTES, total / 10):
            return file
    unmoved = [file for file in files if not file.moved_bytes and file.is_writable == is_writing]
    return unmoved[0] if len(unmoved) == 1 else None
