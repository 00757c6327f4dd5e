"""`mpitrace run`"""

from pathlib import Path

import click

from mpitrace.capture.backend import CaptureOptions
from mpitrace.cli._options import (
    capture_options,
    choice_option,
    listen_option,
    path_option,
    strict_option,
)
from mpitrace.monitor.metrics import Address
from mpitrace.monitor.run import run


@click.command(context_settings={"allow_interspersed_args": False})
@choice_option(
    "--backend",
    ["auto", "native", "bpf"],
    "native needs no root; auto takes it for all but a static program.",
)
@path_option(
    "--output-dir",
    "DIR",
    "The profile folder, which every node must see.  [default: a new one here]",
)
@listen_option
@capture_options
@strict_option
@click.argument("words", metavar="-- COMMAND", nargs=-1, required=True)
def command(
    words: tuple[str, ...],
    backend: str,
    output_dir: Path | None,
    listen: Address | None,
    options: CaptureOptions,
    strict: bool,
) -> None:
    """Start an MPI job, and profile it from its first call. It needs no root.

    The job keeps its input, output, signals and exit status. The report goes to stderr.

    \b
    Examples:
      mpitrace run -- mpirun -n 64 ./solver
      srun mpitrace run --output-dir profile -- ./solver
    """
    if not words[0]:
        raise click.UsageError("The command after `--` is empty.")
    run(words, backend, output_dir, listen, options, strict)
