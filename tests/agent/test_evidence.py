"""The agent explains a job that stands still or fails, there and then and afterwards."""

import json
import signal

import psutil
import pytest

from mpitrace.cluster.prometheus import read_job
from support.agent import UNIT_CAPABILITIES, holding
from support.mpis import MPICH4, OPENMPI4
from support.paths import ROOT
from support.processes import UNPRIVILEGED, wait_until
from support.programs import build

SOURCE = ROOT / "tests/agent/programs/mishaps.c"


def line_of(text):
    return next(n for n, line in enumerate(SOURCE.read_text().splitlines(), 1) if text in line)


def begin(node, job_id, mishap, mpi=OPENMPI4, **options):
    job = node.start_traced_job(job_id, build(mpi, SOURCE), mishap, mpi=mpi, **options)
    job.release()
    return job


def verdict(node, job_id, **labels):
    """The labels of the job's verdict, once it has these."""
    [sample] = wait_until(
        lambda: node.samples("verdict_info", job_id=job_id, **labels), f"a verdict with {labels}"
    )
    return sample.labels


def cancel(node, job, job_id):
    for pid in job.rank_pids:
        psutil.Process(pid).send_signal(signal.SIGTERM)
    wait_until(lambda: not list(node.spool.glob(f"*/{job_id}/.*.pending")), "the last save")


def saved_ranks(node, job_id):
    [file] = node.spool.glob(f"*/{job_id}/*.json")
    return json.loads(file.read_text())["jobs"][0]["ranks"]


def test_a_cancelled_deadlock_stays_hung_and_a_crash_is_a_failure(node, prometheus, mpitrace):
    node.start_agent("--stall-time", "2", "--keep-finished", "3", prefix=holding(UNIT_CAPABILITIES))
    server = prometheus(node.address)
    job = begin(node, "91", "deadlock", MPICH4, user=UNPRIVILEGED)
    labels = verdict(node, "91", verdict="hung")
    assert (labels["kind"], labels["function"]) == ("point_to_point_deadlock", "MPI_Recv")
    assert labels["site"] == f"main (mishaps.c:{line_of('MPI_Recv')})"
    wait_until(lambda: saved_ranks(node, "91")[0].get("inspection"), "the evidence to be saved")
    taken = saved_ranks(node, "91")[0]["inspection"]["snapshots"]
    server.wait_for("mpitrace_rank_stalled_seconds > 8", 2)
    cancel(node, job, "91")
    assert saved_ranks(node, "91")[0]["inspection"]["snapshots"] == taken

    def judged(*source):
        result = mpitrace("diagnose", *source, "--format", "json", status=None)
        [finding, *_] = result.json()["findings"]
        return result.returncode, finding["kind"], finding["culprits"]

    def through_prometheus(job_id):
        server.wait_for(f'count_over_time(mpitrace_rank_ended{{job_id="{job_id}"}}[1m])', 2)
        server.wait_for(f'absent(mpitrace_rank_info{{job_id="{job_id}"}})')
        return judged("--prometheus", server.url, "--job", job_id)

    begin(node, "92", "crash")
    labels = verdict(node, "92", verdict="failed")
    assert (labels["kind"], labels["rank"]) == ("crashed_rank", "1")
    assert judged("--job", "91", "--spool", node.spool) == (3, "point_to_point_deadlock", [0, 1])
    assert through_prometheus("91")[:2] == (3, "point_to_point_deadlock")
    assert through_prometheus("92") == (4, "crashed_rank", [1])
    [note] = read_job(server.url, "91", 300).warnings
    assert note.code == "agent_verdict" and "mishaps.c" in note.cause


@pytest.mark.extended
def test_the_verdict_on_a_stall_goes_when_the_job_goes_on(node):
    node.start_agent("--stall-time", "2")
    job = begin(node, "93", "wait")
    job.wait_at("waiting", count=1)
    labels = verdict(node, "93", kind="blocked_rank")
    assert (labels["rank"], labels["function"]) == ("1", "")
    job.advance_to("done")
    wait_until(lambda: not node.samples("verdict_info", kind="blocked_rank", rank="1"), "its end")
    job.finish()
    wait_until(lambda: not list(node.spool.glob("*/93/.*.pending")), "the last save")
    assert not any(rank.get("inspection") for rank in saved_ranks(node, "93"))


def test_a_slow_jobs_cause_is_exported_and_its_command_line_is_not(node, start):
    node.start_agent()
    program = build(OPENMPI4, ROOT / "examples/kernel_time.c")
    command = OPENMPI4.command(program, "0", "4", "private-word", ranks=1)
    start([*node.prefix, *command], env={**OPENMPI4.env, "SLURM_JOB_ID": "94"})
    [waste] = wait_until(lambda: node.samples("waste_ratio", kind="kernel_time"), "the finding")
    assert 0 < waste.value <= 1
    assert node.value("cpu_seconds_total", job_id="94", state="kernel") > 0
    assert not any("private-word" in line for line in node.series())
