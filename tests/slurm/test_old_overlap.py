"""Before Slurm 22.05, --overlap shares only CPUs, so a step must need none of the job's memory."""

import shutil
import sys

import pytest

from support.processes import Process, run, wait_until
from support.slurm import Slurm

OUR_STEP = """
from mpitrace.cluster.srun import Step
step = Step(["--jobid=1"], 0, ["n1"], ["echo", "started"], 20)
step.wait()
print(step.complaint)
"""


@pytest.mark.extended
def test_our_step_starts_beside_one_that_holds_all_memory(cleanup, workdir):
    slurm = cleanup.enter_context(Slurm(workdir / "slurm", "SelectTypeParameters=CR_CPU_Memory"))
    # A node has 1 MB, and the job has a CPU to spare.
    job = ["salloc", "-w", "n1", "-n2", "--mem=1", "srun", "-n1", "--exact", "sleep", "100"]
    cleanup.enter_context(Process([*slurm.head(), *job], env=slurm.env, cwd="/"))
    wait_until(lambda: "1.0" in slurm.ask("squeue", "--steps", "--format=%i"), "the job's step")
    plain = ["srun", "--jobid=1", "-n1", "--exact", "--mem=1", "--immediate", "true"]
    run([*slurm.head(), *plain], status=1, env=slurm.env, cwd="/")

    without_overlap = workdir / "srun"
    without_overlap.write_text(
        '#!/bin/sh\nfor word; do shift; [ "$word" = --overlap ] || set -- "$@" "$word"; done\n'
        f'exec {shutil.which("srun")} --exact "$@"\n'
    )
    without_overlap.chmod(0o755)
    env = {**slurm.env, "PATH": f"{workdir}:/usr/bin:/bin"}
    assert run([*slurm.head(), sys.executable, "-c", OUR_STEP], env=env).stdout == "started\n"
