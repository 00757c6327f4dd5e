"""Real jobs under `--messages`."""

import re

import pytest

from support.mpis import MPICH4, OPENMPI4
from support.product import mpitrace_command

RUN = [mpitrace_command(), "run", "--messages", "--listen", "0", "--"]


def test_a_ring_of_receives_is_printed_as_its_cycle(program, mpitrace):
    command = OPENMPI4.command(program(OPENMPI4, "point_to_point_deadlock"), ranks=3)
    arguments = ["diagnose", "--messages", "--duration", 1.5, "--", *command]
    text = mpitrace(*arguments, env=OPENMPI4.env, status=3).stdout
    assert text.startswith("HUNG: ranks 0-2 wait for each other in a cycle, 0 -> 2 -> 1 -> 0 (")
    step = r"rank (\d) in MPI_Recv: receive from rank (\d), tag 0, in main \(point_to_point_dead"
    assert re.findall(step, text) == [("0", "2"), ("2", "1"), ("1", "0")]


def test_a_cycle_through_waitall(program, running, diagnose):
    job = running(MPICH4, program(MPICH4, "wait_cycle"), ranks=3, prefix=RUN)
    result = diagnose(job)
    evidence = result.expect("hung", "point_to_point_deadlock", [0, 2, 1])
    assert "rank 0 in MPI_Waitall: receive from rank 2, tag 1 (and 1 other" in evidence, evidence
    assert "seem" not in result.findings[0]["summary"]


def test_tiny_messages(program, running, diagnose):
    job = running(OPENMPI4, program(OPENMPI4, "tiny_messages"), prefix=RUN)
    # Where other work takes a rank's core, the long calls that result are a finding of their own.
    findings = {finding["kind"]: finding for finding in diagnose(job, favoured=True).findings}
    assert "tiny_messages" in findings and "short_calls" not in findings, findings
    evidence = "\n".join(findings["tiny_messages"]["evidence"])
    assert re.search(r"main \(tiny_messages\.c:\d+\) > MPI_Send, with 8 B", evidence), evidence


def test_a_hot_spot(program, running, diagnose, draw):
    hub = draw(4)
    job = running(OPENMPI4, program(OPENMPI4, "hot_spot"), hub, ranks=4, prefix=RUN)
    evidence = diagnose(job, favoured=True).expect("inefficient", "hot_spot", [hub])
    assert "100% of all bytes" in evidence
    assert re.search(r"main \(hot_spot\.c:\d+\) > MPI_Send", evidence)


@pytest.mark.parametrize("shape", ["halo", "master_worker"])
def test_a_few_small_messages_are_healthy(shape, program, running, diagnose, draw):
    job = running(OPENMPI4, program(OPENMPI4, "shapes.c"), draw(4), shape, ranks=4, prefix=RUN)
    result = diagnose(job, favoured=True)
    assert result.findings == [] and result.verdict != "hung", result
