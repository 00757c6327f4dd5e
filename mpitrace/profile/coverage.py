"""What was watched on a rank, and so whether a function that its figures lack was never called."""

from collections.abc import Iterable
from typing import NamedTuple

from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.model import Rank
from mpitrace.profile.selection import is_selected

# A profile that was saved without `patterns` and `has_gaps` tells only by how its notes begin.
_CHOSEN_NOTES = ("Only the calls that --functions chose", "Only the functions that `run --func")
_GAP_NOTES = (
    "Some MPI functions could not be hooked",
    "The figures stop early",
    "The kernel refused new probes",
    "The figures come from Prometheus",
    "Only the MPI functions that the program imports",
)


class Coverage(NamedTuple):
    # None if `--functions` was given and its patterns are not known.
    patterns: tuple[str, ...] | None
    unhooked: tuple[str, ...]
    has_gaps: bool
    is_sampled: bool

    @property
    def may_miss_calls(self) -> bool:
        """Of the functions that were asked for."""
        return self.has_gaps or self.is_sampled or bool(self.unhooked)

    def watches(self, function: str) -> bool:
        """Whether much time in the function would have shown."""
        if self.patterns is None or self.has_gaps or function in self.unhooked:
            return False
        return is_selected(function, self.patterns)

    def counts(self, function: str) -> bool:
        """Whether a single call would have shown."""
        return not self.is_sampled and self.watches(function)


def coverage(rank: Rank) -> Coverage:
    is_chosen = any(note.startswith(_CHOSEN_NOTES) for note in rank.notes)
    has_gaps = rank.has_gaps or rank.dropped_records > 0
    return Coverage(
        rank.patterns or (None if is_chosen else ()),
        rank.unhooked,
        has_gaps or any(note.startswith(_GAP_NOTES) for note in rank.notes),
        rank.backend == "sample",
    )


def without_calls(ranks: Iterable[Rank]) -> list[Rank]:
    """Those that reached Finalize with no other call seen, though every call was to be counted."""
    return [
        rank
        for rank in ranks
        if rank.state == "finalized"
        and rank.functions.keys() <= LIFECYCLE_FUNCTIONS
        and rank.backend != "sample"
        and coverage(rank).patterns == ()
    ]
