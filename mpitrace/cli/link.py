"""`mpitrace link`"""

import subprocess
import sys

import click

from mpitrace.launch.preload import require_recorder
from mpitrace.output.streams import tell


@click.command(
    short_help="Relink a program that has a static MPI library.",
    context_settings={"allow_interspersed_args": False},
)
@click.argument("words", metavar="-- LINK-COMMAND", nargs=-1, required=True)
def command(words: tuple[str, ...]) -> None:
    """Link a program that has a static MPI library, so that `run` needs no root.

    LINK-COMMAND is the program's usual one. Its objects need no recompiling.

    \b
    Example:
      mpitrace link -- mpicc solver.o -l:libmpich.a -o solver
      mpitrace run -- mpirun -n 4 ./solver
    """
    from mpitrace.capture.recorder import relink

    require_recorder()
    try:
        has_mpi = relink.link(words)
    except subprocess.CalledProcessError as failure:
        click.echo(failure.stderr or b"", err=True, nl=False)
        sys.exit(max(failure.returncode, 1))
    if not has_mpi:
        tell(
            f"{relink.output_of(words)} has no MPI library in it, so it was linked as usual. "
            "`mpitrace run` traces a shared MPI library as it is."
        )
