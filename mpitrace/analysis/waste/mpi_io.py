"""Time goes into reading and writing files through MPI."""

from mpitrace.analysis.workload import Waste, Workload, time_in_class


class MpiIo(Waste):
    kind = "mpi_io"
    share: float


def find(work: Workload) -> Waste | None:
    seconds, ranks, site = time_in_class(work, "io")
    if not (wasted := work.notable_waste(seconds)):
        return None
    share = seconds / work.core_seconds
    return MpiIo(share, site=site, confidence="high", waiting=ranks, wasted_core_seconds=wasted)
