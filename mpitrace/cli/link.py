"""`mpitrace link`"""

import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

import click

from mpitrace.errors import MpitraceError

_EXAMPLE = "Give the command that links the program, as in `mpitrace link -- mpicc a.o -o app`."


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
    from mpitrace.launch import preload, relink
    from mpitrace.target.elf import ElfError

    if not {"-c", "-S", "-E", "-r", "-shared"}.isdisjoint(words):
        raise MpitraceError("the command does not link a program.", _EXAMPLE)
    preload.require_recorder()
    program = relink.output_of(words)
    # A first link shows which of the library's functions the program needs.
    first = relink.with_queries(relink.keeping_symbols(words))
    _link(first, quietly=True)
    try:
        wrapped, mark = relink.symbols_to_wrap(program), relink.keeping_mark(program)
    except (OSError, ElfError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise MpitraceError(f"cannot read the program {program}: {cause}.", _EXAMPLE) from None
    if not wrapped:
        _link(words, quietly=False)
        click.echo(
            f"{program} has no MPI library in it, so it was linked as usual. "
            "`mpitrace run` traces a shared MPI library as it is.",
            err=True,
        )
        return
    with tempfile.TemporaryDirectory(prefix="mpitrace-link-") as folder:
        # A language that the command names would apply to the added files too.
        by_suffix = ["-x", "none"] if "-x" in words else []
        added = relink.wrapping_arguments(wrapped, Path(folder))
        _link([*words, *mark, *by_suffix, *added], quietly=False)


def _link(words: Sequence[str], quietly: bool) -> None:
    """Exits as the command did if it fails."""
    try:
        result = subprocess.run(words, stderr=subprocess.PIPE if quietly else None, check=False)
    except OSError as error:
        raise MpitraceError(f"cannot run {words[0]}: {error.strerror}.", _EXAMPLE) from None
    if result.returncode:
        click.echo(result.stderr or b"", err=True, nl=False)
        sys.exit(max(result.returncode, 1))
