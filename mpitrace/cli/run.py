"""`mpitrace run`"""

from pathlib import Path

import click

from mpitrace.capture.backend import CaptureOptions
from mpitrace.cli._options import (
    capture_options,
    choice_option,
    listen_option,
    parse_duration,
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
@click.option(
    "--hang-timeout",
    type=parse_duration,
    metavar="T",
    help="End the job, with a verdict and status 124, once no rank has completed an MPI call for "
    "this long: 600, 90s or 10m.  [default: never]",
)
@listen_option
@capture_options
@strict_option
@click.argument("words", metavar="-- COMMAND", nargs=-1, required=True)
def command(
    words: tuple[str, ...],
    backend: str,
    output_dir: Path | None,
    hang_timeout: float | None,
    listen: Address | None,
    options: CaptureOptions,
    strict: bool,
) -> None:
    """Start an MPI job, and profile it from its first call. It needs no root.

    The job keeps its input, output, signals and exit status. The report and verdict go to stderr.

    \b
    Examples:
      mpitrace run -- mpirun -n 64 ./solver
      mpitrace run --hang-timeout 10m -- srun ./solver
      srun mpitrace run --output-dir profile -- ./solver
    """
    if not words[0]:
        raise click.UsageError("The command after `--` is empty.")
    if hang_timeout and options.functions:
        raise click.UsageError(
            "--hang-timeout must see every call to know of progress. Leave out --functions."
        )
    run(words, backend, output_dir, listen, options, strict, hang_timeout)
