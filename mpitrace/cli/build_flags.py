"""`mpitrace build-flags`: how to compile and link against the bundled C library."""

import shlex

import click

from mpitrace.bundle import bundle_root


@click.command("build-flags")
@click.option("--cflags", is_flag=True, help="The compiler's flags.")
@click.option("--libs", is_flag=True, help="The linker's flags, with a run-time search path.")
@click.option("--libdir", is_flag=True, help="The folder that holds the libraries.")
def command(cflags: bool, libs: bool, libdir: bool) -> None:
    """Print the flags for building against libgotcha.

    \b
    Examples:
      cc tool.c $(mpitrace build-flags --cflags --libs)
      cmake -Dgotcha_DIR="$(mpitrace build-flags --libdir)/cmake/gotcha" .
    """
    if libdir == (cflags or libs):
        raise click.UsageError("Give --cflags, --libs or both, or else --libdir alone.")
    folder = bundle_root() / "lib"
    flags = [f"-I{bundle_root() / 'include'}"] if cflags else []
    if libs:
        flags += [f"-L{folder}", f"-Wl,-rpath,{folder}", "-lgotcha"]
    click.echo(folder if libdir else " ".join(map(_quoted, flags)))


def _quoted(flag: str) -> str:
    """Quotes only what `$(...)` would split, since that passes any quotes on as they are."""
    return shlex.quote(flag) if len(flag.split()) > 1 else flag
