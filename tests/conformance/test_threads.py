import psutil
import pytest

from support.mpis import DEBIAN_MPIS, OPENMPI4
from support.product import counts, ranks_of
from support.prometheus import wait_for_calls


@pytest.mark.alone
@pytest.mark.parametrize("mpi", DEBIAN_MPIS, ids=str)
def test_four_threads_in_mpi_at_once(mpi, session, program):
    traced = session(mpi, program(mpi, "four_threads.c"))
    traced.job.advance_to("late", count=1)
    wait_for_calls(traced.address, "MPI_Recv", 4)
    rank, _ = ranks_of(traced.finish())

    assert counts(rank) == {"MPI_Send": 4 * 10007, "MPI_Recv": 4}
    assert rank["functions"]["MPI_Recv"]["seconds"] >= 4 * 0.3
    assert 0.3 <= rank["mpi_seconds"] <= traced.job.told("wall")[rank["pid"]] * 1.001
    assert rank["mpi_seconds"] <= rank["observed_seconds"]


def test_ten_thousand_short_lived_threads(session, program):
    traced = session(OPENMPI4, program(OPENMPI4, "many_threads.c"), ranks=1)
    process = psutil.Process(traced.job.rank_pids[0])
    before = process.memory_info().rss
    traced.job.advance_to("done")
    assert process.memory_info().rss - before < 4 << 20
    [rank] = ranks_of(traced.finish())

    assert counts(rank) == {"MPI_Barrier": 10007}
    barrier = rank["functions"]["MPI_Barrier"]
    assert barrier["calls_exact"] and barrier["seconds_exact"]
    assert sum(calls for _, calls in barrier["histogram"]) == 10007
    assert 0 < rank["mpi_seconds"] <= rank["observed_seconds"]
