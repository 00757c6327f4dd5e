"""The morning after, under a real Slurm."""

import json

import pytest

from support.mpis import OPENMPI4
from support.paths import ROOT
from support.processes import UNPRIVILEGED, run, wait_until
from support.product import mpitrace_command
from support.programs import build


@pytest.mark.extended
def test_a_job_that_ran_into_its_time_limit_is_explained_from_the_history(slurm, submit):
    program = build(OPENMPI4, ROOT / "tests/agent/programs/mishaps.c")
    job = submit(OPENMPI4, "srun", "--mpi=pmix", "-N2", "--time=1", program, "block")
    wait_until(lambda: len(list(slurm.folder.glob(f"*.spool/*/{job.id}"))) == 2, "both agents")
    job.release()
    state = ["squeue", "--noheader", "--states=all", "--format=%T", "--jobs", job.id]
    wait_until(lambda: slurm.ask(*state) == "TIMEOUT", "the time limit", timeout=180)

    def ask(*arguments, status=0):
        command = [mpitrace_command(UNPRIVILEGED), *arguments, "--spool", slurm.folder / "%h.spool"]
        return run([*slurm.head(UNPRIVILEGED), *command], env=slurm.env, cwd="/", status=status)

    latest = json.loads(ask("ps", "--finished", "--format=json").stdout)["jobs"][0]
    assert (latest["job_id"], latest["verdict"]) == (job.id, "hung")
    assert (latest["kind"], latest["culprits"]) == ("blocked_rank", [1])
    text = ask("diagnose", "--job", job.id, status=3).stdout
    assert "rank 1 on n2" in text and "load_input (mishaps.c:" in text and "MPI_Barrier" in text
    assert "2 of 2 ranks" in ask("report", "--job", job.id).stdout
