"""What `run` and `trace` both do to start a job beside a collector."""

import contextlib
import os
import socket
from collections.abc import Sequence

import click

from mpitrace.bundle import GATE_VARIABLE, bundle_root
from mpitrace.cli import _job
from mpitrace.cli._plan import ENDED, FAILED, NEVER_STARTED, Plan
from mpitrace.launch import preload


def detach_collector() -> None:
    """In a session of its own, it outlives a launcher that kills the job's process groups."""
    os.setsid()
    # numpy would otherwise start a spinning thread on each of the job's cores.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"


def supervise(
    supervisor: _job.Supervisor, job: tuple[list[str], dict[str, str]], collector: socket.socket
) -> int:
    """Returns the job's status, once the collector has reported."""
    status = run_job(supervisor, job, collector)
    while supervisor.wait_for(collector):
        continue
    return status


def run_job(
    supervisor: _job.Supervisor, job: tuple[list[str], dict[str, str]], collector: socket.socket
) -> int:
    """Returns the job's status, and tells the collector that it has ended."""
    try:
        status = supervisor.run(*job, keep=collector.fileno())
        word = FAILED if status else ENDED
    except _job.CommandError as error:
        click.echo(f"Error: {error}", err=True)
        status, word = error.exit_status, NEVER_STARTED
    with contextlib.suppress(OSError):
        collector.send(word)
    return status


def open_gate(plan: Plan) -> socket.socket | None:
    with contextlib.ExitStack() as unless_kept, contextlib.suppress(OSError):
        gate = unless_kept.enter_context(socket.socket(socket.AF_UNIX))
        gate.bind(f"\0mpitrace-{plan.name}")
        gate.listen(socket.SOMAXCONN)
        unless_kept.pop_all()
        return gate
    return None


def behind_gate(
    words: Sequence[str], environment: dict[str, str], plan: Plan, static: Sequence[int]
) -> tuple[list[str], dict[str, str]]:
    command = list(words)
    for index in reversed(static):
        # Open MPI's launcher also looks for a program in the current folder.
        if os.access(command[index], os.X_OK):
            command[index] = os.path.join(os.curdir, command[index])
        command.insert(index, str(bundle_root() / "libexec/mpitrace-gate"))
    added = {} if static else preload.preloading(environment)
    return command, {**environment, **added, GATE_VARIABLE: f"mpitrace-{plan.name}"}
