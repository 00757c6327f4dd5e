"""Prints the calls of a job that `mpitrace trace` has started, in a process of its own."""

import contextlib
import math
import os
import socket
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from mpitrace.capture.recorder.gate import GatedSession
from mpitrace.cli._plan import ENDED, FAILED, NEVER_STARTED, READY
from mpitrace.cli._trace_printer import BackgroundPrinter, Printer, ReaderLeftError, printing
from mpitrace.cli._trace_task import Task
from mpitrace.errors import MpitraceError
from mpitrace.output.progress import progress
from mpitrace.output.streams import tell
from mpitrace.text import printable
from mpitrace.trace.spool_folder import SpoolFolder
from mpitrace.trace.spools import Spools

_POLL_SECONDS = 0.05
# How long ranks get to end after the command has.
_GRACE_SECONDS = 2.0
# The same under a launcher, where the command is only rank 0.
_LAST_RANK_SECONDS = 60.0
_NICENESS = 10


class _NoRankError(Exception):
    """Leaves an earlier file as it was."""


def print_spools(task: Task, folder: SpoolFolder) -> None:
    if not task.job_is_over:
        os.nice(_NICENESS)
    # While the job runs, the terminal is the job's.
    shows_progress = task.job_is_over and isinstance(task.destination, Path)
    with (
        _reporting(task) as printer,
        contextlib.closing(Spools(folder, task.options.functions)) as spools,
        progress("Writing the trace") if shows_progress else contextlib.nullcontext(),
    ):
        while True:
            may_end = task.job_is_over or task.is_stopped
            batches, before = spools.read(may_end)
            printer.print(batches, before)
            if may_end and spools.are_all_read:
                break
            if not task.is_stopped and time.monotonic() > task.ended_at + _grace_seconds(task):
                printer.warnings += _stop_survivors(folder, spools)
                task.is_stopped = True
            task.pause(0 if batches else _POLL_SECONDS)
        printer.warnings += spools.warnings


def _grace_seconds(task: Task) -> float:
    """The supervisor waits for the trace, since a scheduler kills what a task leaves behind."""
    if not task.word:
        return math.inf  # It was killed, and the job may go on.
    # The launcher must soon learn of a failure, to end the other ranks.
    return _LAST_RANK_SECONDS if task.plan.rank and task.word == ENDED else _GRACE_SECONDS


def _stop_survivors(folder: SpoolFolder, spools: Spools) -> Iterator[str]:
    if spools.has_live_writers():
        yield "some ranks outlived the traced command, and their later calls are missing."
    folder.stop()


def print_probed_calls(task: Task, gate: socket.socket) -> None:
    try:
        session = GatedSession(gate, task.plan.root, task.options, tell)
    except MpitraceError as error:
        tell(
            f"Error: the program's MPI library is static, and {error.cause}",
            "Relink the program with `mpitrace link -- mpicc ...`, which needs no root.",
        )
        return
    task.line.send(READY)
    stop = threading.Event()
    task.limit_duration(lambda: session.has_live_ranks, stop.set)
    with _reporting(task) as printer:
        background = BackgroundPrinter(printer, stop.set)
        with contextlib.closing(session):
            while not (task.job_is_over or stop.is_set()):
                session.poll()
                background.offer(session.take_calls())
                task.pause(_POLL_SECONDS)
            background.offer(session.take_calls(is_last=True))
        background.close()


@contextlib.contextmanager
def _reporting(task: Task) -> Iterator[Printer]:
    """Whatever goes wrong, the job runs on and keeps its exit status."""
    try:
        with printing(task.format, task.destination) as printer:
            yield printer
            if not printer.has_ranks and not printer.warnings:
                raise _NoRankError
            if task.options.functions and not printer.has_calls:
                patterns = printable(",".join(task.options.functions))
                printer.warnings.append(f"no function that matches {patterns} was called.")
    except ReaderLeftError:
        pass
    except MpitraceError as error:
        tell(f"Error: {error.cause}", error.remedy)
    except _NoRankError:
        if task.word == FAILED:
            tell("No MPI rank was traced, and the command failed: see its own messages.")
        elif task.word != NEVER_STARTED:
            tell(
                "No MPI rank was traced. Every node must see the folder of --output, or else this "
                "one. A static program needs `mpitrace link`."
            )
