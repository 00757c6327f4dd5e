"""The entry point. A verb is the `command` of a module in this package."""

import os
import pkgutil
import shutil
import sys
from importlib import import_module
from typing import Any, NoReturn

import click

from mpitrace import cli
from mpitrace.errors import MpitraceError
from mpitrace.memory import OutOfMemoryError, collector_paused, is_for_want_of_memory
from mpitrace.output.streams import guard_standard_streams


class _Verbs(click.Group):
    """Imports a verb only when it is used, which keeps start-up short."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = (module.name for module in pkgutil.iter_modules(cli.__path__))
        return [name.replace("_", "-") for name in modules if name[0] != "_" and name != "main"]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in (*self.list_commands(ctx), "_inspect"):
            return None
        with collector_paused(freeze=True):
            module = import_module(f"mpitrace.cli.{cmd_name.replace('-', '_')}")
        verb: click.Command = module.command
        return verb

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if not ctx.resilient_parsing and not args[0].startswith("-"):
            verb = self.get_command(ctx, args[0])
            if verb is None:
                ctx.fail(_unknown_verb(args[0], self.list_commands(ctx)))
            _check_bare_target(verb, args, ctx)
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


def _unknown_verb(word: str, verbs: list[str]) -> str:
    """What to say to a verb that is nearly right."""
    from difflib import get_close_matches

    cause = f"No such command {word!r}."
    if word == "help":
        return f"{cause} Did you mean `mpitrace --help`?"
    if word.isdecimal():
        return f"{cause} To trace that process: mpitrace attach --pid {word}"
    near = [verb for verb in verbs if word and verb.startswith(word)]
    if near := near or get_close_matches(word.lower(), verbs, n=1, cutoff=0.7):
        return f"{cause} Did you mean {' or '.join(f'`{verb}`' for verb in near)}?"
    if shutil.which(word):
        return f"{cause} To profile a job from its start: mpitrace run -- COMMAND"
    return cause


def _check_bare_target(verb: click.Command, args: list[str], parent: click.Context) -> None:
    """Refuses `attach 1234`, and `diagnose 1234` unless there is such a file."""
    name, *rest = args
    own = rest[: rest.index("--")] if "--" in rest else rest
    if not any(map(_is_number, own)) or all(each.name != "pids" for each in verb.params):
        return
    ctx = click.Context(verb, parent, name)
    try:
        values, loose, _ = verb.make_parser(ctx).parse_args(own)
    except click.UsageError:
        return
    for argument in (each for each in verb.params if isinstance(each, click.Argument)):
        given = values.get(argument.name or "")
        loose = [*given, *loose] if isinstance(given, tuple) else loose
    if loose and _is_number(word := loose[0]) and not os.path.exists(word):
        process = f"--pid {word} for a process, or " if word.isdecimal() else ""
        ctx.fail(f"Say what {word} is: give {process}--job {word} for a job.")


def _is_number(word: str) -> bool:
    """A PID, a job id, or a launch such as 4812.0."""
    return word.replace(".", "", 1).isdecimal()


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
