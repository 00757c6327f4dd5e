"""Prints the calls of a job that `mpitrace trace` has started, in a process of its own."""

import contextlib
import os
import socket
import threading
import time
from collections.abc import Iterator

from mpitrace.capture.native.gate import GatedSession
from mpitrace.capture.native.spool_folder import SpoolFolder
from mpitrace.capture.native.spools import Spools
from mpitrace.cli._plan import FAILED, NEVER_STARTED, READY
from mpitrace.cli._progress import progress
from mpitrace.cli._trace_printer import BackgroundPrinter, Printer, ReaderLeftError, printing
from mpitrace.cli._trace_task import Task
from mpitrace.cli._watch import notify
from mpitrace.errors import MpitraceError

_POLL_SECONDS = 0.05
# How long ranks get to end after the command has.
_GRACE_SECONDS = 2.0
_NICENESS = 10


class _NoRankError(Exception):
    """Leaves an earlier file as it was."""


def print_spools(task: Task, folder: SpoolFolder) -> None:
    os.nice(_NICENESS)
    with (
        _reporting(task) as printer,
        contextlib.closing(Spools(folder, task.options.functions)) as spools,
        # While the job runs, the terminal is the job's.
        progress("Writing the trace")
        if task.job_is_over and not isinstance(task.destination, int)
        else contextlib.nullcontext(),
    ):
        while True:
            may_end = task.job_is_over or task.is_stopped
            batches, before = spools.read(may_end)
            printer.print(batches, before)
            if may_end and spools.are_all_read and (task.word != b"" or printer.has_ranks):
                break
            if time.monotonic() > task.ended_at + _GRACE_SECONDS:
                if not printer.has_ranks:
                    break
                _outlive_command(task, folder)
            task.pause(0 if batches else _POLL_SECONDS)
        printer.warnings += spools.warnings


def _outlive_command(task: Task, folder: SpoolFolder) -> None:
    """Ranks may go on: those beside rank 0, or all if the supervisor was killed."""
    if task.word and not task.plan.rank:
        folder.stop()
    elif not all(files.is_done for files in folder.listing().values()):
        # If rank 0 has failed, the launcher must learn of that, to end the others.
        task.line.close()


def print_probed_calls(task: Task, gate: socket.socket) -> None:
    try:
        session = GatedSession(gate, task.plan.root, task.options, notify)
    except MpitraceError as error:
        notify(
            f"Error: the program's MPI library is static, and {error.cause}\n"
            "Relink the program with `mpitrace link -- mpicc ...`, which needs no root."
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
    except ReaderLeftError:
        pass
    except MpitraceError as error:
        notify(f"Error: {error}")
    except _NoRankError:
        if task.word == FAILED:
            notify("No MPI rank was traced, and the command failed: see its own messages.")
        elif task.word != NEVER_STARTED:
            notify(
                "No MPI rank was traced. Every node must see the folder of --output, or else this "
                "one. A static program needs `mpitrace link`."
            )
