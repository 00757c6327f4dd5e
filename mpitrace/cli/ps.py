"""`mpitrace ps`."""

import json
import os
from pathlib import Path
from typing import Any

import click

from mpitrace.cli._history import require_spool, spool_option
from mpitrace.cli._options import listing_format_option
from mpitrace.errors import ProfileError
from mpitrace.output.streams import results, show_lines, tell, width_of
from mpitrace.output.table import Column, table
from mpitrace.output.wording import printable, run_list, runs
from mpitrace.profile.model import Profile
from mpitrace.target.listing import running_jobs

_LAST = 20


@click.command("ps")
@click.option("--finished", is_flag=True, help="List the jobs that the agent has kept instead.")
@click.option(
    "--last",
    type=click.IntRange(1),
    metavar="N",
    help=f"With --finished, how many of the latest. The default is {_LAST}.",
)
@spool_option
@listing_format_option
def command(finished: bool, last: int | None, spool: Path | None, format: str) -> None:
    """List the MPI jobs on this node.

    PID is the process to give to `attach --pid` for all of a job's ranks. Without root, only your
    own jobs are seen.

    \b
    Examples:
      sudo mpitrace ps
      mpitrace ps --finished
    """
    if last and not finished:
        raise click.UsageError("--last needs --finished.")
    jobs = _finished_jobs(require_spool(spool), last or _LAST) if finished else running_jobs()
    with results() as out:
        if format == "json":
            click.echo(json.dumps({"format_version": 1, "jobs": jobs}, indent=2), out)
        elif jobs and finished:
            from mpitrace.output.finished import listing

            show_lines(listing(jobs, width_of(out)), out)
        elif jobs:
            show_lines(table(_COLUMNS, [_row(job) for job in jobs], width_of(out)), out)
        else:
            hint = "" if os.geteuid() == 0 else " Other users' jobs need sudo."
            what = "has finished under the agent" if finished else "is running on this node"
            tell(f"No MPI job {what}.{hint}")


def _finished_jobs(spool: Path, count: int) -> list[dict[str, Any]]:
    """The newest first."""
    from mpitrace.agent.history import saved_launches
    from mpitrace.agent.spool import file_name
    from mpitrace.analysis.diagnose import diagnose
    from mpitrace.output.finished import describe
    from mpitrace.output.show import show_warnings
    from mpitrace.profile.file import load

    # An agent that was stopped has left their profiles as if they were over.
    running = {file_name(job["launch"]) for job in running_jobs()}
    launches = [e for e in saved_launches(spool) if not e.is_pending and e.name not in running]
    jobs: list[dict[str, Any]] = []
    for launch in launches[:count]:
        try:
            profile = load(launch.files)
        except ProfileError as error:
            tell(f"Warning: a job was left out: {error.cause}")
            continue
        show_warnings(Profile((), profile.warnings))
        jobs += map(describe, diagnose(profile).jobs)
    if len(launches) > count:
        tell(f"These are the last {count} of {len(launches):,}; --last N shows more.")
    return jobs


_COLUMNS = [
    Column("Job", text=True),
    Column("Launch", text=True, expendable=3),
    Column("PID"),
    Column("User", text=True, expendable=4),
    Column("Ranks here", text=True, expendable=2),
    Column("Size", expendable=1),
    Column("MPI", text=True, expendable=5),
    Column("Command", text=True),
]


def _row(job: dict[str, Any]) -> list[str]:
    numbers = [rank["rank"] for rank in job["ranks"] if rank["rank"] is not None]
    commands = dict.fromkeys(rank["command"] for rank in job["ranks"])
    cells = [
        job["job_id"],
        "same" if job["launch"] == job["job_id"] else job["launch"],
        str(job["pid"] or "?"),
        job["user"],
        run_list(runs(numbers)) or "?",
        str(job["size"] or "?"),
        job["mpi"] or "?",
        ", ".join(commands),
    ]
    return list(map(printable, cells))
