"""Time goes into reading and writing files through MPI."""

from mpitrace.analysis.phrases import numbers
from mpitrace.analysis.result import Finding
from mpitrace.analysis.sites import costliest_call
from mpitrace.analysis.workload import Workload, time_in_class
from mpitrace.output.wording import rank_list


def find(work: Workload) -> Finding | None:
    spent = time_in_class(work, "io")
    if spent is None:
        return None
    ranks, names = spent.ranks, spent.functions
    return Finding(
        kind="mpi_io",
        verdict="inefficient",
        confidence="high",
        summary=f"{spent.seconds / work.core_seconds:.0%} of the time goes into MPI-IO",
        evidence=(("Waiting", f"{rank_list(ranks)}{costliest_call(ranks, names)}"),),
        advice="write less often and in larger, collective pieces; check the file's striping",
        waiting=numbers(ranks),
        wasted_core_seconds=spent.wasted_seconds,
    )
