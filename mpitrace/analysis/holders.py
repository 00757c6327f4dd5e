"""Whether what a rank waits on outside MPI is held by a rank of the same job."""

from mpitrace.analysis.activity import Activity
from mpitrace.profile.model import Job, Rank


def holding_rank(activity: Activity, job: Job) -> Rank | None:
    """It may be the waiting rank itself."""
    holder = activity.snapshots[-1].holder if activity.snapshots else None
    process = holder and (activity.rank.host, holder.pid)
    return next((rank for rank in job.ranks if (rank.host, rank.pid) == process), None)
