"""`mpitrace demo`."""

import os

import click

from mpitrace.capture.backend import CaptureOptions
from mpitrace.cli._options import duration_option, format_option
from mpitrace.launch.demo import demo_job
from mpitrace.monitor.attach import attach
from mpitrace.output.streams import tell
from mpitrace.target.finder import Target

_DEFAULT_SECONDS = 5.0


@click.command("demo")
@duration_option
@format_option
def command(duration: float | None, format: str) -> None:
    """Start a small, imbalanced MPI job and attach to it.

    The job is built with the mpicc on PATH, and traced for 5 seconds unless told otherwise.

    \b
    Example:
      sudo mpitrace demo
    """
    duration = duration or _DEFAULT_SECONDS
    ranks = min(max(len(os.sched_getaffinity(0)), 2), 4)
    with demo_job(ranks, duration) as pid:
        tell(f"Started {ranks} ranks; rank {ranks - 1} has three times the work of the rest.")
        tell(f"$ mpitrace attach --pid {pid} --duration {duration:g}")
        attach(Target((pid,)), CaptureOptions(), duration, format=format)
    tell("", "The rank that spends the least time in MPI is the one that the others wait for.")
