"""`mpitrace diagnose`."""

from __future__ import annotations

import contextlib
import os
import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mpitrace.analysis.traffic import has_messages
from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.recorder.folder import load_with_tables
from mpitrace.cli._history import files_if_finished, spool_option
from mpitrace.cli._options import (
    capture_options,
    choice_option,
    duration_option,
    path_option,
    strict_option,
    target_options,
)
from mpitrace.memory import collector_paused, memory_guard
from mpitrace.monitor.autosave import OutputFile
from mpitrace.monitor.signals import stop_signals
from mpitrace.output.progress import progress
from mpitrace.output.show import refuse_gaps, show_warnings
from mpitrace.output.streams import results, show_lines, tell, width_of
from mpitrace.profile.model import Profile
from mpitrace.profile.pauses import without_pauses

# What needs numpy is imported late, where a lack of memory for it is a clear error.
if TYPE_CHECKING:
    from mpitrace.target.finder import Target

_DEFAULT_SECONDS = 5.0
_METRICS_SECONDS = 300.0
_STATUSES = {"hung": 3, "failed": 4}
_NO_MESSAGES = (
    "Warning: these figures hold no sizes or peers, so --messages adds nothing to the verdict.",
    "Start the job with `mpitrace run --messages`, and diagnose it by --pid, --job or its profile.",
)


class _WithCommand(click.Command):
    """Tells the command after `--` from the profiles before it, which click does not."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        is_program = args and not os.path.exists(args[0]) and shutil.which(args[0])
        if is_program and not ctx.resilient_parsing:
            ctx.fail("Put `--` before a command: mpitrace diagnose -- COMMAND")
        split = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:split])
        ctx.params["words"] = tuple(args[split + 1 :])
        return rest


@click.command("diagnose", cls=_WithCommand, short_help="Say why a job is stuck, slow or dead.")
@click.argument(
    "profiles", metavar="[PROFILE... | -- COMMAND]", nargs=-1, type=click.Path(readable=False)
)
@target_options
@click.option(
    "--prometheus",
    metavar="URL",
    help="Judge --job from the agents' metrics of the last 5 minutes, or of --duration.",
)
@spool_option
@duration_option
@path_option(
    "--output",
    "FILE",
    "Save the profile with its evidence as it comes, which gives the same verdict later.",
)
@capture_options
@choice_option("--format", ["text", "json", "html"], "The form of the verdict.")
@strict_option
# This is what --job runs on each node.
@click.option("--this-node", is_flag=True, hidden=True)
def command(
    profiles: tuple[str, ...],
    words: tuple[str, ...],
    target: Target | None,
    prometheus: str | None,
    spool: Path | None,
    duration: float | None,
    output: Path | None,
    options: CaptureOptions,
    format: str,
    strict: bool,
    this_node: bool,
) -> None:
    """Say why a job is stuck or slow, which rank is at fault, and where in the code.

    A running job is watched for --duration, or else for 5 seconds or until a deadlock is proved,
    and runs on untouched. Without root, that works on your own jobs. The exit status is 3 if the
    job is hung, and 4 if it failed.

    --job also finds a finished job that the agent has kept.

    A COMMAND is watched to its end, with its output on stderr. It is ended early only on Ctrl-C,
    and after --duration or else on proof that it cannot go on.

    \b
    Examples:
      mpitrace diagnose --pid $(pgrep -n mpirun)
      sudo mpitrace diagnose --job 4812 --duration 30s
      mpitrace diagnose -- mpirun -n 64 ./solver
      mpitrace diagnose --messages -- mpirun -n 64 ./solver
      mpitrace diagnose profile.json
    """
    if sum(map(bool, (target, profiles, words))) != 1:
        raise click.UsageError(
            "Give one thing to diagnose: --pid PID, --job ID, --all, profiles, or -- COMMAND."
        )
    if prometheus and not (target and target.job):
        raise click.UsageError("--prometheus needs --job ID.")
    if profiles and duration:
        raise click.UsageError("--duration is for a running job; a profile is judged as a whole.")
    if target and target.job and not (prometheus or this_node):
        profiles = files_if_finished(target.job, spool)
    file = OutputFile(output)
    if options.functions and not (profiles or prometheus):
        tell("Warning: with --functions, time in any other MPI function counts as useful work.")
    fault = None
    with contextlib.ExitStack() as stack:
        if profiles:
            stack.enter_context(memory_guard())
            with progress("Reading the profile"):
                profile = load_with_tables(profiles)
            file.finish(profile)
        elif prometheus and target and target.job:
            from mpitrace.cluster.prometheus import read_job

            with progress("Asking Prometheus"):
                profile = read_job(prometheus, target.job, duration or _METRICS_SECONDS)
            stack.enter_context(stop_signals())
            file.finish(profile)
        else:
            with collector_paused(freeze=True):
                from mpitrace.cluster import slurm
                from mpitrace.monitor.examine import Examination

            stop = stack.enter_context(stop_signals())
            seconds = (duration or _DEFAULT_SECONDS) if target else duration
            examination = Examination(options, stop, seconds, file, seeks_proof=not duration)
            if target and this_node:
                slurm.answer_for_node(examination, target)
                return
            if target:
                with progress("Watching the job"):
                    profile = slurm.examine_all_nodes(examination, target)
            else:
                profile = examination.of_command(words)
            fault = examination.fault
        if options.messages and not has_messages(rank for _, rank in profile.each_rank()):
            tell(*_NO_MESSAGES)
        try:
            status = _conclude(without_pauses(profile), format)
        finally:
            file.check()
    if fault:
        raise fault
    if status:
        click.get_current_context().exit(status)
    if strict:
        refuse_gaps(profile)


def _conclude(profile: Profile, format: str) -> int:
    """Shows the verdict, and returns its exit status."""
    from mpitrace.analysis.diagnose import diagnose
    from mpitrace.output.verdict import verdict_json, verdict_text

    with progress("Judging the job"):
        diagnosis = diagnose(profile)
    show_warnings(profile)
    with results() as out:
        if format == "json":
            click.echo(verdict_json(diagnosis), out)
        elif format == "html":
            from mpitrace.output.html.page import render

            print(render(profile, diagnosis), file=out)
        else:
            show_lines(verdict_text(diagnosis, width_of(out), out.isatty()), out)
    return _STATUSES.get(diagnosis.verdict, 0)
