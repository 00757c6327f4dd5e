"""What a person sees while a job is traced."""

import re

import pytest

from support.mpis import OPENMPI4
from support.processes import wait_until
from support.product import mpitrace_command, ranks_of
from support.prometheus import free_address
from support.terminal import Terminal


@pytest.fixture
def job(launch, program):
    job = launch(OPENMPI4, program(OPENMPI4, "two_phases.c"))
    job.wait_at("ready")
    return job


def test_live_view_in_a_terminal(job, cleanup, workdir):
    command = [mpitrace_command(), "attach", "--pid", job.pid, "--listen", free_address()]
    terminal = cleanup.enter_context(Terminal(command, workdir))
    terminal.wait_for("Tracing ")
    job.advance_to("between", count=1)

    screen = terminal.wait_for("MPI_Barrier", "MPI_Recv", "two_phases.c:", "█")
    assert re.search(r"(?m)^\W*0\b.*█.*MPI_Recv", screen), screen
    terminal.press("C-c")
    terminal.wait_for("status 0")
    assert re.search(r"MPI_Barrier +26\b", terminal.screen(history=True))
    assert (terminal.state("cursor_flag"), terminal.state("alternate_on")) == ("1", "0")
    job.finish()


def test_plain_lines_on_a_pipe(job, attach):
    tracer = attach(job)
    job.advance_to("between", count=1)
    wait_until(lambda: "MPI_Recv" in tracer.stderr, "a line of progress", timeout=60)
    assert tracer.stdout == ""
    tracer.stop()

    assert not re.search("[\x1b\r]", tracer.stdout + tracer.stderr)
    assert re.search(r"MPI_Barrier +26\b", tracer.stdout)


@pytest.mark.job
@pytest.mark.alone
def test_demo_shows_an_imbalanced_job_and_ends_it(mpitrace, pid_namespace):
    demo = mpitrace("demo", "--duration", "2", "--format", "json", prefix=pid_namespace.prefix)
    shares = [rank["mpi_seconds"] / rank["observed_seconds"] for rank in ranks_of(demo.json())]
    assert len(shares) >= 2 and 0 < min(shares) < max(shares) <= 1
    assert not demo.family()
