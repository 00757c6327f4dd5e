"""`attach` on one's own job, without root."""

import os
import signal

import pytest
from sample.common import PROGRAMS, site_line, without_perf

from support.mpis import MPICH4, OPENMPI4
from support.processes import UNPRIVILEGED, wait_until
from support.product import ranks_of
from support.programs import barriers, build
from support.prometheus import get, samples


def wait_for_mpi_time(tracer, rank, seconds):
    def has_enough():
        series = samples(get(tracer.address), "mpitrace_rank_mpi_seconds_total")
        return any(s.labels["rank"] == str(rank) and s.value >= seconds for s in series)

    wait_until(has_enough, "time in MPI")


@pytest.mark.parametrize("perf", ["allowed", "refused"])
def test_one_s_own_job_gives_a_profile(perf, launch, attach):
    job = launch(MPICH4, build(MPICH4, PROGRAMS / "phases.c"), "work", user=UNPRIVILEGED)
    pids = job.wait_at("ready")
    job.release()
    tracer = attach(job, user=UNPRIVILEGED, prefix=without_perf() if perf == "refused" else ())
    wait_for_mpi_time(tracer, 1, 1.5)
    worker, waiter = ranks_of(tracer.profile())
    assert "Sampling stacks" in tracer.stderr
    assert (waiter["backend"], waiter["state"]) == ("sample", "running")
    allreduce = waiter["functions"]["MPI_Allreduce"]
    assert allreduce["calls"] is None and not allreduce["seconds_exact"]
    assert allreduce["sites"][0]["location"]["line"] == site_line("phases.c")
    assert worker["mpi_seconds"] < waiter["mpi_seconds"]
    assert worker["hot_functions"][0]["location"]["function"] == "compute"
    assert any("refused" in note for note in waiter["notes"]) == (perf == "refused")
    os.kill(pids[0], signal.SIGUSR1)
    job.wait_at("done")
    job.finish()


def test_time_that_cannot_be_seen_is_not_the_application_s(launch, attach):
    """Rank 1 waits in MPI all the time, but mostly in the kernel, where it yields."""
    job = launch(OPENMPI4, build(OPENMPI4, PROGRAMS / "stuck.c"), "receive", user=UNPRIVILEGED)
    job.wait_at("ready")
    job.advance_to("stuck", count=1)
    tracer = attach(job, user=UNPRIVILEGED)
    wait_for_mpi_time(tracer, 1, 0.3)
    sleeper, waiter = ranks_of(tracer.profile())
    seen = waiter["observed_seconds"] - waiter["unobserved_seconds"]
    assert seen == pytest.approx(waiter["mpi_seconds"], abs=0.05)
    assert waiter["current_call"]["function"] == "MPI_Recv"
    assert sleeper["mpi_seconds"] == 0
    hottest = sleeper["hot_functions"][0]["location"]
    assert (hottest["function"], hottest["inlined"]) == ("pause_at", True)
    job.finish()


@pytest.mark.smoke
def test_a_killed_rank_has_died_in_its_call(launch, attach):
    job = launch(MPICH4, build(MPICH4, PROGRAMS / "stuck.c"), "receive")
    pids = job.wait_at("ready")
    job.advance_to("stuck", count=1)
    tracer = attach(job, "--backend", "sample")
    wait_for_mpi_time(tracer, 1, 0.1)
    os.kill(pids[1], signal.SIGKILL)
    tracer.wait()
    victim = ranks_of(tracer.profile())[1]
    assert victim["state"] == "died"
    assert victim["current_call"]["location"]["function"] == "receive"


def test_a_rank_that_ends_well_has_finalized(launch, attach):
    job = launch(OPENMPI4, barriers(OPENMPI4), 3)
    job.wait_at("ready")
    tracer = attach(job, "--backend", "sample")
    job.advance_to("done")
    job.finish()
    tracer.wait()
    assert [rank["state"] for rank in ranks_of(tracer.profile())] == ["finalized"] * 2
