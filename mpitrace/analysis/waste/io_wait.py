"""The ranks all wait for storage, so none of them waits in MPI."""

from statistics import fmean

from mpitrace.analysis.call_tree import evenly_chosen
from mpitrace.analysis.places import UserPlace
from mpitrace.analysis.resources import cpu_share, per_second, run_queue_share, surroundings
from mpitrace.analysis.system_calls import heaviest_place, is_io, stacks_outside_mpi
from mpitrace.analysis.waste.cause import Cause, Delays, lost_core_seconds
from mpitrace.analysis.waste.file_io import io_share, moving_file
from mpitrace.analysis.workload import NOTABLE_SHARE, Workload
from mpitrace.profile.model import Rank
from mpitrace.profile.surroundings import OpenFile

# Most jobs wait somewhat for their input and their checkpoints.
_LEAST_SHARE = 0.3
_ENOUGH_RANKS = 64


class IoWait(Cause):
    kind = "io_wait"
    is_writing: bool
    # Means over the culprits.
    share: float
    bytes_per_second: float
    # The first culprit's.
    file: OpenFile
    source: UserPlace | None


def find(work: Workload, explained: Delays) -> IoWait | None:
    """`explained` has the ranks whose waits another finding accounts for."""
    shares = {
        id(rank): share
        for rank, useful in work.useful
        if id(rank) not in explained and (share := _blocked_share(rank, useful)) >= _LEAST_SHARE
    }
    wasted = lost_core_seconds(work, shares)
    if not shares or wasted < NOTABLE_SHARE * work.core_seconds:
        return None
    culprits = [rank for rank in work.ranks if id(rank) in shares]
    some, usage = evenly_chosen(culprits, _ENOUGH_RANKS), surroundings(culprits[0]).usage
    read = fmean(per_second(rank, surroundings(rank).usage.read_bytes) for rank in some)
    written = fmean(per_second(rank, surroundings(rank).usage.written_bytes) for rank in some)
    moved = max(usage.read_bytes or 0, usage.written_bytes or 0)
    # With no file to show, the wait may be for a pipe or a socket.
    if not (file := moving_file(culprits[0], written >= read, moved)):
        return None
    source = heaviest_place(stacks_outside_mpi(some), is_io)
    return IoWait(
        written >= read,
        fmean(shares.values()),
        max(read, written),
        file,
        source[0] if source else None,
        confidence="high" if source and (file.moved_bytes or file.is_writable) else "medium",
        culprits=culprits,
        delays=shares,
        wasted_core_seconds=wasted,
    )


def _blocked_share(rank: Rank, useful: float) -> float:
    """Its time in reads and writes, as far as it neither had a CPU nor wanted one."""
    if surroundings(rank).usage.user_seconds is None:
        return 0.0
    asleep = 1 - cpu_share(rank) - run_queue_share(rank)
    return min(asleep, io_share(rank, useful)) if asleep >= _LEAST_SHARE else 0.0
