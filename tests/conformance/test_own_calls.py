"""Only the program's own calls count, and each of them once."""

import pytest

from support.mpis import DEBIAN_MPIS, MPICH4
from support.product import counts, ranks_of

FILE_CALLS = {"MPI_File_open": 1, "MPI_File_write_all": 13, "MPI_File_close": 1, "MPI_Allreduce": 3}


def test_io_layer_calls_are_left_out(mpi, session, program):
    traced = session(mpi, program(mpi, "collective_io.c"))
    ranks = ranks_of(traced.finish())
    assert [counts(rank) for rank in ranks] == [FILE_CALLS] * 2
    for rank in ranks:
        assert 0 < rank["mpi_seconds"] <= traced.job.told("wall")[rank["pid"]] * 1.001


@pytest.mark.parametrize(
    ("flags", "expected"),
    [(["--returns", "off"], FILE_CALLS), (["--functions", "MPI_Allreduce"], {"MPI_Allreduce": 3})],
    ids=["no-returns", "outer-call-not-traced"],
)
def test_io_layer_calls_are_left_out_when_depth_is_unknown(flags, expected, trace, program):
    ranks = trace(MPICH4, program(MPICH4, "collective_io.c"), flags=flags)
    assert [counts(rank) for rank in ranks] == [expected] * 2


@pytest.mark.parametrize("mpi", DEBIAN_MPIS, ids=str)
def test_calls_from_a_callback_count_but_their_time_only_once(mpi, trace, program):
    [rank] = trace(mpi, program(mpi, "callback.c"), ranks=1)
    assert counts(rank) == {"MPI_Comm_dup": 5, "MPI_Barrier": 5, "MPI_Comm_free": 5}
    outer = sum(rank["functions"][name]["seconds"] for name in ("MPI_Comm_dup", "MPI_Comm_free"))
    assert outer >= 0.1
    assert rank["mpi_seconds"] == pytest.approx(outer, rel=0.001)


def test_trivial_calls_count_when_asked_for(trace, program):
    flags = ["--functions", "MPI_Comm_rank,MPI_Ise*,MPI_Irecv"]
    ranks = trace(MPICH4, program(MPICH4, "exchange.c"), flags=flags)
    expected = {"MPI_Comm_rank": 1, "MPI_Irecv": 7, "MPI_Isend": 7}
    assert [counts(rank) for rank in ranks] == [expected] * 2
