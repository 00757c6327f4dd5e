"""What a rank reads and writes outside MPI."""

from mpitrace.analysis.resources import kernel_share, per_second, surroundings
from mpitrace.analysis.system_calls import is_io, stacks_outside_mpi
from mpitrace.profile.model import Rank
from mpitrace.profile.surroundings import OpenFile

# A rank that moves less, and in fewer calls, is waiting for its input and not reading it.
_LEAST_BYTES_A_SECOND = 16 << 10
_LEAST_CALLS_A_SECOND = 20
# A log moves by less.
_TELLING_BYTES = 64 << 10


def io_share(rank: Rank, useful: float) -> float:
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


def moving_file(rank: Rank, is_writing: bool, total: int) -> OpenFile | None:
    """The one that moved, or else the only one that can have been used through pread or pwrite."""
    files = [file for file in surroundings(rank).files if file.is_writable or not is_writing]
    for file in files:
        if file.moved_bytes >= min(_TELLING_BYTES, total / 10):
            return file
    unmoved = [file for file in files if not file.moved_bytes and file.is_writable == is_writing]
    return unmoved[0] if len(unmoved) == 1 else None
