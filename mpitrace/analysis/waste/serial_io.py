"""A few ranks read or write while the others wait for them."""

from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

from mpitrace.analysis.places import UserPlace
from mpitrace.analysis.resources import per_second, surroundings
from mpitrace.analysis.sites import costliest_site
from mpitrace.analysis.system_calls import heaviest_place, is_io, stacks_outside_mpi
from mpitrace.analysis.waste.cause import Cause
from mpitrace.analysis.waste.file_io import io_share, moving_file
from mpitrace.analysis.workload import NOTABLE_SHARE, Workload
from mpitrace.profile.model import Rank
from mpitrace.profile.surroundings import OpenFile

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
    shares = {id(rank): io_share(rank, useful) for rank, useful in work.useful}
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
    file = moving_file(first, written >= read, max(read, written))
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
    file = moving_file(rank, True, written)
    return Output(file, written) if file else None
