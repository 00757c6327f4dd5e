"""The launcher is not the library's own, so each rank runs the whole program by itself."""

from mpitrace.analysis.phrases import numbers
from mpitrace.analysis.result import Finding
from mpitrace.output.wording import rank_list
from mpitrace.profile.model import Job


def find(job: Job) -> Finding | None:
    alone = [rank for rank in job.ranks if rank.inspection and rank.inspection.unconnected]
    if not alone:
        return None
    return Finding(
        kind="singletons",
        verdict="inefficient",
        confidence="high" if len(alone) > 1 else "medium",
        summary="each rank believes that it is a job of size 1",
        evidence=(
            (
                "Evidence",
                f"{rank_list(alone)}: the launcher offers no start-up protocol that "
                f"{alone[0].mpi or 'this MPI'} speaks, and no memory is shared with another rank",
            ),
        ),
        advice="use the mpirun of the MPI that it was built with, or the right srun --mpi",
        culprits=numbers(alone),
        wasted_core_seconds=sum(rank.observed_seconds for rank in alone[1:]),
    )
