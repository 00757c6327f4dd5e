"""The data of `mpitrace trace`: single calls, in arrays, since there are millions."""

from enum import IntEnum


class Outcome(IntEnum):
    """As mpitrace_trace.h describes them."""

    RETURNED = 0
    UNWOUND = 1
    UNFINISHED = 2
    UNTIMED = 3
    EARLIER = 4
    ABANDONED = 5
