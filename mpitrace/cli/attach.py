"""`mpitrace attach`."""

from functools import partial
from pathlib import Path

import click

from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.processes import AUTO, Processes
from mpitrace.capture.session import Session
from mpitrace.cli._options import (
    capture_options,
    duration_option,
    format_option,
    listen_option,
    strict_option,
    target_options,
)
from mpitrace.monitor.live import live_view
from mpitrace.monitor.metrics import Address, metrics_server
from mpitrace.monitor.output_file import OutputFile
from mpitrace.monitor.running import announce, begin, watch_ranks
from mpitrace.monitor.signals import stop_signals
from mpitrace.output.show import refuse_gaps, show_profile
from mpitrace.output.streams import tell
from mpitrace.target.finder import Finder, Target

_MAX_AGE_SECONDS = 0.2


@click.command("attach")
@target_options
@duration_option
@click.option(
    "--output",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Save the profile, for `mpitrace report`: as the job runs, and at the end.",
)
@listen_option
@click.option(
    "--backend",
    type=click.Choice(["auto", "bpf", "sample"], case_sensitive=False),
    default="auto",
    show_default=True,
    help="`auto` reads the job's own hooks if it has them, else uses BPF, else samples stacks.",
)
@capture_options
@strict_option
@format_option
def command(
    target: Target | None,
    duration: float | None,
    output: Path | None,
    listen: Address | None,
    backend: str,
    options: CaptureOptions,
    strict: bool,
    format: str,
) -> None:
    """Time the MPI calls of a running job.

    Shows a live view and serves Prometheus metrics, then prints a report. It ends after
    --duration, on Ctrl-C, or when the last rank exits, and the job runs on.

    \b
    Examples:
      sudo mpitrace attach --pid $(pgrep -n mpirun)
      sudo mpitrace attach --job 4812 --duration 30s --output profile.json
    """
    if target is None:
        raise click.UsageError("Say what to trace, with --pid PID, --job ID or --all.")
    attach(target, options, duration, output, listen, backend, format, strict)


def attach(
    target: Target,
    options: CaptureOptions,
    duration: float | None,
    output: Path | None = None,
    listen: Address | None = None,
    backend: str = "auto",
    format: str = "text",
    strict: bool = False,
) -> None:
    file = OutputFile(output)
    backends = AUTO if backend == "auto" else (backend,)
    with (
        stop_signals() as stop,
        Session(Processes(Finder(target), options, backends, tell)) as session,
    ):
        patience = begin(session)
        latest = partial(session.profile, _MAX_AGE_SECONDS)
        with metrics_server(listen, latest):
            announce(session, duration)
            with live_view(session) as view:
                observers = (partial(file.poll, latest), view)
                profile = watch_ranks(session, observers, stop, duration, patience)
                session.close_soon()
                file.finish(profile)
        try:
            show_profile(profile, format)
        finally:
            file.check()
    if session.fault:
        raise session.fault
    if strict:
        refuse_gaps(profile)
