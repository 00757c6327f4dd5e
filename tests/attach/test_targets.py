"""Which processes a target covers, and which it leaves alone."""

import uuid

import pytest

from support.mpis import OPENMPI4, PYTHON
from support.paths import ROOT
from support.product import barrier_counts, ranks_of
from support.programs import barriers, build
from support.prometheus import wait_until_traced


def test_another_job_on_the_same_library_is_untouched(waiting_job, attach, is_probed):
    traced, other = waiting_job(31), waiting_job(101)
    tracer = attach(traced, "--overhead", "off")
    later = waiting_job(103)

    assert all(map(is_probed, traced.rank_pids))
    assert not any(map(is_probed, other.rank_pids + later.rank_pids))
    for job in (other, later, traced):
        job.advance_to("done")
    assert barrier_counts(tracer.profile()) == dict.fromkeys(traced.rank_pids, 31)


def test_ranks_given_one_by_one(waiting_job, attach, is_probed):
    job = waiting_job(ranks=3)
    first, second, third = job.rank_pids
    tracer = attach(first, "--pid", third, "--pid", first, "--overhead", "off")

    assert not is_probed(second)
    job.advance_to("done")
    profile = tracer.profile()
    assert barrier_counts(profile) == {first: 31, third: 31}
    assert [rank["rank"] for rank in ranks_of(profile)] == [0, 2]
    assert profile["jobs"][0]["size"] == 3


def test_ranks_that_start_after_the_attach(launch, attach, program):
    command = OPENMPI4.command(barriers(OPENMPI4), 31)
    job = launch(None, PYTHON, program(None, "batch.py"), *command, env=OPENMPI4.env)
    job.wait_at("queued", count=1)
    tracer = attach(job, "--overhead", "off")

    pids = job.advance_to("ready")
    wait_until_traced(tracer.address, pids)
    job.advance_to("done")
    job.finish()
    assert barrier_counts(tracer.final_profile()) == dict.fromkeys(pids, 31)


def test_job_takes_a_scheduler_id_or_a_launch(waiting_job, attach, mpitrace):
    job_id = str(uuid.uuid4().int)[:12]
    first, second = (waiting_job(calls, env={"SLURM_JOB_ID": job_id}) for calls in (13, 29))
    other = waiting_job(env={"SLURM_JOB_ID": f"{job_id}1"})
    launches = attach(second).profile()["jobs"]
    by_id = attach(None, "--job", job_id, "--overhead", "off")
    by_launch = attach(None, "--job", launches[0]["launch"], "--overhead", "off")

    for job in (first, second, other):
        job.advance_to("done")
    of_first, of_second = dict.fromkeys(first.rank_pids, 13), dict.fromkeys(second.rank_pids, 29)
    assert barrier_counts(by_id.profile()) == of_first | of_second
    assert barrier_counts(by_launch.profile()) == of_second


def test_ranks_on_other_nodes_share_one_launch(mpi, launch, attach, cluster):
    job = launch(mpi, barriers(mpi), 7, cluster=cluster)
    pids = job.wait_at("ready")
    tracers = [
        attach(pid, prefix=node.prefix) for pid, node in zip(pids, cluster.nodes, strict=True)
    ]
    job.advance_to("done")
    profiles = [tracer.profile() for tracer in tracers]

    assert len({profile["jobs"][0]["launch"] for profile in profiles}) == 1
    seen = [(rank["rank"], rank["host"]) for profile in profiles for rank in ranks_of(profile)]
    assert seen == [(0, "n1"), (1, "n2")]


@pytest.mark.parametrize("tracers", [1, 2])
def test_return_probes_on_one_job_do_not_kill_another(tracers, waiting_job, launch, attach):
    """The kernel keeps probes by file and offset, and both jobs use one library."""
    safe = waiting_job(ranks=1)
    fibers = build(OPENMPI4, ROOT / "tests/conformance/programs/fibers.c")
    fragile = launch(OPENMPI4, fibers, ranks=1)
    [pid] = fragile.wait_at("ready")
    if tracers == 2:
        attach(safe, "--overhead", "off")
    also = ["--pid", safe.pid] if tracers == 1 else []
    tracer = attach(pid, *also, "--overhead", "off")
    fragile.finish()
    safe.advance_to("done")
    safe.finish()
    assert barrier_counts(tracer.final_profile())[pid] == 31


def test_a_tool_that_a_rank_runs_is_not_a_rank(launch, attach, program):
    job = launch(OPENMPI4, program(OPENMPI4, "runs_a_tool.c"))
    tools = job.wait_at("tool")
    tracer = attach(job)
    job.finish()
    counted = barrier_counts(tracer.final_profile())
    assert list(counted.values()) == [1, 1] and not counted.keys() & tools
