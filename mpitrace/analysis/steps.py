"""Sets a rank's long stay outside MPI against the steps that it took before."""

from typing import NamedTuple

from mpitrace.analysis.activity import Activity
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS


class EarlierSteps(NamedTuple):
    """A step runs from one call at the site of the rank's last call to the next."""

    number: int
    # An upper bound, since the time before the first step is in it.
    mean_seconds: float
    # How long it has been outside MPI.
    seconds: float

    @property
    def ratio(self) -> float:
        return self.seconds / self.mean_seconds


def earlier_steps(activity: Activity) -> EarlierSteps | None:
    """None unless it was seen to come by its last call before."""
    rank, last = activity.rank, activity.rank.last_call
    if not (last and rank.last_progress_at) or last.function in LIFECYCLE_FUNCTIONS:
        return None
    stats = rank.functions.get(last.function)
    if not stats or stats.calls_may_be_high:
        return None
    site = next((each for each in stats.sites if each.location == last.location), stats)
    number = (site.calls or 0) - 1
    before = rank.observed_seconds - activity.stalled_seconds
    if number < 1 or before <= 0:
        return None
    return EarlierSteps(number, before / number, activity.stalled_seconds)
