"""The same calls give the same names and counts, on every MPI and from every language."""

import pytest

from support.mpis import DEBIAN_MPIS, INTEL, MPICH4, MPICH5_ABI, MPIS, PYTHON
from support.product import counts, ranks_of
from support.prometheus import wait_until_traced

BOTH = {"MPI_Barrier": 31, "MPI_Allreduce": 23, "MPI_Irecv": 7, "MPI_Isend": 7, "MPI_Waitall": 7}
EXCHANGE = [{**BOTH, "MPI_Send": 1009}, {**BOTH, "MPI_Recv": 1009}]


def mpi4py_exchange(mpi):
    """mpi4py calls the large-count twin of a function wherever the library has one."""
    suffix = "_c" if mpi.family == "mpich" else ""
    plain = ("MPI_Barrier", "MPI_Waitall")
    return [
        {name if name in plain else name + suffix: calls for name, calls in rank.items()}
        for rank in EXCHANGE
    ]


def assert_exact_exchange(ranks, expected=EXCHANGE):
    assert [rank["rank"] for rank in ranks] == [0, 1]
    assert [counts(rank) for rank in ranks] == expected
    for rank in ranks:
        assert rank["state"] == "finalized"
        assert rank["functions"]["MPI_Finalize"]["calls"] == 1
        for name in counts(rank):
            figures = rank["functions"][name]
            assert figures["calls_exact"] and figures["seconds_exact"], name
            assert figures["seconds"] > 0, name


@pytest.mark.every_mpi
@pytest.mark.smoke
def test_c(mpi, trace, program):
    assert_exact_exchange(trace(mpi, program(mpi, "exchange.c")))


@pytest.mark.parametrize("mpi", DEBIAN_MPIS, ids=str)
def test_cxx(mpi, trace, program):
    assert_exact_exchange(trace(mpi, program(mpi, "exchange.cc", "-Wl,--no-as-needed")))


@pytest.mark.parametrize(
    ("mpi", "binding"),
    [
        *((mpi, name) for mpi in DEBIAN_MPIS for name in ("MPIF_H", "USE_MPI", "USE_MPI_F08")),
        (INTEL, "USE_MPI"),
    ],
    ids=str,
)
def test_fortran(mpi, binding, trace, program):
    assert_exact_exchange(trace(mpi, program(mpi, "exchange.F90", f"-D{binding}")))


# mpi4py's wheel has no module for the standard ABI.
@pytest.mark.parametrize("mpi", [mpi for mpi in MPIS if mpi is not MPICH5_ABI], ids=str)
def test_mpi4py_with_numpy(mpi, trace, program):
    assert_exact_exchange(trace(mpi, PYTHON, program(None, "exchange.py")), mpi4py_exchange(mpi))


@pytest.mark.parametrize("mpi", DEBIAN_MPIS, ids=str)
def test_mpi_loaded_after_tracing_began(mpi, session, program):
    traced = session(mpi, PYTHON, program(None, "exchange.py"), "late")
    wait_until_traced(traced.address, traced.job.advance_to("loaded"))
    assert [counts(rank) for rank in ranks_of(traced.finish())] == mpi4py_exchange(mpi)


def test_calls_through_ctypes(trace, program):
    ranks = trace(MPICH4, PYTHON, program(None, "foreign_calls.py"), MPICH4.library)
    assert [counts(rank) for rank in ranks] == [{"MPI_Barrier": 31}] * 2
