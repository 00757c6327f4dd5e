"""`mpitrace trace -- COMMAND`, up to where there are calls to read."""

import contextlib
import select
import socket
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

import click

from mpitrace.bundle import bundle_root
from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.recorder import shm
from mpitrace.cli import _job
from mpitrace.cli._plan import READY, Plan, make_plan
from mpitrace.cli._start import behind_gate, detach_collector, open_gate, supervise
from mpitrace.cli._trace_destination import open_destination
from mpitrace.cli._trace_task import Task
from mpitrace.errors import MpitraceError
from mpitrace.launch import preload
from mpitrace.monitor.static import static_programs
from mpitrace.text import printable
from mpitrace.trace.spool_folder import SpoolFolder

# Of 16 MB each, over all ranks. A writer gives up at 64 of its own.
_SEGMENTS_TO_WAKE_FOR = 48
_DORMANT_POLL_SECONDS = 0.5


def trace_command(
    words: Sequence[str],
    options: CaptureOptions,
    duration: float | None,
    format: str,
    output: Path | None,
) -> NoReturn:
    environment = _job.original_environment()
    plan = make_plan(words, environment, None)
    # Under a launcher, rank 0 reads the spools of all, and the others step aside.
    collects = plan.rank is None or not plan.rank.rank
    destination = open_destination(output) if output and collects else sys.stderr.fileno()
    folder = gate = None
    if static := static_programs(words):
        gate = None if plan.rank else open_gate(plan)
        if gate is None:
            raise MpitraceError(
                f"{words[static[0]]} has its MPI library linked in, where no preload can reach.",
                "Relink it with `mpitrace link -- mpicc ...`, or put `sudo mpitrace trace --` in "
                "front of the launcher.",
            )
        job = behind_gate(words, environment, plan, static)
    else:
        preload.recorder_path()  # Raises, before anything has been made.
        folder = _make_folder(plan, output, collects)
        setting = f"{bundle_root() / 'libexec/mpitrace-trace-writer'}:{folder.path}"
        environment["MPITRACE_TRACE_WRITER"] = setting
        job = preload.with_recorder(words, environment, plan.name, None, options.functions)
    if not collects:
        _job.become(*job)

    def collect(line: socket.socket) -> None:
        detach_collector()
        task = Task(plan, options, duration, format, destination, line)
        if gate:
            from mpitrace.cli._trace_collect import print_probed_calls

            print_probed_calls(task, gate)
        elif folder:
            _collect_spools(task, folder)

    supervisor = _job.Supervisor()
    kept = [destination] if isinstance(destination, int) else []
    collector = _job.fork_helper(collect, keep=[*kept, *([gate.fileno()] if gate else [])])
    if gate:
        gate.close()
        if supervisor.wait_for(collector) != READY:
            _job.exit_like(1)
    how = "with BPF, on this node" if gate else "with the recorder"
    until = f", for {duration:g} s" if duration else ""
    click.echo(f"Tracing the job from its first call {how}{until}.", err=True)
    status = supervise(supervisor, job, collector)
    # The line is still open if the user has only lost patience.
    if folder and select.select([collector], [], [], 0)[0]:
        _clear_unread(folder)
    _job.exit_like(status)


def _clear_unread(folder: SpoolFolder) -> None:
    """Spools outlast the collector only if it was killed, as for want of memory."""
    if any(files.segments for files in folder.listing().values()):
        folder.remove()
        click.echo("Error: the trace is not whole: the process that wrote it was killed.", err=True)


def _make_folder(plan: Plan, output: Path | None, speaks: bool) -> SpoolFolder:
    """Where the other nodes are likeliest to see it: beside the output, or else here."""
    places = [Path(), Path(tempfile.gettempdir())]
    if output and not str(output).startswith(("/dev/", "/proc/")):
        places.insert(0, output.parent)
    for place in places:
        try:
            folder = SpoolFolder(place.absolute() / f".mpitrace-trace-{plan.name}")
            folder.create()
        except OSError as error:
            cause = f"cannot make a folder for the trace in {place}: {error.strerror}."
            continue
        if speaks:
            folder.clear_stale()
        if speaks and place is places[-1]:
            click.echo(
                f"Warning: this folder cannot be written, so calls wait in {printable(str(place))}"
                ", which other nodes may not share.",
                err=True,
            )
        return folder
    raise MpitraceError(cause, "Run the command in a folder that you may write to.")


def _collect_spools(task: Task, folder: SpoolFolder) -> None:
    with contextlib.ExitStack() as stack:
        stack.callback(shm.sweep)
        stack.callback(folder.remove)
        stack.callback(task.wait_for_job)
        stack.callback(folder.stop)
        task.limit_duration(lambda: bool(folder.listing()), folder.stop)
        # A file is of no use until it is whole, and making it would take a core from the job.
        while isinstance(task.destination, Path) and not (task.job_is_over or task.is_stopped):
            backlog = sum(len(files.segments) - 1 for files in folder.listing().values())
            if backlog >= _SEGMENTS_TO_WAKE_FOR:
                break
            task.pause(_DORMANT_POLL_SECONDS)
        from mpitrace.cli._trace_collect import print_spools

        print_spools(task, folder)
