"""A job that ends badly still leaves its counts so far, and the call that each rank was in."""

import contextlib
import os
import signal

import psutil
import pytest

from support.mpis import MPICH4, OPENMPI4
from support.product import counts, ranks_of
from support.prometheus import wait_for_calls


@pytest.fixture
def stuck(session, program):
    """A job whose rank 0 is inside MPI_Recv, and whose rank 1 has paused."""

    def stuck(mpi, ending="send"):
        traced = session(mpi, program(mpi, "long_wait.c"), ending)
        traced.job.advance_to("late", count=1)
        wait_for_calls(traced.address, "MPI_Recv", 1)
        return traced

    return stuck


def ranks_that_died(traced):
    receiver, other = ranks_of(traced.finish(status=None))
    assert traced.job.returncode != 0
    assert (receiver["state"], other["state"]) == ("died", "died")
    assert counts(receiver) == {"MPI_Barrier": 31, "MPI_Recv": 1}
    assert receiver["current_call"]["function"] == "MPI_Recv"
    return receiver, other


def assert_died_after_the_barriers(rank):
    assert counts(rank) == {"MPI_Barrier": 31}
    assert rank["current_call"] is None
    assert rank["last_call"]["function"] == "MPI_Barrier"


def test_sigkill(stuck):
    traced = stuck(MPICH4)
    os.kill(traced.job.rank_pids[1], signal.SIGKILL)
    assert_died_after_the_barriers(ranks_that_died(traced)[1])


def test_sigterm_to_every_process_as_at_a_time_limit(stuck):
    traced = stuck(OPENMPI4)
    for process in traced.job.family():
        with contextlib.suppress(psutil.NoSuchProcess):
            process.terminate()
    assert_died_after_the_barriers(ranks_that_died(traced)[1])


def test_exit_without_finalize(stuck):
    traced = stuck(OPENMPI4, "exit")
    assert_died_after_the_barriers(ranks_that_died(traced)[1])
    assert traced.job.returncode == 7


@pytest.mark.parametrize("mpi", [OPENMPI4, MPICH4], ids=str)
def test_abort(mpi, stuck):
    traced = stuck(mpi, "abort")
    _, aborter = ranks_that_died(traced)
    assert counts(aborter) == {"MPI_Barrier": 31, "MPI_Abort": 1}
    assert aborter["current_call"]["function"] == "MPI_Abort"
    assert "died" in traced.report()
