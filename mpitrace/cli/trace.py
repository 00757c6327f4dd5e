"""`mpitrace trace`."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from mpitrace.capture.backend import CaptureOptions
from mpitrace.cli._options import (
    capture_options,
    duration_option,
    path_option,
    target_options,
)
from mpitrace.trace.destination import open_destination

# A job must not wait for numpy.
if TYPE_CHECKING:
    from mpitrace.target.finder import Target


@click.command(
    "trace",
    short_help="Show each MPI call, as lines or as a timeline.",
    context_settings={"allow_interspersed_args": False},
)
@target_options
@duration_option
@path_option("--output", "FILE", "Write the trace there: a timeline, unless --format says text.")
@capture_options
@click.option(
    "--format",
    type=click.Choice(["text", "json"], case_sensitive=False),
    help="A line for each call, or a timeline of Chrome trace events, which ui.perfetto.dev "
    "opens.  [default: text, or json with --output]",
)
@click.argument("words", metavar="[-- COMMAND]", nargs=-1)
def command(
    words: tuple[str, ...],
    target: Target | None,
    duration: float | None,
    output: Path | None,
    options: CaptureOptions,
    format: str | None,
) -> None:
    """Show each MPI call with its time, rank, thread, duration, result and call site.

    A running job needs root, is traced on this node, and runs on afterwards. Each of its calls
    takes a few microseconds longer meanwhile.

    A COMMAND needs no root, is traced on all its nodes, and keeps its input, output, signals and
    exit status. Each call takes some tens of nanoseconds longer. The lines go to stderr.

    \b
    Examples:
      sudo mpitrace trace --pid $(pgrep -n mpirun) --duration 2s
      mpitrace trace --functions 'MPI_Wait*' -- mpirun -n 4 ./solver
      mpitrace trace --output t.json -- mpirun -n 64 ./solver
    """
    if bool(target) == bool(words):
        raise click.UsageError("Give one thing to trace: --pid PID, --job ID, --all or -- COMMAND.")
    if words and not words[0]:
        raise click.UsageError("The command after `--` is empty.")
    if words and format == "json" and not output:
        raise click.UsageError("The job keeps stdout, so a timeline needs --output FILE.")
    options = _for_each_call(options)
    format = format or ("json" if output else "text")
    if target:
        from mpitrace.trace.running import trace_running

        destination = open_destination(output) if output else sys.stdout.fileno()
        trace_running(target, options, duration, format, destination)
    else:
        from mpitrace.trace.command import trace_command

        trace_command(words, options, duration, format, output)


def _for_each_call(options: CaptureOptions) -> CaptureOptions:
    if options.messages:
        raise click.UsageError(
            "A trace shows no arguments. For sizes and peers, give --messages to `run` or `attach`."
        )
    source = click.get_current_context().get_parameter_source("overhead")
    if options.overhead is not None and source != ParameterSource.DEFAULT:
        raise click.UsageError(
            "A trace of every call cannot keep an --overhead budget. "
            "Make it cheaper with --functions, or shorter with --duration."
        )
    return replace(options, overhead=None, each_call=True, live_sites=False)


# They are taken only to say why they do not apply.
for _option in command.params:
    if isinstance(_option, click.Option) and _option.name in ("messages", "overhead"):
        _option.hidden = True
