"""Made-up whole runs of one program, for scaling studies and the gate."""

from itertools import count

from mpitrace.profile.model import CallPath, CallSite, FunctionStats
from mpitrace.profile.values import Location, Stack
from support.profiles import profile, rank

START = 1_800_000_000.0

# Each run has its own processes, or the gate would take two for one launch.
_PIDS = count(1000)

_MAIN, _NORM, _SWEEP = (
    Location("solver", 64 * line, name, "solver.c", line, "user")
    for line, name in enumerate(("main", "norm", "sweep"), 1)
)


def run_of(size, work, waiting, **fields):
    """Each rank computes for `work` seconds, and is in MPI_Allreduce for `waiting`."""
    reductions = FunctionStats(7, waiting, sites=(CallSite(_NORM, 7, waiting),))
    paths = [CallPath(None, Stack([_SWEEP, _MAIN]), work)]
    paths += [CallPath("MPI_Allreduce", Stack([_NORM, _MAIN]), waiting)] * bool(waiting)
    usual = {
        "backend": "native",
        "command": "solver",
        "state": "finalized",
        "started_at": START,
        "ended_at": START + work + waiting,
        "observed_seconds": work + waiting,
        "mpi_seconds": waiting,
        "functions": {"MPI_Allreduce": reductions} if waiting else {},
        "paths": tuple(paths),
    }
    return profile(
        *(rank(number, **usual | {"pid": next(_PIDS)} | fields) for number in range(size))
    )
