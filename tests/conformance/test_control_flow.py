"""Calls that do not return in the usual order. The job must survive, with exact counts."""

import os
import signal

import pytest

from support.mpis import DEBIAN_MPIS
from support.product import counts, ranks_of

pytestmark = pytest.mark.parametrize("mpi", DEBIAN_MPIS, ids=str)


@pytest.mark.parametrize(
    ("source", "expected", "reason"),
    [
        ("throwing.cc", {"MPI_Send": 13}, "exception"),
        ("fibers.c", {"MPI_Op_create": 1, "MPI_Reduce_local": 26}, "stack"),
    ],
    ids=["exceptions", "fibers"],
)
def test_job_survives(mpi, source, expected, reason, backend, session, program):
    traced = session(mpi, program(mpi, source))
    ranks = ranks_of(traced.finish())

    assert [counts(rank) for rank in ranks] == [{"MPI_Barrier": 31, **expected}] * 2
    for rank in ranks:
        assert all(rank["functions"][name]["calls_exact"] for name in counts(rank))
        barrier = rank["functions"]["MPI_Barrier"]
        assert barrier["seconds_exact"] and barrier["seconds"] > 0
    if backend == "bpf":
        assert reason in traced.report()


def test_longjmp_leaves_no_call_in_flight(mpi, session, program):
    traced = session(mpi, program(mpi, "jumping.c"), ranks=1)
    [pid] = traced.job.advance_to("done")
    wall = traced.job.told("wall")[pid]
    # Killed, so that the profile shows where the rank was thought to be.
    os.kill(pid, signal.SIGKILL)
    [rank] = ranks_of(traced.finish(status=None))

    assert counts(rank) == {"MPI_Send": 7, "MPI_Barrier": 100}
    assert rank["current_call"] is None
    assert rank["last_call"]["function"] == "MPI_Barrier"
    assert 0 < rank["mpi_seconds"] <= wall * 1.001
