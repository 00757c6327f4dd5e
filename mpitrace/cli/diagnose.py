"""`mpitrace diagnose`."""

from pathlib import Path

import click

from mpitrace.analysis.diagnose import diagnose
from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.native.folder import load_with_tables
from mpitrace.cli import _trial
from mpitrace.cli._examine import examine
from mpitrace.cli._options import capture_options, duration_option, target_options
from mpitrace.cli._output import results, show_lines, show_profile, show_warnings, width_of
from mpitrace.cli._watch import stop_signals
from mpitrace.output.verdict import verdict_json, verdict_text
from mpitrace.profile.file import check_writable, save
from mpitrace.profile.model import Profile
from mpitrace.target.finder import Target

_DEFAULT_SECONDS = 5.0
_HUNG_STATUS = 3


class _WithCommand(click.Command):
    """Tells the command after `--` from the profiles before it, which click does not."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        split = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["words"] = tuple(args[split + 1 :])
        return rest


@click.command("diagnose", cls=_WithCommand)
@click.argument(
    "profiles", metavar="[PROFILE... | -- COMMAND]", nargs=-1, type=click.Path(readable=False)
)
@target_options
@duration_option
@click.option(
    "--output",
    type=click.Path(path_type=Path, readable=False),
    metavar="FILE",
    help="Save the profile with its evidence, which gives the same verdict later.",
)
@capture_options
@click.option(
    "--format",
    type=click.Choice(["text", "json", "html"], case_sensitive=False),
    default="text",
    show_default=True,
    help="The form of the verdict.",
)
@click.option("--node-profile", is_flag=True, hidden=True)
def command(
    profiles: tuple[str, ...],
    words: tuple[str, ...],
    target: Target | None,
    duration: float | None,
    output: Path | None,
    options: CaptureOptions,
    format: str,
    node_profile: bool,
) -> None:
    """Say why a job is stuck or slow, which rank is at fault, and where in the code.

    A running job is watched for 5 seconds unless told otherwise, and runs on untouched. Without
    root, that works on your own jobs. The exit status is 3 if the job is hung.

    A COMMAND is watched to its end, with its output on stderr. It is ended early if it is found
    hung, after --duration, or on Ctrl-C.

    \b
    Examples:
      mpitrace diagnose --pid $(pgrep -n mpirun)
      sudo mpitrace diagnose --job 4812 --duration 30s
      mpitrace diagnose -- mpirun -n 64 ./solver
      mpitrace diagnose profile.json
    """
    if sum(map(bool, (target, profiles, words))) != 1:
        raise click.UsageError(
            "Give one thing to diagnose: --pid PID, --job ID, --all, profiles, or -- COMMAND."
        )
    if profiles and duration:
        raise click.UsageError("--duration is for a running job; a profile is judged as a whole.")
    if output:
        check_writable(output)
    if words:
        with stop_signals() as stop, _trial.started(words, options.functions, duration) as pid:
            profile = examine(
                Target((pid,)), options, stop, duration, _trial.is_hung_for_good, is_starting=True
            )
    elif target:
        with stop_signals() as stop:
            profile = examine(target, options, stop, duration or _DEFAULT_SECONDS)
    else:
        profile = load_with_tables(profiles)
    if node_profile:
        show_profile(profile, "json")
    else:
        _conclude(profile, output, format)


def _conclude(profile: Profile, output: Path | None, format: str) -> None:
    diagnosis = diagnose(profile)
    show_warnings(profile)
    # Whichever of the two fails, the other must not be lost.
    try:
        if output:
            save(profile, output)
    finally:
        with results() as out:
            if format == "json":
                click.echo(verdict_json(diagnosis), out)
            elif format == "html":
                from mpitrace.output.html.page import render

                out.write(render(profile, diagnosis))
            else:
                show_lines(verdict_text(diagnosis, width_of(out)), out)
    if diagnosis.verdict == "hung":
        click.get_current_context().exit(_HUNG_STATUS)
