"""`mpitrace trace` on a running job."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.processes import Processes
from mpitrace.capture.session import Session
from mpitrace.errors import MpitraceError
from mpitrace.monitor.running import announce, begin, watch_ranks
from mpitrace.monitor.signals import stop_signals
from mpitrace.output.notes import sentence
from mpitrace.output.streams import tell
from mpitrace.output.wording import percent
from mpitrace.profile.model import Profile
from mpitrace.target.finder import Finder, Target
from mpitrace.trace.printer import BackgroundPrinter, ReaderLeftError, printing


def trace_running(
    target: Target,
    options: CaptureOptions,
    duration: float | None,
    format: str,
    destination: Path | int,
) -> None:
    fault = None
    try:
        with (
            stop_signals() as stop,
            contextlib.suppress(ReaderLeftError),
            Session(Processes(Finder(target), options, ["bpf"], tell)) as session,
            printing(format, destination) as printer,
        ):
            patience = begin(session)
            announce(session, duration, "to stop")
            tell("Every call now takes a few microseconds longer: a trace has no budget.")
            background = BackgroundPrinter(session, printer, stop.set)
            profile = watch_ranks(session, [background.observe], stop, duration, patience)
            background.close()
            printer.remarks += _cost(profile)
            printer.warnings += map(sentence, profile.warnings)
            fault = session.fault
    except MpitraceError as error:
        # The totals of `run` are no way to see each call.
        error.launch_verb = "trace"
        raise
    if fault:
        raise fault


def _cost(profile: Profile) -> Iterator[str]:
    shares = [
        min(rank.overhead_seconds / rank.observed_seconds, 1.0)
        for _, rank in profile.each_rank()
        if rank.overhead_seconds and rank.observed_seconds
    ]
    if shares:
        yield f"Probes took up to {percent(max(shares), exact=False)} of a rank's time."
