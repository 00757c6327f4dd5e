"""The flight recorder changes no job, and its record is right or says that it is not whole."""

import pytest
from flight.records import briefs, named, once_in

from mpitrace.profile.operations import SELF
from support.mpis import OPENMPI4
from support.namespaces import with_mounts

LEFT_OPEN = [("MPI_Irecv", SELF, 0, 77)]


@pytest.fixture
def abuse(mpi, program, preloaded):
    """abuse(what) -> (the rank as it pauses, the job's output)"""

    def abuse(what):
        job = preloaded(mpi, program(mpi, "abuse.c", "-w"), what, ranks=1)
        [rank] = once_in(job.wait_at("ready"))
        return rank, job.finish().stdout

    return abuse


def test_invalid_arguments_give_the_same_results(abuse, mpi, program, launch):
    untraced = launch(mpi, program(mpi, "abuse.c", "-w"), "errors", ranks=1)
    untraced.wait_at("ready")
    rank, output = abuse("errors")
    assert output == untraced.finish().stdout
    assert "MPI_Waitall(INT_MIN, last, IGNORE) 1" in output
    assert briefs(rank, rank.flight.open) == LEFT_OPEN
    assert not any(each.is_exact for each in rank.flight.channels if each.operation.tag != 77)


def test_threads_that_pass_handles_to_each_other(abuse):
    rank, _ = abuse("threads")
    assert (briefs(rank, rank.flight.open), rank.flight.has_all_open) == (LEFT_OPEN, True)
    own = [at for at, each in enumerate(rank.communicators) if each.name == "own"]
    assert [rank.communicators[at].collectives for at in own] == [1009] * 5
    for at in own:
        channels = [each for each in rank.flight.channels if each.operation.communicator == at]
        assert [each.calls for each in channels] == [1009] * 3


def test_a_record_that_overflows_says_so(abuse):
    rank, _ = abuse("overflow")
    assert (briefs(rank, rank.flight.open), rank.flight.has_all_open) == (LEFT_OPEN, False)
    assert named(rank, SELF).collectives == 4099
    assert len(rank.threads[0].recent) == 127


def test_untimed_polls_close_the_right_requests(abuse):
    rank, output = abuse("polls")
    assert output == "child 0\n"
    assert (briefs(rank, rank.flight.open), rank.flight.has_all_open) == (LEFT_OPEN, True)
    tests, anys = rank.functions["MPI_Test"], rank.functions["MPI_Testany"]
    assert (tests.calls, anys.calls) == (51 * 5003, 50 * 5003)


@pytest.mark.extended
@pytest.mark.parametrize("what", ["threads", "overflow"])
@pytest.mark.parametrize("size", ["160k", "300k"])
def test_a_full_shm_harms_no_job(what, size, program, preloaded):
    mpi = OPENMPI4  # MPICH cannot itself start in so little.
    small = with_mounts(["mount", "-t", "tmpfs", "-o", f"size={size}", "none", "/dev/shm"])
    job = preloaded(mpi, program(mpi, "abuse.c", "-w"), what, ranks=1, prefix=small)
    job.wait_at("ready")
    job.finish()
