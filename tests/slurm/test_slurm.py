"""Jobs under a real Slurm, on two nodes."""

import contextlib
import json
import pwd
import signal
import sys
from types import SimpleNamespace

import pytest

from support.jobs import Job
from support.mpis import MPICH5, OPENMPI4
from support.paths import ROOT
from support.processes import UNPRIVILEGED, Process, as_user, run, wait_until
from support.product import Mpitrace, counts, mpitrace_command, ranks_of
from support.programs import barriers, build
from support.prometheus import samples

SCRAPE = (
    "from support.prometheus import get; print(get('127.0.0.1:10971'))"  # on a node's own loopback
)


def metrics(slurm, node, name, job):
    command = [*slurm.node(node), sys.executable, "-c", SCRAPE]
    text = run(command, env={"PYTHONPATH": ":".join(sys.path)}).stdout
    return samples(text, name, job_id=job.id)


def traced_ranks(slurm, job):
    """The labels of the one rank on each node."""
    return [
        wait_until(lambda node=node: metrics(slurm, node, "mpitrace_rank_info", job), node)[
            0
        ].labels
        for node in ("n1", "n2")
    ]


def diagnose(slurm, job_id, *arguments, user=None, node=None, status=3):
    """From `node`, or the head. The job's owner has to reach the installation."""
    command = [mpitrace_command(UNPRIVILEGED), "diagnose", "--job", job_id, "--duration", "2"]
    place = slurm.node(node) if node else slurm.head(user)
    return run([*place, *command, *arguments], env=slurm.env, cwd="/", status=status)


@contextlib.contextmanager
def without_installation(slurm, node):
    installation = mpitrace_command(UNPRIVILEGED).parents[1]
    run([*slurm.node(node), "mount", "-t", "tmpfs", "tmpfs", installation])
    try:
        yield
    finally:
        run([*slurm.node(node), "umount", installation])


@pytest.fixture
def hung_job(submit):
    """Rank 0 waits in a barrier for rank 1, which is blocked outside MPI on the other node."""
    job = submit(OPENMPI4, "srun", "--mpi=pmix", "-N2", barriers(OPENMPI4), 1)
    job.release(job.rank_pids[0])
    return job


@pytest.mark.parametrize(
    ("mpi", "command", "is_a_step"),
    [
        (OPENMPI4, ["srun", "--mpi=pmix", "-N2", "{}", "7"], True),
        # Not MPICH 4: over UCX's TCP it now and then hangs in Finalize.
        (MPICH5, ["srun", "--mpi=pmi2", "-N2", "{}", "7"], True),
        (OPENMPI4, ["sbatch", "-N2", "--wrap", "mpirun.openmpi -n 2 --map-by node {} 7"], False),
    ],
    ids=["pmix", "pmi2", "sbatch"],
)
def test_a_job_is_traced_under_its_id_and_leaves_a_summary(
    slurm, submit, workdir, mpi, command, is_a_step
):
    words = [word.format(barriers(mpi)) for word in command]
    if words[0] == "sbatch":
        # `sbatch --wait` polls too slowly, and the handshake needs a command that stays.
        words = ["sh", "-c", '"$@" && sleep 240', "sh", *words]
    job = submit(mpi, *words)
    first, second = traced_ranks(slurm, job)
    assert (first["rank"], second["rank"], first["user"]) == ("0", "1", UNPRIVILEGED)
    assert first["launch"] == second["launch"]
    assert (first["launch"] == f"{job.id}.0") == is_a_step
    job.advance_to("done")
    job.release()

    wait_until(lambda: not slurm.ask("squeue", "--noheader", "--jobs", job.id), "the epilogs")
    folder = workdir / f"mpitrace-{job.id}"
    summary = (folder / "summary.txt").read_text()
    assert "2 of 2 ranks" in summary and "MPI_Barrier" in summary and "Error" not in summary
    owners = {path.stat().st_uid for path in (folder, *folder.iterdir())}
    assert owners == {pwd.getpwnam(UNPRIVILEGED).pw_uid}
    with Mpitrace("report", "--format", "json", folder) as report:
        ranks = ranks_of(report.wait().json())
    assert [(r["host"], r["state"], counts(r)) for r in ranks] == [
        (node, "finalized", {"MPI_Barrier": 7}) for node in ("n1", "n2")
    ]


def test_slurm_and_not_the_environment_says_whose_job_a_rank_is(slurm, submit, cleanup, workdir):
    claim = ["env", "SLURM_JOB_ID=999999", "SLURM_STEP_ID=0", "SLURM_PROCID=0"]
    programs = ROOT / "tests/conformance/programs"
    program = build(None, programs / "small_barriers.c", programs / "small_mpi.c")
    inside = submit(OPENMPI4, "srun", "--mpi=none", "-w", "n1", *claim, program, ranks=1)
    # Not Slurm's at all, and on a node where no job has the id that it claims.
    outside = [*slurm.node("n2"), *as_user("daemon"), *claim, program]
    cleanup.enter_context(Job(outside, ranks=1, cwd=workdir)).wait_at("ready")

    def launches(node, job_id):
        job = SimpleNamespace(id=job_id)
        return [s.labels["launch"] for s in metrics(slurm, node, "mpitrace_rank_info", job)]

    first, second = (pwd.getpwnam(name).pw_uid for name in (UNPRIVILEGED, "daemon"))
    assert wait_until(lambda: launches("n1", inside.id), "n1") == [f"999999.0~{first}"]
    assert wait_until(lambda: launches("n2", f"999999~{second}"), "n2") == [f"999999.0~{second}"]
    assert launches("n1", "999999") == launches("n2", "999999") == []
    inside.finish()


def test_a_job_without_mpi_leaves_nothing_and_drains_no_node(slurm, workdir):
    run([*slurm.head(UNPRIVILEGED), "srun", "-N2", "true"], env=slurm.env, cwd=workdir)
    wait_until(lambda: slurm.ask("sinfo", "-h", "-o", "%t %D") == "idle 2", "idle nodes")
    assert list(workdir.iterdir()) == []


def test_diagnose_finds_a_hang_across_nodes_for_the_owner_and_for_root(slurm, hung_job):
    for name, asker in (
        (hung_job.id, {"user": UNPRIVILEGED}),
        (f"{hung_job.id}.0", {"node": "n1"}),
    ):
        result = diagnose(slurm, name, "--format", "json", **asker)
        verdict = json.loads(result.stdout)
        [finding] = verdict["findings"]
        assert (verdict["verdict"], finding["culprits"], finding["waiting"]) == ("hung", [1], [0])
        assert not verdict["partial"]

    refusal = diagnose(slurm, hung_job.id, user="daemon", status=1).stderr
    assert f"belongs to {UNPRIVILEGED}" in refusal and "--prometheus" in refusal
    hung_job.advance_to("done")
    hung_job.finish()


def test_diagnose_follows_the_waits_from_node_to_node(slurm, submit):
    program = build(OPENMPI4, ROOT / "tests/diagnose/programs/entangled.c")
    job = submit(OPENMPI4, "srun", "--mpi=pmix", "-N2", program, "latecomer")
    job.release()
    result = diagnose(slurm, job.id, "--format", "json", user=UNPRIVILEGED)
    [finding] = json.loads(result.stdout)["findings"]
    assert (finding["kind"], finding["culprits"]) == ("unmatched_message", [0, 1])
    awaited = finding["operations"][0]
    assert (awaited["rank"], awaited["peer"], awaited["tag"]) == (1, 0, 5)


def test_stacks_merges_the_nodes_and_names_one_that_does_not_answer(slurm, hung_job):
    def stacks(*arguments, user=None):
        command = [mpitrace_command(UNPRIVILEGED), "stacks", "--job", hung_job.id, *arguments]
        return run([*slurm.head(user), *command], env=slurm.env, cwd="/")

    def ends(branches):
        for each in branches:
            yield from ends(each["children"]) if each["children"] else [each]

    def places():
        [job] = json.loads(stacks("--format", "json", user=UNPRIVILEGED).stdout)["jobs"]
        return {each["ranges"]: each["function"] for each in ends(job["tree"])}

    wait_until(lambda: places() == {"0": "MPI_Barrier", "1": "read"}, "both ranks' stacks")
    with without_installation(slurm, "n2"):
        result = stacks()
    assert "Node n2 did not answer" in result.stderr
    assert "Unseen    1 rank: 1\n" in result.stdout and "MPI_Barrier" in result.stdout


def test_diagnose_saves_the_nodes_evidence_as_it_comes_and_judges_on_ctrl_c(
    slurm, hung_job, workdir
):
    output = workdir / "evidence.json"
    command = [mpitrace_command(UNPRIVILEGED), "diagnose", "--job", hung_job.id, "--duration", "5m"]

    def inspected_hosts():
        ranks = ranks_of(json.loads(output.read_text())) if output.exists() else []
        return [rank["host"] for rank in ranks if rank["inspection"]]

    words = [*slurm.head(), *command, "--output", output, "--format", "json"]
    with Process(words, env=slurm.env, cwd="/") as asker:
        wait_until(lambda: inspected_hosts() == ["n1", "n2"], "both nodes' evidence")
        [itself] = [p for p in asker.family() if p.name() == "mpitrace"]
        itself.send_signal(signal.SIGINT)
        assert json.loads(asker.wait(None).stdout)["jobs"][0]["ranks_seen"] == 2
    assert inspected_hosts() == ["n1", "n2"]


def test_nodes_share_a_step_when_there_are_more_than_steps(slurm, hung_job):
    python = mpitrace_command(UNPRIVILEGED).with_name("python")
    script = (
        "import mpitrace.cluster.slurm as s, mpitrace.cli.main as m; s._MAX_STEPS = 1; m.main()"
    )
    arguments = ["diagnose", "--job", hung_job.id, "--duration", "0.5", "--format", "json"]
    result = run([*slurm.head(), python, "-c", script, *arguments], None, env=slurm.env, cwd="/")
    assert json.loads(result.stdout)["jobs"][0]["ranks_seen"] == 2


def test_a_node_that_does_not_answer_is_named(slurm, hung_job):
    with without_installation(slurm, "n2"):
        result = diagnose(slurm, hung_job.id, status=None)
    assert "Node n2 did not answer" in result.stderr and "not found" in result.stderr
    assert "partial" in result.stdout.lower() and "n2" in result.stdout
