"""A serial program is no rank, though stubs give it MPI_Init and srun a rank's variables."""

from pathlib import Path

import pytest

from mpitrace.launch.preload import recorder_path
from support.agent import Node
from support.jobs import Job
from support.mpis import OPENMPI4
from support.namespaces import inner_pid
from support.programs import barriers, build

PROGRAMS = Path(__file__).with_name("programs")
MUMPS = "-lmpiseq_seq"
STEP = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_PROCID": "0"}


def solver(stubs):
    if stubs != MUMPS:
        stubs = build(None, PROGRAMS / stubs, flags=["-shared", "-fPIC"], name="libsolver.so")
    return build(None, PROGRAMS / "serial_solver.c", flags=[stubs])


@pytest.mark.job
@pytest.mark.parametrize("stubs", [MUMPS, "built_in_stubs.c"])
def test_ps_attach_and_the_recorder_pass_it_by(stubs, mpitrace, pid_namespace, workdir):
    env = {**STEP, "LD_PRELOAD": recorder_path(), "MPITRACE_OUTPUT_DIR": workdir / "saved"}
    inside = {"prefix": pid_namespace.prefix}
    with Job([*pid_namespace.prefix, solver(stubs)], ranks=1, env=env) as job:
        [pid] = job.wait_at("ready")
        assert mpitrace("ps", "--format", "json", **inside).json()["jobs"] == []
        assert "/dev/shm/mpitrace" not in Path(f"/proc/{pid}/maps").read_text()
        job.finish()
    assert not list(workdir.rglob("*.table*"))
    with Job([*pid_namespace.prefix, solver(stubs)], ranks=1) as job:
        [pid] = job.wait_at("ready")
        refusal = mpitrace("attach", "--pid", inner_pid(pid), "--duration=1", status=1, **inside)
        assert "is not an MPI process" in refusal.stderr


def test_the_agent_passes_it_by(start_mpitrace, launch, pid_namespace, workdir):
    node = Node(pid_namespace.prefix, start_mpitrace, launch, workdir / "spool")
    with Job([*node.prefix, solver(MUMPS)], ranks=1, env=STEP) as job:
        job.wait_at("ready")
        node.start_agent()
        node.start_traced_job("8", barriers(OPENMPI4), 1, ranks=1)
        assert node.job_ids() == {"8"}
