"""`mpitrace stacks`"""

from __future__ import annotations

import contextlib
import os
from typing import TYPE_CHECKING

import click

from mpitrace.cli._options import listing_format_option, target_options
from mpitrace.memory import memory_guard
from mpitrace.output.progress import progress
from mpitrace.output.show import show_warnings
from mpitrace.output.streams import results, show_lines, width_of
from mpitrace.profile.model import Profile

if TYPE_CHECKING:
    from mpitrace.target.finder import Target

_NICENESS = -15


def _hurry(ctx: click.Context, _: click.Parameter, profiles: tuple[str, ...]) -> tuple[str, ...]:
    """A live job's ranks spin, and may outnumber the cores. This comes before most imports."""
    if not profiles and not ctx.resilient_parsing:
        with contextlib.suppress(PermissionError):
            os.nice(_NICENESS)
    return profiles


@click.command()
@click.argument(
    "profiles", metavar="[PROFILE]...", nargs=-1, type=click.Path(readable=False), callback=_hurry
)
@target_options
@listing_format_option
# This is what --job runs on each node.
@click.option("--this-node", is_flag=True, hidden=True)
def command(profiles: tuple[str, ...], target: Target | None, format: str, this_node: bool) -> None:
    """Show where every rank is, as one tree of stacks.

    Ranks with the same stack share a branch, and the branch with the fewest comes first. It takes
    one look and sets no probe. Without root, that works on your own jobs. Under Slurm, --job
    covers all of the job's nodes.

    A PROFILE is a file from `diagnose --output`, or a folder from `run`.

    \b
    Examples:
      mpitrace stacks --pid $(pgrep -n mpirun)
      mpitrace stacks --job 4812
      mpitrace stacks evidence.json --format json
    """
    if bool(target) == bool(profiles):
        raise click.UsageError("Give one thing to look at: --pid PID, --job ID, --all or profiles.")
    if target is None:
        from mpitrace.capture.recorder.folder import load_with_tables

        with memory_guard():
            with progress("Reading the profile"):
                profile = load_with_tables(profiles, totals_only=True)
            _show(profile, format)
        return
    from mpitrace.cluster import slurm

    if this_node:
        slurm.look_for_node(target)
        return
    with progress("Reading the stacks"):
        profile = slurm.look_at_all_nodes(target)
    _show(profile, format)


def _show(profile: Profile, format: str) -> None:
    from mpitrace.analysis.stack_tree import stack_tree
    from mpitrace.output.stack_tree import stacks_json, stacks_text

    trees = [stack_tree(job) for job in profile.jobs if job.ranks]
    show_warnings(profile)
    with results() as out:
        if format == "json":
            click.echo(stacks_json(trees, profile), out)
        else:
            show_lines(stacks_text(trees, width_of(out)), out)
