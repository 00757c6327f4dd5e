"""The largest profile that is read. docs/profile-format.md states the same figures."""

from mpitrace.errors import ProfileError

MAX_RANKS = 100_000
MAX_FUNCTIONS = 4096
MAX_FILE_BYTES = 8 << 30
# Profiles pack about tenfold, and a gzip bomb a thousandfold. A small file is no danger.
MAX_GZIP_RATIO = 250
_HARMLESS_BYTES = 32 << 20


class LimitError(ProfileError):
    """A profile is sound, but larger than a stated limit."""


def check_rank_count(count: int, holder: str) -> None:
    if count > MAX_RANKS:
        raise LimitError(
            f"{holder} has more than the limit of {MAX_RANKS:,} ranks.",
            "Report on one job, or on some of its nodes, at a time.",
        )


def check_function_count(count: int, holder: str) -> None:
    if count > MAX_FUNCTIONS:
        raise LimitError(
            f"{holder} has a rank with more than the limit of {MAX_FUNCTIONS:,} functions.",
            "Trace the job again with --functions to choose fewer.",
        )


def check_file_size(size: int, holder: str) -> None:
    if size > MAX_FILE_BYTES:
        raise LimitError(
            f"{holder} is larger than the limit of {MAX_FILE_BYTES >> 30} GiB.",
            "Give the files of the single nodes instead.",
        )


def check_unpacked_size(size: int, packed_size: int, holder: str) -> None:
    check_file_size(size, holder)
    if size > max(_HARMLESS_BYTES, MAX_GZIP_RATIO * packed_size):
        raise ProfileError(
            f"{holder} unpacks to more than the limit of {MAX_GZIP_RATIO} times its size.",
            "If it really is a profile, unpack it with gunzip first.",
        )
