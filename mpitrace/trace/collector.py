"""Prints the calls of a job that `mpitrace trace` has started, in a process of its own."""

import contextlib
import math
import os
import socket
import time
from collections.abc import Iterator
from pathlib import Path

from mpitrace.errors import MpitraceError
from mpitrace.launch.channel import Word
from mpitrace.monitor.gate import Gate
from mpitrace.monitor.static import RELINK_REMEDY
from mpitrace.monitor.watch import watch
from mpitrace.output.progress import progress
from mpitrace.output.streams import tell, tell_error
from mpitrace.text import printable
from mpitrace.trace.printer import BackgroundPrinter, Printer, ReaderLeftError, printing
from mpitrace.trace.request import TraceRequest
from mpitrace.trace.spool_folder import SpoolFolder
from mpitrace.trace.spools import Spools

_POLL_SECONDS = 0.05
# How long ranks get to end after the command has.
_GRACE_SECONDS = 2.0
# The same under a launcher, where the command is only rank 0.
_LAST_RANK_SECONDS = 60.0
_NICENESS = 10
_OUTLIVED = "some ranks outlived the traced command, and their later calls are missing."


class _NoRankError(Exception):
    """Leaves an earlier file as it was."""


def print_spools(request: TraceRequest, folder: SpoolFolder) -> None:
    if not request.command.is_over():
        os.nice(_NICENESS)
    # While the job runs, the terminal is the job's.
    shows_progress = request.command.is_over() and isinstance(request.destination, Path)
    with (
        _reporting(request) as printer,
        contextlib.closing(Spools(folder, request.options.functions)) as spools,
        progress("Writing the trace") if shows_progress else contextlib.nullcontext(),
    ):
        while True:
            may_end = request.may_end()
            batches, before = spools.read(may_end)
            printer.print(batches, before)
            if may_end and spools.are_all_read:
                break
            is_late = time.monotonic() > request.command.ended_at + _grace_seconds(request)
            if is_late and not request.stopped.is_set():
                if spools.has_live_writers():
                    printer.warnings.append(_OUTLIVED)
                folder.stop()
                request.stopped.set()
            request.command.wait(0 if batches else _POLL_SECONDS)
        printer.warnings += spools.warnings


def _grace_seconds(request: TraceRequest) -> float:
    """The supervisor waits for the trace, since a scheduler kills what a task leaves behind."""
    if request.command.status is None:
        return math.inf  # It was killed, and the job may go on.
    # The launcher must soon learn of a failure, to end the other ranks.
    return (
        _LAST_RANK_SECONDS if request.plan.rank and not request.command.status else _GRACE_SECONDS
    )


def print_probed_calls(request: TraceRequest, listener: socket.socket) -> None:
    try:
        gate = Gate(listener, request.plan.root, request.options)
    except MpitraceError as error:
        tell(f"Error: the program's MPI library is static, and {error.cause}", RELINK_REMEDY)
        return
    session, command = gate.session, request.command
    command.send(Word.READY)
    request.limit_duration(lambda: session.has_seen_ranks, request.stopped.set)
    with _reporting(request) as printer, contextlib.closing(gate):
        background = BackgroundPrinter(session, printer, request.stopped.set)
        observers = (gate.observe, background.observe)
        watch(session, observers, request.may_end, wait=lambda _: command.wait(_POLL_SECONDS))
        gate.open()
        background.close()
    if session.fault:
        tell_error(session.fault)


@contextlib.contextmanager
def _reporting(request: TraceRequest) -> Iterator[Printer]:
    """Whatever goes wrong, the job runs on and keeps its exit status."""
    try:
        with printing(request.format, request.destination) as printer:
            yield printer
            if not printer.has_ranks and not printer.warnings:
                raise _NoRankError
            if request.options.functions and not printer.has_calls:
                patterns = printable(",".join(request.options.functions))
                printer.warnings.append(f"no function that matches {patterns} was called.")
    except ReaderLeftError:
        pass
    except MpitraceError as error:
        tell_error(error)
    except _NoRankError:
        if request.command.never_started:
            return
        if request.command.status:
            tell("No MPI rank was traced, and the command failed: see its own messages.")
        else:
            tell(
                "No MPI rank was traced. Every node must see the folder of --output, or else this "
                "one. A static program needs `mpitrace link`."
            )
