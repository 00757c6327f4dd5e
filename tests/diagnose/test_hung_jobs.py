"""Real jobs that hung before `diagnose` came."""

import os
import signal

import psutil
import pytest

from support.mpis import DEBIAN_MPIS, MPICH4, OPENMPI4, PYTHON
from support.processes import UNPRIVILEGED

each_family = pytest.mark.parametrize("mpi", DEBIAN_MPIS, ids=str)


@each_family
@pytest.mark.parametrize(
    ("example", "kind", "clues"),
    [
        ("blocked_rank", "blocked_rank", ["read() on FIFO", "input.fifo, in load_step"]),
        ("stopped_rank", "stopped_rank", ["stopped by a signal"]),
        ("spinning_rank", "spinning_rank", ["in await_buffer (spinning_rank.c:"]),
        ("collective_mismatch", "collective_mismatch", [" in MPI_Barrier", "in MPI_Allreduce"]),
        ("early_finalize", "collective_mismatch", [" in MPI_Finalize", "in MPI_Allreduce"]),
        ("endless_polling", "endless_polling", ["polling MPI_Iprobe: probe for any rank, tag 7"]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_faulty_rank_is_named(mpi, example, kind, clues, program, running, diagnose, draw):
    faulty = draw(3)
    result = diagnose(running(mpi, program(mpi, example), faulty, ranks=3))
    evidence = result.expect("hung", kind, [faulty])
    assert result.findings[0]["waiting"] == [rank for rank in range(3) if rank != faulty]
    assert all(clue in evidence for clue in clues), evidence


def test_a_ring_of_receives_is_read_from_the_calls_frames(program, running, diagnose):
    result = diagnose(running(MPICH4, program(MPICH4, "point_to_point_deadlock"), ranks=3))
    evidence = result.expect("hung", "point_to_point_deadlock", [0, 2, 1])
    assert "rank 0 in MPI_Recv: receive from rank 2, tag 0, on MPI_COMM_WORLD, in main" in evidence


def test_one_against_one_is_not_a_majority(program, running, diagnose):
    result = diagnose(running(OPENMPI4, program(OPENMPI4, "collective_mismatch")))
    result.expect("hung", "collective_mismatch", [0, 1])
    assert result.findings[0]["confidence"] == "medium"


def test_a_rank_that_died_before_the_watch_is_missing(program, running, diagnose, draw):
    faulty = 1 + draw(2)
    wrapper = f"{program(OPENMPI4, 'dead_rank')} {faulty}; sleep 600"
    job = running(OPENMPI4, "sh", "-c", wrapper, ranks=3)
    diagnose(job).expect("hung", "missing_rank", [faulty])


def test_a_rank_that_dies_during_the_watch_is_dead(program, running, start_mpitrace, draw):
    faulty = draw(3)
    wrapper = f"{program(OPENMPI4, 'dead_rank')} {faulty} 600; sleep 600"
    job = running(OPENMPI4, "sh", "-c", wrapper, ranks=3)
    [victim] = [
        process
        for process in job.family()
        if process.name() == "dead_rank"
        and process.environ()["OMPI_COMM_WORLD_RANK"] == str(faulty)
    ]
    tool = start_mpitrace("diagnose", "--pid", job.pid, "--duration", 2.5).wait_until_tracing()
    victim.kill()
    assert tool.wait(3).stdout.startswith(f"HUNG: rank {faulty} has ended without MPI_Finalize")


@each_family
def test_fortran_is_placed_in_the_program(mpi, program, running, diagnose, draw):
    faulty = draw(3)
    result = diagnose(running(mpi, program(mpi, "mismatch.f90"), faulty, ranks=3))
    evidence = result.expect("hung", "collective_mismatch", [faulty])
    assert "mismatch.f90:15)" in evidence and "mismatch.f90:14)" in evidence, evidence


def test_python_waits_for_a_lock(program, running, diagnose, draw):
    faulty = draw(3)
    job = running(OPENMPI4, PYTHON, program(None, "steps.py"), faulty, ranks=3)
    assert "futex()" in diagnose(job).expect("hung", "blocked_rank", [faulty])


def test_a_stripped_program_is_placed_by_offset(program, running, diagnose, draw):
    faulty = draw(3)
    job = running(MPICH4, program(MPICH4, "blocked_rank", flags=["-s"]), faulty, ranks=3)
    assert "input.fifo, in blocked_rank+0x" in diagnose(job).expect(
        "hung", "blocked_rank", [faulty]
    )


@pytest.mark.parametrize("example", ["blocked_rank", "collective_mismatch"])
def test_ones_own_job_needs_no_root(example, program, running, diagnose, draw):
    faulty = draw(3)
    job = running(OPENMPI4, program(OPENMPI4, example), faulty, ranks=3, user=UNPRIVILEGED)
    diagnose(job, user=UNPRIVILEGED).expect("hung", example, [faulty])


def test_part_of_a_job_accuses_nobody(program, running, diagnose):
    job = running(OPENMPI4, program(OPENMPI4, "blocked_rank"), 1)
    [waiting] = [
        child.pid
        for child in psutil.Process(job.pid).children()
        if child.environ()["OMPI_COMM_WORLD_RANK"] == "0"
    ]
    result = diagnose(job, "--pid", waiting)
    result.expect("inconclusive", "unseen_ranks", [])
    assert result.document["partial"]


def test_the_job_goes_on_once_its_cause_is_mended(program, running, diagnose, workdir):
    job = running(OPENMPI4, program(OPENMPI4, "blocked_rank"), 1)
    diagnose(job).expect("hung", "blocked_rank", [1])
    (workdir / "input.fifo").write_bytes(bytes(8))
    job.wait(0)


def test_a_stopped_rank_stays_stopped(program, running, diagnose):
    job = running(OPENMPI4, program(OPENMPI4, "stopped_rank"), 1)
    diagnose(job).expect("hung", "stopped_rank", [1])
    [stopped] = [each for each in job.family() if each.status() == psutil.STATUS_STOPPED]
    os.kill(stopped.pid, signal.SIGCONT)
    job.wait(0)
