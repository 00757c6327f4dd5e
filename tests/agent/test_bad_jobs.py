"""Whatever one job does, the others are served."""

import os
from pathlib import Path

import pytest

from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.bpf.rank import TracedRank
from mpitrace.capture.processes import Processes
from mpitrace.capture.session import Session
from mpitrace.target.finder import Finder, Target
from support.mpis import OPENMPI4
from support.processes import UNPRIVILEGED, run, wait_until
from support.product import mpitrace_command
from support.programs import barriers
from support.prometheus import check_metrics, get
from support.requirements import require_root


def test_a_ruined_table_and_borrowed_names_leave_another_users_job_alone(node):
    agent = node.start_agent()
    names = {"SLURM_STEP_ID": "0", "SLURM_PROCID": "0", "SLURM_STEP_NUM_TASKS": "1"}

    def start_step(job_id, calls, **options):
        env = {**OPENMPI4.env, **names, "OMPI_MCA_ess": "singleton", "OMPI_MCA_plm": "isolated"}
        program = (barriers(OPENMPI4), calls)
        return node.start_traced_job(job_id, *program, mpi=None, ranks=1, env=env, **options)

    honest, impostor = start_step("7", 13), start_step("7", 1000, user=UNPRIVILEGED)
    launcher = [mpitrace_command(), "run", "--listen", "0", "--"]
    ruined = node.start_traced_job('x"}\n\x1b[2J', ranks=1, prefix=launcher)
    [table] = {
        line.split()[5]
        for line in Path(f"/proc/{ruined.rank_pids[0]}/maps").read_text().splitlines()
        if "/dev/shm/mpitrace." in line
    }
    os.truncate(f"/proc/{ruined.rank_pids[0]}/root{table}", 100)
    honest.advance_to("done")
    impostor.advance_to("done")

    wait_until(lambda: node.barriers("7~65534") == 1000, "the impostor's barriers")
    wait_until(lambda: node.barriers("7") == 13, "the other job's barriers")
    assert node.value("calls_total", launch="7.0", function="MPI_Barrier") == 13
    check_metrics(get(node.address))
    assert "Traceback" not in agent.stderr and "\x1b" not in agent.stderr


@pytest.mark.parametrize("method", ["probe_image", "figures"])
def test_a_fault_while_reading_one_rank_costs_only_that_rank(launch, monkeypatch, method):
    require_root()
    job = launch(OPENMPI4, barriers(OPENMPI4), 11)
    faulty, sound = job.wait_at("ready")
    original = getattr(TracedRank, method)

    def failing(rank, *arguments):
        assert rank.process.pid != faulty
        return original(rank, *arguments)

    monkeypatch.setattr(TracedRank, method, failing)
    with Session(
        Processes(Finder(Target((job.pid,))), CaptureOptions(), ["bpf"], print)
    ) as session:
        session.poll()
        job.advance_to("done")
        session.profile()
        session.poll()
        profile = session.profile()
    [(_, rank)] = profile.each_rank()
    assert (rank.pid, rank.functions["MPI_Barrier"].calls) == (sound, 11)
    assert profile.attach_failures == 1


@pytest.mark.alone
def test_a_job_that_calls_without_pause_loses_its_probes(node):
    node.start_agent()
    node.start_traced_job("8", calls=10**12, ranks=1).release()
    shed = {"function": "MPI_Barrier", "state": "sampled"}
    wait_until(lambda: node.samples("function_state", **shed), "the probe to be shed")


def test_a_jobs_name_forges_no_line_in_the_log(node, workdir):
    """The spool is full, so that the agent has to name the launch."""
    node.spool.mkdir()
    run([*node.prefix, "mount", "-t", "tmpfs", "-o", "size=4k,mode=755", "tmpfs", node.spool])
    run([*node.prefix, "fallocate", "--length=4k", node.spool / "filler"])
    agent = node.start_agent(env={"TMPDIR": workdir})
    env = {**OPENMPI4.env, "SLURM_STEP_ID": "0", "SLURM_PROCID": "0", "OMPI_MCA_ess": "singleton"}
    name = "7\nError: forged\rError: forged"
    job = node.start_traced_job(name, barriers(OPENMPI4), 1, mpi=None, ranks=1, env=env)
    job.advance_to("done")
    job.finish()
    assert "forged" in agent.wait_for_line("Warning: could not save launch 7")
    assert not [line for line in agent.stop().stderr.splitlines() if line.startswith("Error")]
