"""Control groups as Slurm 26.05 lays them out, which the Slurm of the other tests cannot."""

import pytest

from mpitrace.agent import slurm_proof
from mpitrace.target import procfs

SCOPE = "0::/system.slice/slurmstepd.scope"
# By PID: whether it is a real slurmstepd, its title, and its group.
NODE = {
    10: (True, "slurmstepd: [infinity]", f"{SCOPE}/system"),
    11: (False, "slurmstepd: [99.0]", f"{SCOPE}/sEKNKTV3WPV500/step_0/user/task_0"),
    12: (True, "slurmstepd: [4811.extern]", f"{SCOPE}/sEKNKTV3WPV400/step_extern/slurm"),
    13: (True, "slurmstepd: [4812.extern stepmgr]", f"{SCOPE}/sEKNKTV3WPV500/step_extern/slurm"),
}


@pytest.mark.parametrize(
    ("listing", "job"),
    [
        (f"{SCOPE}/sEKNKTV3WPV500/step_extern/user/task_special", "4812"),
        (f"{SCOPE}/sEKNKTV3WPV400/step_0/user/job_7", "4811"),
        (f"{SCOPE}/sEKNKTV3WPV600/step_0/user/task_0", None),
        (f"{SCOPE}/system", None),
        ("0::/user.slice/user@1000.service/a.slice/slurmstepd.scope/sEKNKTV3WPV500", None),
    ],
)
def test_a_sluid_leads_to_the_job_of_the_step_daemon_in_its_group(listing, job, monkeypatch):
    monkeypatch.setattr(procfs, "all_pids", lambda: NODE)
    monkeypatch.setattr(slurm_proof, "is_daemon", lambda pid, _: NODE[pid][0])
    fields = {"cmdline": 1, "cgroup": 2}
    monkeypatch.setattr(procfs, "read_text", lambda pid, name: NODE[pid][fields[name]] + "\n")
    assert slurm_proof.job_of_groups(f"{listing}\n") == job
