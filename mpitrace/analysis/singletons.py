"""The launcher is not the library's own, so each rank runs the whole program by itself."""

from mpitrace.analysis.workload import Waste
from mpitrace.profile.model import Job


class Singletons(Waste):
    kind = "singletons"


def find(job: Job) -> Waste | None:
    alone = [rank for rank in job.ranks if rank.inspection and rank.inspection.unconnected]
    if not alone:
        return None
    wasted = sum(rank.observed_seconds for rank in alone[1:])
    return Singletons(
        confidence="high" if len(alone) > 1 else "medium",
        culprits=alone,
        wasted_core_seconds=wasted,
    )
