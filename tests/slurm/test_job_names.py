"""Heterogeneous jobs and arrays, under a real Slurm."""

import json

import pytest

from support.mpis import OPENMPI4
from support.processes import UNPRIVILEGED, run, wait_until
from support.product import mpitrace_command
from support.programs import barriers
from support.prometheus import free_address


@pytest.fixture
def ask(slurm):
    def ask(*arguments, status=0, node=None):
        place = slurm.node(node) if node else slurm.head(UNPRIVILEGED)
        command = [*place, mpitrace_command(UNPRIVILEGED), *arguments]
        return run(command, status, env=slurm.env, cwd="/")

    return ask


def test_a_heterogeneous_job_is_one_job(slurm, submit, ask, workdir):
    part = ["--mpi=pmix", "-N1", barriers(OPENMPI4), 7]
    job = submit(OPENMPI4, "srun", "-w", "n1", *part, ":", "-w", "n2", *part)
    assert slurm.ask("squeue", "-h", "-o", "%i").split() == [f"{job.id}+0", f"{job.id}+1"]
    wait_until(lambda: len(list(slurm.folder.glob(f"*.spool/*/{job.id}"))) == 2, "both agents")
    job.release(job.rank_pids[0])

    answer = ask("diagnose", "--job", f"{job.id}+1", "--duration=2", "--format=json", status=3)
    verdict = json.loads(answer.stdout)
    [seen], [finding] = verdict["jobs"], verdict["findings"]
    assert (seen["job_id"], seen["ranks_seen"], verdict["partial"]) == (job.id, 2, False)
    assert (finding["culprits"], finding["waiting"]) == ([1], [0])
    # The leader's id, and the second component's own.
    for name in (job.id, str(int(job.id) + 1)):
        assert "2 of 2 ranks" in ask("stacks", "--job", name).stdout
    assert f"{job.id}+0, {job.id}+1" in ask("stacks", "--job", f"{job.id}+2", status=1).stderr

    job.advance_to("done")
    job.release()
    wait_until(lambda: not slurm.ask("squeue", "--noheader"), "the epilogs")
    [folder] = workdir.glob("mpitrace-*")
    assert folder.name == f"mpitrace-{job.id}"
    assert "2 of 2 ranks" in (folder / "summary.txt").read_text()
    kept = ask("report", "--job", f"{job.id}+1", "--spool", slurm.folder / "%h.spool")
    assert "2 of 2 ranks" in kept.stdout


def test_an_array_s_id_lists_its_tasks(slurm, submit, ask):
    script = f"srun --mpi=pmix {barriers(OPENMPI4)} 7"
    sbatch = ["sbatch", "--array=8-9", "-w", "n1", "--wrap", script]
    job = submit(OPENMPI4, "sh", "-c", '"$@" && sleep 240', "sh", *sbatch)
    refusal = ask("diagnose", "--job", job.id, status=1).stderr
    assert f"{job.id}_8 (running), {job.id}_9 (running)" in refusal
    assert f"calls {job.id} is {job.id}_9" in refusal
    on_node = ask("attach", "--job", job.id, "--backend=sample", node="n1", status=1).stderr
    assert f"On this node: {job.id}_8, {job.id}_9." in on_node
    metrics = ask("diagnose", "--job", job.id, "--prometheus", free_address(), status=1).stderr
    assert f"{job.id}_8 (running), {job.id}_9 (running)" in metrics
    [seen] = json.loads(ask("stacks", "--job", f"{job.id}_9", "--format=json").stdout)["jobs"]
    assert seen["job_id"] == job.id
    joined = ask(
        "attach",
        "--job",
        f"{job.id}_9",
        "--duration=0.2",
        "--backend=sample",
        "--format=json",
        node="n1",
    )
    assert [each["job_id"] for each in json.loads(joined.stdout)["jobs"]] == [job.id]
