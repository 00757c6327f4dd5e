"""What the sources of `mpitrace trace` have in common."""

from collections.abc import Sequence
from typing import Protocol, runtime_checkable

from mpitrace.profile.selection import is_selected
from mpitrace.profile.trace import Batch, Site, Track
from mpitrace.profile.values import Location
from mpitrace.target.names import returns_error_code

# The number of a site whose calls are not shown.
UNWANTED = -1


@runtime_checkable
class CallSource(Protocol):
    """A backend that can be started with `each_call`."""

    def take_calls(self, is_last: bool) -> list[Batch]:
        """What has come since last time, also from ranks that have been removed since."""


def add_site(track: Track, function: str, location: Location, patterns: Sequence[str]) -> int:
    """Returns its number. Init and Finalize are recorded even if `--functions` leaves them out."""
    if patterns and not is_selected(function, patterns):
        return UNWANTED
    track.sites.append(Site(function, location, returns_error_code(function)))
    return len(track.sites) - 1
