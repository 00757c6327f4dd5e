"""What is left when mpitrace is killed or stopped while the job runs."""

import json
import os
import signal
import time

import pytest

from support.agent import Node
from support.mpis import OPENMPI4
from support.processes import wait_until
from support.product import barrier_counts, mpitrace_command, ranks_of
from support.programs import barriers
from support.requirements import require_root


def saved(path):
    return json.loads(path.read_text()) if path.exists() else {"jobs": []}


def kill_family(process):
    for each in process.family():
        each.kill()


def test_sigkill_to_all_leaves_the_profiles_of_attach_and_diagnose_on_two_nodes(
    launch, cluster, attach, start_mpitrace, mpitrace, workdir
):
    job = launch(OPENMPI4, barriers(OPENMPI4), 37, cluster=cluster)
    pids = job.wait_at("ready")
    tracers = [
        attach(pid, "--overhead", "off", prefix=node.prefix)
        for pid, node in zip(pids, cluster.nodes, strict=True)
    ]
    evidence = workdir / "evidence.json"
    arguments = ["--pid", pids[0], "--duration", "5m", "--output", evidence]
    judge = start_mpitrace("diagnose", *arguments, prefix=cluster.nodes[0].prefix)
    judge.wait_until_tracing()
    job.advance_to("done")
    for path in (*(tracer.output for tracer in tracers), evidence):
        wait_until(lambda path=path: 37 in barrier_counts(saved(path)).values(), path.name)
    wait_until(lambda: ranks_of(saved(evidence))[0]["inspection"], "the evidence")
    for process in (*tracers, judge, job):
        kill_family(process)

    report = mpitrace("report", "--format", "json", *(tracer.output for tracer in tracers))
    assert barrier_counts(report.json()) == dict.fromkeys(pids, 37)
    assert [rank["host"] for rank in ranks_of(report.json())] == ["n1", "n2"]
    assert "lacks the end" in report.stderr
    [rank] = ranks_of(mpitrace("report", "--format", "json", evidence).json())
    assert rank["inspection"]["snapshots"]


def test_sigkill_leaves_the_evidence_on_a_command(launch, mpitrace, workdir):
    output = workdir / "evidence.json"
    prefix = [mpitrace_command(), "diagnose", "--output", output, "--"]
    job = launch(OPENMPI4, barriers(OPENMPI4), 41, prefix=prefix)
    job.wait_at("ready")
    job.advance_to("done")
    wait_until(lambda: list(barrier_counts(saved(output)).values()) == [41, 41], "the barriers")
    kill_family(job)
    verdict = mpitrace("diagnose", "--format", "json", output, status=None).json()
    assert verdict["jobs"][0]["ranks_seen"] == 2


def test_the_agent_saves_running_jobs_as_they_run_and_on_sigterm(
    pid_namespace, start_mpitrace, launch, mpitrace, workdir
):
    node = Node(pid_namespace.prefix, start_mpitrace, launch, workdir / "spool")
    agent = node.start_agent()
    job = node.start_traced_job("71", calls=43)
    [path] = wait_until(lambda: list(node.spool.glob("0/71/*.json")), "the running job's profile")
    job.advance_to("done")
    agent.stop(signal.SIGTERM)
    expected = dict.fromkeys(job.inner_pids, 43)
    assert barrier_counts(saved(path)) == expected

    # The next agent sees none of those calls, and for less time.
    seconds = ranks_of(saved(path))[0]["observed_seconds"]
    agent = node.start_agent()
    agent.stop(signal.SIGTERM)
    after = mpitrace("report", "--format", "json", path.parent).json()
    assert ranks_of(after)[0]["observed_seconds"] >= seconds
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.alone
def test_a_pipe_gets_one_document_whatever_signals_come_during_the_save(
    launch, start_mpitrace, attach, workdir
):
    """Nobody reads the FIFOs until the signals have been sent, so each save is held up."""
    require_root()
    job = launch(OPENMPI4, barriers(OPENMPI4), 47)
    job.wait_at("ready")
    tracers = {}
    for verb, more in (("attach", ["--listen", "0"]), ("diagnose", ["--duration", "5m"])):
        os.mkfifo(fifo := workdir / verb)
        arguments = ["--pid", job.pid, "--overhead", "off", "--output", fifo, *more]
        tracers[fifo] = start_mpitrace(verb, *arguments, "--format", "json").wait_until_tracing()
    # It starts last, so once it has saved, the others' first saves were due too.
    witness = attach(job, "--overhead", "off")
    job.advance_to("done")
    wait_until(witness.output.exists, "a save")

    for number in (signal.SIGINT, signal.SIGINT, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        for tracer in tracers.values():
            tracer.send_signal(number)
        time.sleep(0.3)
    for fifo, tracer in tracers.items():
        assert tracer.returncode is None, tracer
        assert barrier_counts(json.loads(fifo.read_text())) == dict.fromkeys(job.rank_pids, 47)
        assert tracer.wait(None).returncode in (0, 3) and tracer.json()["jobs"]
        assert "Traceback" not in tracer.stderr and "Still finishing" in tracer.stderr
