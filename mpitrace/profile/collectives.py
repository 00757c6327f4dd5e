"""A sample of a rank's synchronising collectives, which lines up with the other ranks' samples.

Each call has a `draw` between 0 and 1, which follows from its sequence number and so is equal on
all ranks. A rank keeps the calls whose duration is above its threshold times their draw. This is
coordinated priority sampling: long calls are all kept, and ranks tend to keep the same short ones.
"""

from array import array
from dataclasses import dataclass
from typing import TYPE_CHECKING

from mpitrace.profile.values import Count, Location, Seconds

# `run` loads the model, and must not wait for numpy.
if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

# As in mpitrace_flight.h.
_DRAW_MULTIPLIER = 0x9E3779B97F4A7C15


def draws(sequences: "NDArray[np.uint64]") -> "NDArray[np.float64]":
    """The fractions of multiples of the golden ratio, which fall evenly on the calls of a loop."""
    word = sequences.dtype.type
    numerators = (sequences + word(1)) * word(_DRAW_MULTIPLIER) | word(1)
    fractions: NDArray[np.float64] = numerators.astype(float) / 2**64
    return fractions


class Counts(array):  # type: ignore[type-arg]
    """A list in a file, which takes a tenth of a tuple's memory."""

    __slots__ = ()

    @classmethod
    def of(cls, numbers: list[int]) -> "Counts":
        try:
            return cls("I", numbers)
        except OverflowError:
            return cls("Q", numbers)


@dataclass(frozen=True, slots=True)
class SampledCalls:
    """Those from one place on one communicator. The two lists are as long as each other."""

    function: str
    location: Location
    # An index into the rank's `communicators`. None if it was freed long ago.
    communicator: Count | None
    sequences: Counts
    nanoseconds: Counts

    def __post_init__(self) -> None:
        if len(self.sequences) != len(self.nanoseconds):
            raise ValueError("Expected as many `nanoseconds` as `sequences`")


@dataclass(frozen=True, slots=True)
class CollectiveSample:
    # Zero if it has every call.
    threshold_seconds: Seconds
    sites: tuple[SampledCalls, ...]
