"""`mpitrace trace -- COMMAND`, up to where there are calls to read. It loads no numpy."""

import contextlib
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NoReturn

from mpitrace.bundle import bundle_root
from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.recorder import shm
from mpitrace.errors import MpitraceError
from mpitrace.launch import preload
from mpitrace.launch.channel import Command, Word
from mpitrace.launch.gate import behind_gate, open_gate
from mpitrace.launch.launch import Launch
from mpitrace.launch.plan import Plan, make_plan
from mpitrace.launch.supervisor import become, exit_like, original_environment
from mpitrace.monitor.static import static_programs
from mpitrace.output.streams import tell
from mpitrace.trace.destination import open_destination
from mpitrace.trace.request import TraceRequest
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
    environment = original_environment()
    plan = make_plan(words, environment)
    destination = open_destination(output) if output and plan.is_first else sys.stderr.fileno()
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
        folder = _make_folder(plan, output)
        setting = f"{bundle_root() / 'libexec/mpitrace-trace-writer'}:{folder.path}"
        environment["MPITRACE_TRACE_WRITER"] = setting
        job = preload.with_recorder(words, environment, plan.name, None, options.functions)
    # Under a launcher, rank 0 reads the spools of all, and the others step aside.
    if not plan.is_first:
        become(*job)

    def collect(command: Command) -> None:
        request = TraceRequest(plan, options, duration, format, destination, command)
        if gate:
            from mpitrace.trace.collector import print_probed_calls

            print_probed_calls(request, gate)
        elif folder:
            _collect_spools(request, folder)

    how = "with BPF, on this node" if gate else "with the recorder"
    until = f", for {duration:g} s" if duration else ""
    outcome = Launch(
        *job,
        gate=gate,
        keep=[destination] if isinstance(destination, int) else [],
        awaits_watcher=bool(gate),
        needs_watcher=True,
        notice=f"Tracing the job from its first call {how}{until}.",
    ).run(collect)
    # Spools outlast the collector only if it was killed, as for want of memory.
    if folder and Word.GONE in outcome.heard and any(f.segments for f in folder.listing().values()):
        folder.remove()
        tell("Error: the trace is not whole: the process that wrote it was killed.")
    exit_like(outcome.status)


def _make_folder(plan: Plan, output: Path | None) -> SpoolFolder:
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
        if plan.is_first:
            folder.clear_stale()
        if plan.is_first and place is places[-1]:
            tell(
                f"Warning: this folder cannot be written, so calls wait in {place}"
                ", which other nodes may not share."
            )
        return folder
    raise MpitraceError(cause, "Run the command in a folder that you may write to.")


def _collect_spools(request: TraceRequest, folder: SpoolFolder) -> None:
    with contextlib.ExitStack() as stack:
        stack.callback(shm.sweep)
        stack.callback(folder.remove)
        stack.callback(request.command.wait)
        stack.callback(folder.stop)
        request.limit_duration(lambda: bool(folder.listing()), folder.stop)
        # A file is of no use until it is whole, and making it would take a core from the job.
        while isinstance(request.destination, Path) and not request.may_end():
            backlog = sum(len(files.segments) - 1 for files in folder.listing().values())
            if backlog >= _SEGMENTS_TO_WAKE_FOR:
                break
            request.command.wait(_DORMANT_POLL_SECONDS)
        from mpitrace.trace.collector import print_spools

        print_spools(request, folder)
