"""A rank dies, and the launcher then kills the others, as it does where no wrapper hides that."""

import psutil
import pytest

from support.processes import wait_until
from support.product import mpitrace_command, ranks_of
from support.programs import barriers
from support.requirements import require_root

DIAGNOSE = ["diagnose", "--output", "p.json"]


def crash_rank_1(job):
    """Kills it once the others wait for it in a barrier, and returns when the launcher has gone."""
    first, victim, last = map(psutil.Process, job.rank_pids)
    for survivor in (first, last):
        # Only the barrier burns time.
        before = sum(survivor.cpu_times()[:2])
        job.release(survivor.pid)
        wait_until(lambda: sum(survivor.cpu_times()[:2]) > before + 0.1, "the barrier")  # noqa: B023
    victim.kill()
    job.wait(None)
    wait_until(lambda: not job.family(), "the launcher to end the other ranks")


@pytest.fixture
def check_outcome(mpitrace):
    def check_outcome(tool):
        assert tool.stdout.startswith("FAILED: rank 1 got SIGKILL") and tool.returncode == 4
        assert "Traceback" not in tool.stderr
        ranks = ranks_of(mpitrace("report", "p.json", "--format", "json").json())
        assert [rank["state"] for rank in ranks] == ["died"] * 3
        calls = [rank["current_call"] and rank["current_call"]["function"] for rank in ranks]
        assert calls == ["MPI_Barrier", None, "MPI_Barrier"]

    return check_outcome


def test_the_watch_ends_with_the_job(mpi, launch, start_mpitrace, check_outcome):
    require_root()
    job = launch(mpi, barriers(mpi), 7, ranks=3)
    job.wait_at("ready")
    tool = start_mpitrace(*DIAGNOSE, "--pid", job.pid, "--duration", "1h").wait_until_tracing()
    crash_rank_1(job)
    assert job.returncode != 0
    check_outcome(tool.wait(None))


def test_a_command_is_left_to_its_launcher(mpi, launch, check_outcome):
    job = launch(mpi, barriers(mpi), 7, ranks=3, prefix=[mpitrace_command(), *DIAGNOSE, "--"])
    job.wait_at("ready")
    job.wait_for_line("Tracing ")
    crash_rank_1(job)
    check_outcome(job)
    assert "The command ended with status " in job.stderr and "Ending the job" not in job.stderr
