"""The entry point. A verb is the `command` of a module in this package."""

import pkgutil
import sys
from importlib import import_module
from typing import Any, NoReturn

import click

from mpitrace import cli
from mpitrace.cli import _hints
from mpitrace.errors import MpitraceError
from mpitrace.memory import OutOfMemoryError, is_for_want_of_memory
from mpitrace.output.streams import guard_standard_streams


class _Verbs(click.Group):
    """Imports a verb only when it is used, which keeps start-up short."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = (module.name for module in pkgutil.iter_modules(cli.__path__))
        return [name.replace("_", "-") for name in modules if name[0] != "_" and name != "main"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        verb: click.Command = import_module(f"mpitrace.cli.{cmd_name.replace('-', '_')}").command
        return verb

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not ctx.resilient_parsing and not args[0].startswith("-"):
            verb = self.get_command(ctx, args[0])
            if verb is None:
                ctx.fail(_hints.unknown_verb(args[0], self.list_commands(ctx)))
            _hints.check_bare_target(verb, args, ctx)
        return super().resolve_command(ctx, args)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        guard_standard_streams()
        return self.main(*args, **kwargs)

    def main(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().main(*args, **kwargs)
        except MpitraceError as error:
            _fail(error)
        except Exception as error:
            if is_for_want_of_memory(error):
                _fail(OutOfMemoryError())
            raise


def _fail(error: MpitraceError) -> NoReturn:
    click.echo(f"Error: {error}", err=True)
    sys.exit(error.exit_status)


@click.group(cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mpitrace", prog_name="mpitrace")
def main() -> None:
    """Find out which rank of an MPI job is slow or stuck, and why.

    \b
    Examples:
      sudo mpitrace demo
      sudo mpitrace diagnose --pid $(pgrep -n mpirun)
      mpitrace run -- mpirun -n 64 ./solver

    `mpitrace COMMAND --help` explains a command, with examples.
    """
