"""What was watched on a rank, and so whether a function that its figures lack was never called."""

from dataclasses import dataclass
from typing import Literal

from mpitrace.profile.selection import is_selected

Backend = Literal["bpf", "native", "sample"]


@dataclass(frozen=True, slots=True)
class Coverage:
    # Those of `--functions`. With none, all functions but the trivial local ones were watched.
    # None if the option was given and its patterns are not known.
    patterns: tuple[str, ...] | None = ()
    # Watched since the process started, whenever mpitrace itself began to look.
    from_start: bool = False
    # Calls were counted as they were made. Stack samples alone miss short ones.
    has_counts: bool = True
    # Calls were timed at their return. A function's own `state` tells of exceptions.
    has_times: bool = True
    # Sizes and peers were read, as under `--messages`.
    has_arguments: bool = False
    # Stacks were sampled or inspected.
    has_stacks: bool = False
    # Calls of any function may have gone unseen, so one that is absent may have been called.
    has_gaps: bool = False
    # MPI functions that the program refers to and that should have had a hook, but have none.
    unhooked: tuple[str, ...] = ()
    # Those that it called and that move data, but whose arguments were not read with the others'.
    undecoded: tuple[str, ...] = ()

    @classmethod
    def of(cls, backend: Backend) -> "Coverage":
        """What the backend sees with no options, when nothing goes wrong."""
        if backend == "sample":
            return cls(has_counts=False, has_times=False, has_stacks=True)
        return cls(from_start=backend == "native")

    @property
    def may_miss_calls(self) -> bool:
        """Of the functions that were asked for."""
        return self.has_gaps or not self.has_counts or bool(self.unhooked)

    def watches(self, function: str) -> bool:
        """Whether much time in the function would have shown."""
        if self.patterns is None or self.has_gaps or function in self.unhooked:
            return False
        return is_selected(function, self.patterns)

    def counts(self, function: str) -> bool:
        """Whether a single call would have shown."""
        return self.has_counts and self.watches(function)
