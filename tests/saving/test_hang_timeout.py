"""`run --hang-timeout` ends a job that stands still, and no other."""

import psutil

from support.processes import UNPRIVILEGED
from support.product import mpitrace_command
from support.stalling import YIELDING, line_of, stalling


def run_with(timeout, user=None):
    return [mpitrace_command(user), "run", "--output-dir", "out", "--hang-timeout", timeout, "--"]


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_blocked_job_is_explained_and_ended_without_root(mpi, launch, mpitrace):
    prefix = run_with("2s", UNPRIVILEGED)
    job = launch(mpi, stalling(mpi), "block", prefix=prefix, user=UNPRIVILEGED, env=YIELDING)
    pids = job.wait_at("ready")
    job.finish(124)
    assert not any(map(is_alive, pids))
    assert job.stderr.count("HUNG: rank 1 is blocked outside MPI") == 1
    assert "input.fifo" in job.stderr and line_of("block") in job.stderr
    [finding] = mpitrace("diagnose", "--format", "json", "out", status=3).json()["findings"]
    assert (finding["kind"], finding["culprits"]) == ("blocked_rank", [1])
