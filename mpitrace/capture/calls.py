"""How a backend hands over a record of each call, for `mpitrace trace`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np

from mpitrace.capture.records import Records
from mpitrace.profile.model import Location
from mpitrace.target.procfs import ProcessKey

# Times are CLOCK_MONOTONIC nanoseconds. `outcome` is a `profile.trace.Outcome`.
CALL = np.dtype(
    [
        ("entered_at", np.uint64),
        ("ended_at", np.uint64),
        ("return_address", np.uint64),
        ("function", np.uint32),
        ("tid", np.uint32),
        ("result", np.int32),
        ("outcome", np.uint32),
    ]
)


@dataclass(frozen=True, slots=True)
class CallBatch:
    """Some of one rank's calls: the program's own, without those that the library made."""

    key: ProcessKey
    # Of dtype CALL, in any order.
    calls: Records
    # The C names that `function` indexes.
    functions: Sequence[str]
    # Names a return address, as well as the symbolizer can so far.
    locate: Callable[[int], Location]
    # The rank's running total of calls that found no room.
    lost: int = 0


@runtime_checkable
class CallSource(Protocol):
    """A backend that was started with `each_call`."""

    def take_calls(self, in_flight: bool) -> Iterable[CallBatch]:
        """What has come since last time. It is asked at each tick, and before a rank is removed.

        With `in_flight`, each call that has yet to return is added as UNFINISHED, however often
        it has been before, and also if its rank has exited.
        """
