"""What the watcher of a running job asks, to choose when to look at it and when to stop."""

from mpitrace.analysis import policy
from mpitrace.analysis.activity import activities
from mpitrace.analysis.stall import find_stall, quiet_seconds
from mpitrace.profile.model import Profile, Rank


def may_be_stalled(profile: Profile) -> bool:
    """Whether all the running ranks of some job stand still. It is cheap, and needs no stacks."""

    def is_moving(rank: Rank) -> bool:
        if rank.stalled_seconds is not None:
            return rank.stalled_seconds < policy.MIN_STALL_SECONDS
        seconds = (rank.ended_at or 0.0) - (rank.last_progress_at or 0.0)
        return seconds < policy.UNCOUNTED_STALL_SECONDS

    living = ([rank for rank in job.ranks if rank.state == "running"] for job in profile.jobs)
    return any(ranks and not any(map(is_moving, ranks)) for ranks in living)


def has_just_stalled(profile: Profile) -> bool:
    """Whether some job stands still, but not yet for long enough to be judged."""
    jobs = ((job, activities(job)) for job in profile.jobs)
    return any(
        quiet_seconds(ranks) >= policy.MIN_STALL_SECONDS and not find_stall(job, ranks)
        for job, ranks in jobs
    )
