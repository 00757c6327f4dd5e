"""Commands that look at every process. Each runs where it sees only the test's own jobs."""

import pytest

from support.mpis import MPICH4, OPENMPI4
from support.namespaces import inner_pid
from support.processes import UNPRIVILEGED, as_user
from support.product import barrier_counts
from support.prometheus import wait_until_traced


@pytest.fixture
def job_on_node(waiting_job, pid_namespace):
    def job_on_node(calls, mpi, user=None, **options):
        prefix = [*pid_namespace.prefix, *(as_user(user) if user else [])]
        job = waiting_job(calls, mpi, prefix=prefix, **options)
        return job, [inner_pid(pid) for pid in job.rank_pids]

    return job_on_node


def test_all_covers_every_user_and_mpi_and_later_jobs(job_on_node, attach, pid_namespace):
    first, first_pids = job_on_node(13, OPENMPI4)
    tracer = attach(None, "--all", "--overhead", "off", prefix=pid_namespace.prefix)
    second, second_pids = job_on_node(29, MPICH4, UNPRIVILEGED)
    wait_until_traced(tracer.address, second_pids)
    first.advance_to("done")
    second.advance_to("done")

    profile = tracer.profile()
    assert barrier_counts(profile) == dict.fromkeys(first_pids, 13) | dict.fromkeys(second_pids, 29)
    users = sorted([rank["user"] for rank in job["ranks"]] for job in profile["jobs"])
    assert users == [[UNPRIVILEGED] * 2, ["root"] * 2]


def test_ps_lists_each_job_once(job_on_node, mpitrace, pid_namespace):
    job_on_node(1, OPENMPI4, env={"SLURM_JOB_ID": "4812"}, ranks=3)
    job_on_node(1, MPICH4, UNPRIVILEGED)
    rows = mpitrace("ps", prefix=pid_namespace.prefix).stdout.splitlines()

    [of_root] = [row for row in rows if "root" in row]
    [of_user] = [row for row in rows if UNPRIVILEGED in row]
    assert all(word in of_root for word in ("4812", "Open MPI", "barriers"))
    assert all(word in of_user for word in ("MPICH", "barriers"))


def test_ps_as_json(job_on_node, mpitrace, pid_namespace):
    _, pids = job_on_node(1, OPENMPI4, env={"SLURM_JOB_ID": "4812"})
    [job] = mpitrace("ps", "--format", "json", prefix=pid_namespace.prefix).json()["jobs"]
    assert (job["job_id"], job["size"]) == ("4812", 2)
    assert [(rank["rank"], rank["pid"]) for rank in job["ranks"]] == list(enumerate(pids))


def test_ps_with_no_job(mpitrace, pid_namespace):
    assert mpitrace("ps", "--format", "json", prefix=pid_namespace.prefix).json()["jobs"] == []
    result = mpitrace("ps", prefix=pid_namespace.prefix)
    assert "no mpi job" in (result.stdout + result.stderr).lower()
