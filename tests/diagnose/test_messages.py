"""Real jobs under `--messages`."""

import re

import pytest

from support.mpis import OPENMPI4
from support.product import mpitrace_command

RUN = [mpitrace_command(), "run", "--messages", "--listen", "0", "--"]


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
