"""What the forms have in common."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from mpitrace.profile.sequence import Tally
from mpitrace.profile.trace import Calls, Outcome, Site

# The template for the calls of one track and site that have one outcome. A loss has no site.
Template = Callable[[int, Site | None, Outcome], str]
# In a template, takes a value and shows nothing of it.
UNUSED = "%.0s"


class Form(Protocol):
    def begin(self) -> str: ...

    def render(self, calls: Calls) -> str: ...

    def end(self, remarks: Sequence[str]) -> str: ...


def literal(text: str) -> str:
    """As a part of a template."""
    return text.replace("%", "%%")


def fill(calls: Calls, tallies: Sequence[Tally], template: Template, *columns: NDArray[Any]) -> str:
    """Formats all calls in one `%` operation, which is several times faster than one for each."""
    keys = calls["track"].astype(np.int64) << 35 | calls["site"].astype(np.int64) << 3
    _, firsts, which = np.unique(keys | calls["outcome"], return_index=True, return_inverse=True)
    templates = np.empty(len(firsts), object)
    for index, fields in enumerate(calls[firsts][["track", "site", "outcome"]].tolist()):
        track, site, outcome = fields
        place = None if outcome == Outcome.LOST else tallies[track].track.sites[site]
        templates[index] = template(track, place, Outcome(outcome))
    values = np.empty((len(calls), len(columns)), object)
    for index, column in enumerate(columns):
        values[:, index] = column
    return "".join(templates[which].tolist()) % tuple(values.ravel().tolist())
