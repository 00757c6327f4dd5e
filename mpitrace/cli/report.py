"""`mpitrace report`"""

import math
import re
from pathlib import Path

import click

from mpitrace.analysis.comparison import compare
from mpitrace.capture.recorder.folder import load_with_tables
from mpitrace.cli._history import saved_files, spool_option
from mpitrace.cli._options import format_option, parse_duration, strict_option
from mpitrace.errors import ProfileError
from mpitrace.memory import memory_guard
from mpitrace.output.progress import progress
from mpitrace.output.show import TABLES, refuse_gaps, show_profile, show_table, show_warnings
from mpitrace.output.show_runs import show_comparison, show_scaling, show_window
from mpitrace.profile.model import Profile

# The loader says what is wrong with a path, and goes on past a file that it cannot read.
_PROFILE = click.Path(readable=False)
_SLOWER_STATUS = 5
_NAMED_PATHS = 3


def _parse_percent(text: str) -> float:
    number = str(text).strip().removesuffix("%")
    if not re.fullmatch(r"\d{1,9}\.?\d*|\.\d+", number):
        raise ValueError(f"{text!r} is not a percentage of 0 or more, such as 10.")
    return float(number)


def _parse_start(text: str) -> float:
    return 0.0 if re.fullmatch(r"0+\.?0*(ms|s|m|h|)", str(text)) else parse_duration(text)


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
@click.option(
    "--fail-above",
    type=_parse_percent,
    metavar="PERCENT",
    help="Exit with 5 if the wall time is more than this above the baseline's.",
)
@click.option("--scaling", is_flag=True, help="Compare runs of one program at several sizes.")
@click.option("--weak", is_flag=True, help="For --scaling: the problem grows with the ranks.")
@click.option(
    "--from",
    "start",
    type=_parse_start,
    metavar="T",
    help="Leave out the profile's first T. A window has ranks' MPI time, and no functions.",
)
@click.option("--to", "end", type=parse_duration, metavar="T", help="Leave out all after T.")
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
    fail_above: float | None,
    scaling: bool,
    weak: bool,
    start: float | None,
    end: float | None,
    format: str,
    table: str | None,
    strict: bool,
) -> None:
    """Show saved profiles, merged into one, or compare runs.

    A PROFILE is a file from `attach --output`, a folder from `run`, or a table left in /dev/shm.

    \b
    Examples:
      mpitrace report job.json
      mpitrace report --job 4812
      mpitrace report node1.json node2.json --format html > job.html
      mpitrace report profile/ --format folded | flamegraph.pl > flame.svg
      mpitrace report profile/ --format csv --table sites
      mpitrace report profile/ --from 30s --to 5m
      mpitrace report after/ --baseline before/ --fail-above 10
      mpitrace report --scaling np2/ np4/ np8/
    """
    has_window = start is not None or end is not None
    _require(bool(profiles) != bool(job), "Give PROFILE files or folders, or else --job ID.")
    _require(fail_above is None or bool(baseline), "--fail-above needs --baseline PROFILE.")
    _require(scaling or not weak, "--weak needs --scaling.")
    _require(
        sum(map(bool, (baseline, scaling, has_window or table))) <= 1,
        "--baseline and --scaling go neither together, nor with --table, --from or --to.",
    )
    if table:
        _require_format("--table", format, "csv", "json")
    if job:
        profiles = saved_files(job, spool)
    has_passed = True
    if baseline:
        _require_format("--baseline", format, "text", "json", "html")
        shown = [_load_run(baseline), _load_run(profiles)]
        has_passed = _compare(shown, (_named(baseline), _named(profiles)), fail_above, format)
    elif scaling:
        _require_format("--scaling", format, "text", "json", "csv", "html")
        shown = _study(profiles, weak, format)
    elif has_window:
        shown = [_window(profiles, start or 0.0, end or math.inf, format, table)]
    elif table:
        shown = [_load(profiles, totals_only=table != "history")]
        show_table(shown[0], table, format)
    else:
        shown = [_load(profiles, totals_only=format in ("text", "csv", "folded"))]
        show_profile(shown[0], format)
    if not has_passed:
        click.get_current_context().exit(_SLOWER_STATUS)
    for profile in shown if strict else ():
        refuse_gaps(profile)


def _require(holds: bool, message: str) -> None:
    if not holds:
        raise click.UsageError(message)


def _require_format(option: str, format: str, *formats: str) -> None:
    listed = f"{', '.join(formats[:-1])} or {formats[-1]}"
    _require(format in formats, f"{option} is shown as {listed}, not as {format}. Give --format.")


def _named(paths: tuple[str, ...]) -> str:
    return " ".join(paths if len(paths) <= _NAMED_PATHS else (paths[0], "...", paths[-1]))


def _compare(runs: list[Profile], names: tuple[str, str], limit: float | None, format: str) -> bool:
    """Returns whether the second run is within the limit."""
    from mpitrace.analysis.gate import judge, only_run

    gate = None
    with progress("Comparing the runs"):
        comparison = compare(*runs)
        if limit is not None:
            before, after = map(only_run, names, runs)
            gate = judge(before, after, comparison, limit)
    show_comparison(comparison, gate, format)
    return gate is None or gate.passed


def _study(paths: tuple[str, ...], is_weak: bool, format: str) -> list[Profile]:
    from mpitrace.analysis.scaling import runs_in, scaling

    profiles = {path: _load((path,), totals_only=False) for path in paths}
    for profile in profiles.values():
        show_warnings(profile)
    with progress("Comparing the runs"):
        study = scaling(runs_in(profiles.items()), is_weak)
    show_scaling(study, format)
    return list(profiles.values())


def _window(
    paths: tuple[str, ...], start: float, end: float, format: str, table: str | None
) -> Profile:
    from mpitrace.analysis.window import within

    _require(start < end, "--from must come before --to.")
    _require_format("A window", format, "text", "json", "csv")
    _require(
        table in (None, "ranks", "history"),
        "A window has only the tables ranks and history. For the others, use MPI_Pcontrol.",
    )
    whole = _load(paths, totals_only=False)
    profile = within(whole, start, end)
    if table or format == "csv":
        show_table(profile, table or "ranks", format)
    elif format == "json":
        show_profile(profile, format)
    else:
        show_window(profile, start, {job.launch for job, rank in whole.each_rank() if rank.pauses})
    return profile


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
