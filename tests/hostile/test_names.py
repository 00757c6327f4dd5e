"""Names, arguments and environments, which a process chooses for itself."""

import pwd

import pytest

from mpitrace.agent.slurm_proof import job_of_groups
from support.processes import UNPRIVILEGED, run, wait_until
from support.prometheus import check_metrics, get

OWNER = pwd.getpwnam(UNPRIVILEGED).pw_uid


def test_text_that_poses_as_the_kernels_or_as_a_label_stays_text(scene):
    env = {f"FILLER_{number}": "=\n" * 50_000 for number in range(12)} | {
        "PMI_RANK": "٣",
        "PMI_SIZE": "9" * 5000,
        "PMIX_NAMESPACE": 'x"} 1\n\x1b[2J\udcff/../' * 40,
    }
    job = scene.traced("name", ") Z 1\nUid:\t0", env=env)
    job.advance_to("done")
    wait_until(lambda: scene.node.barriers(job.id) == 31, "the barriers")
    [info] = scene.node.samples("rank_info", job_id=job.id)
    assert info.labels["user"] == UNPRIVILEGED
    check_metrics(get(scene.node.address))
    job.finish()
    assert scene.saved_rank(job)["user"] == UNPRIVILEGED
    scene.check_that_others_are_served()


def test_a_job_id_and_its_profile_stay_with_their_user(scene):
    step = {"SLURM_JOB_ID": "77", "SLURM_STEP_ID": "0", "SLURM_STEP_NUM_TASKS": "3"}
    honest = scene.traced(env=step, user="daemon")
    impostors = [
        scene.traced(env={**step, "PMI_RANK": 1}),
        # The name that the first was given is not to be had either.
        scene.traced(env={"SLURM_JOB_ID": f"77~{OWNER}"}, user="games"),
    ]
    for job in impostors:
        job.advance_to("done")
    wait_until(lambda: scene.node.barriers(f"77%7E{OWNER}") == 31, "the second's barriers")
    wait_until(lambda: scene.node.barriers(f"77~{OWNER}") == 31, "the first's barriers")
    assert scene.node.barriers("77") == 0
    assert [s.labels["user"] for s in scene.node.samples("rank_info", job_id="77")] == ["daemon"]

    honest.id = "77"
    honest.advance_to("done")
    honest.finish()
    assert scene.saved_rank(honest, "daemon")["functions"]["MPI_Barrier"]["calls"] == 31
    [profile] = scene.node.spool.glob("*/77/*.json")
    assert "denied" in run(["cat", profile], user=UNPRIVILEGED, status=1).stderr


@pytest.mark.parametrize(
    ("listing", "job"),
    [
        ("4:memory:/\n3:freezer:/slurm/uid_1000/job_4812/step_extern\n", "4812"),
        ("2:cpu,cpuacct:/slurm_n1/uid_1000/job_4812\n", "4812"),
        ("0::/system.slice/slurmstepd.scope/job_4812/step_0/user/task_0\n", "4812"),
        ("0::/system.slice/n1_slurmstepd.scope/job_4812/step_0/user/job_7\n", "4812"),
        ("0::/hpc.slice/slurmstepd.scope/job_4812/step_0/user/task_0\n", "4812"),
        ("0::/hpc.slice/hpc-jobs.slice/slurmstepd.scope/job_4812\n", "4812"),
        ("0::/system.slice/mine.service/a.slice/slurmstepd.scope/job_4812\n", None),
        ("0::/user.slice/user@1000.service/system.slice/slurmstepd.scope/job_4812\n", None),
        ("0::/user.slice/user@1000.service/0::/slurm/uid_1000/job_4812\n", None),
    ],
)
def test_only_slurms_own_control_groups_prove_a_job(listing, job):
    assert job_of_groups(listing) == job
