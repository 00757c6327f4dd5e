"""`mpitrace attach`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from mpitrace.capture.backend import CaptureOptions
from mpitrace.cli._options import (
    capture_options,
    choice_option,
    duration_option,
    format_option,
    listen_option,
    path_option,
    strict_option,
    target_options,
)
from mpitrace.memory import collector_paused
from mpitrace.monitor.metrics import Address

if TYPE_CHECKING:
    from mpitrace.target.finder import Target


@click.command("attach")
@target_options
@duration_option
@path_option(
    "--output", "FILE", "Save the profile, for `mpitrace report`: as the job runs, and at the end."
)
@listen_option
@choice_option(
    "--backend",
    ["auto", "bpf", "sample"],
    "`auto` reads the job's own hooks if it has them, else uses BPF, else samples stacks.",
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
    with collector_paused(freeze=True):
        from mpitrace.monitor.attach import attach

    attach(target, options, duration, output, listen, backend, format, strict)
