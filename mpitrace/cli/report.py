"""`mpitrace report`"""

from pathlib import Path

import click

from mpitrace.analysis.comparison import compare
from mpitrace.capture.recorder.folder import load_with_tables
from mpitrace.cli._history import saved_files, spool_option
from mpitrace.cli._options import format_option, strict_option
from mpitrace.errors import ProfileError
from mpitrace.memory import memory_guard
from mpitrace.output.comparison import comparison_json, comparison_text
from mpitrace.output.progress import progress
from mpitrace.output.show import TABLES, refuse_gaps, show_profile, show_table, show_warnings
from mpitrace.output.streams import results, show_lines, width_of
from mpitrace.profile.model import Profile

# The loader says what is wrong with a path, and goes on past a file that it cannot read.
_PROFILE = click.Path(readable=False)


@click.command()
@click.argument("profiles", metavar="[PROFILE...]", nargs=-1, type=_PROFILE)
@click.option("--job", metavar="ID", help="A job or launch that the agent has kept.")
@spool_option
@click.option(
    "--baseline",
    metavar="PROFILE",
    multiple=True,
    type=_PROFILE,
    help="Show what changed since this earlier run. Repeat it for a run in several files.",
)
@format_option
@click.option(
    "--table",
    type=click.Choice(TABLES, case_sensitive=False),
    help="Give one flat table, as csv or json.  [default for csv: functions]",
)
@strict_option
@memory_guard()
def command(
    profiles: tuple[str, ...],
    job: str | None,
    spool: Path | None,
    baseline: tuple[str, ...],
    format: str,
    table: str | None,
    strict: bool,
) -> None:
    """Show saved profiles, merged into one.

    A PROFILE is a file from `attach --output`, a folder from `run`, or a table left in /dev/shm.

    \b
    Examples:
      mpitrace report job.json
      mpitrace report --job 4812
      mpitrace report node1.json node2.json --format html > job.html
      mpitrace report profile/ --format folded | flamegraph.pl > flame.svg
      mpitrace report after.json --baseline before.json
    """
    if bool(profiles) == bool(job):
        raise click.UsageError("Give PROFILE files or folders, or else --job ID.")
    if job:
        profiles = saved_files(job, spool)
    if table:
        if baseline or format not in ("csv", "json"):
            raise click.UsageError("--table needs --format csv or json, and no --baseline.")
        shown = [_load(profiles, totals_only=table != "history")]
        show_table(shown[0], table, format)
    elif not baseline:
        shown = [_load(profiles, totals_only=format in ("text", "csv", "folded"))]
        show_profile(shown[0], format)
    elif format in ("text", "json", "html"):
        shown = [_load_run(baseline), _load_run(profiles)]
        _show_comparison(shown[0], shown[1], format)
    else:
        raise click.UsageError(f"--baseline is shown as text, json or html, not as {format}.")
    for profile in shown if strict else ():
        refuse_gaps(profile)


def _show_comparison(baseline: Profile, current: Profile, format: str) -> None:
    with progress("Comparing the runs"):
        comparison = compare(baseline, current)
    with results() as out:
        if format == "json":
            click.echo(comparison_json(comparison), out)
        elif format == "html":
            from mpitrace.output.html.page import render_comparison

            print(render_comparison(comparison), file=out)
        else:
            show_lines(comparison_text(comparison, width_of(out)), out)


def _load(paths: tuple[str, ...], totals_only: bool) -> Profile:
    with progress("Reading the profile"):
        return load_with_tables(paths, totals_only=totals_only)


def _load_run(paths: tuple[str, ...]) -> Profile:
    profile = _load(paths, totals_only=True)
    show_warnings(profile)
    if not any(job.ranks for job in profile.jobs):
        raise ProfileError(
            f"{paths[0]} has no rank to compare.", "Give a profile of a job that was traced."
        )
    return profile
