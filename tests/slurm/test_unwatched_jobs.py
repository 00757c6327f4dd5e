"""Batch jobs on two nodes that hang with nobody watching."""

import time

import pytest

from support.mpis import OPENMPI4
from support.processes import UNPRIVILEGED, wait_until
from support.stalling import finding_in, has_evidence, line_of, run_with, stalling

SRUN = ["srun", "--mpi=pmix"]


@pytest.fixture
def batch(slurm, submit, workdir):
    """batch(*command) -> a Job at "ready", whose script notes the command's status"""

    def batch(*command):
        script = f"OMPI_MCA_mpi_yield_when_idle=1 {' '.join(map(str, command))}; echo status $?"
        options = ["-N2", "--ntasks-per-node=2", "--time=10", "--output=job.out"]
        # The handshake needs a command that stays.
        staying = ["sh", "-c", '"$@" && sleep 240', "sh"]
        return submit(OPENMPI4, *staying, "sbatch", *options, "--wrap", script, ranks=4)

    return batch


@pytest.mark.parametrize("form", ["under", pytest.param("around", marks=pytest.mark.extended)])
def test_a_hang_timeout_ends_a_batch_job_with_the_cause_in_its_output(
    slurm, batch, mpitrace, workdir, form
):
    run = run_with("1s", UNPRIVILEGED)
    job = batch(*(SRUN + run if form == "under" else run + SRUN), stalling(OPENMPI4), "block")
    job.release()
    output = workdir / "job.out"
    wait_until(lambda: "\nstatus " in output.read_text(), "the job's end")
    text = output.read_text()
    assert text.count("HUNG") == 1 and "HUNG: rank 3 is blocked outside MPI" in text
    assert "4 of 4 ranks on 2 nodes" in text and line_of("block") in text
    assert text.endswith("status 124\n")
    assert finding_in(mpitrace, "out")["culprits"] == [3]


@pytest.mark.extended
def test_a_suspended_job_is_not_ended(slurm, batch, workdir):
    job = batch(*run_with("3s", UNPRIVILEGED), *SRUN, stalling(OPENMPI4), "later")
    job.release()
    slurm.ask("scontrol", "suspend", job.id)
    time.sleep(12)
    slurm.ask("scontrol", "resume", job.id)
    time.sleep(6)
    output = workdir / "job.out"
    assert "--hang-timeout" not in output.read_text()
    (workdir / "stall").touch()
    wait_until(lambda: "\nstatus 124" in output.read_text(), "the job's end")


@pytest.mark.extended
def test_a_job_that_ran_into_its_time_limit_is_explained_from_its_folder(
    slurm, batch, mpitrace, workdir
):
    job = batch(*run_with(None, UNPRIVILEGED), *SRUN, stalling(OPENMPI4), "block")
    job.release()
    wait_until(lambda: has_evidence(workdir / "out", nodes=2), "the evidence")
    slurm.ask("scontrol", "update", f"JobId={job.id}", "EndTime=now+1")
    wait_until(lambda: not slurm.ask("squeue", "--noheader"), "the job's end")
    assert "DUE TO TIME LIMIT" in (workdir / "job.out").read_text()
    finding = finding_in(mpitrace, "out")
    assert (finding["kind"], finding["culprits"]) == ("blocked_rank", [3])
    assert all(part in " ".join(finding["evidence"]) for part in ("since", line_of("block")))
