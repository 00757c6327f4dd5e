"""`mpitrace ps`."""

import json
import os
from typing import Any

import click

from mpitrace.cli._options import listing_format_option
from mpitrace.output.streams import results, show_lines, tell, width_of
from mpitrace.output.table import Column, table
from mpitrace.output.wording import printable, run_list, runs
from mpitrace.target.listing import running_jobs


@click.command("ps")
@listing_format_option
def command(format: str) -> None:
    """List the MPI jobs on this node.

    PID is the process to give to `attach --pid` for all of a job's ranks. Without root, only your
    own jobs are seen.

    \b
    Example:
      sudo mpitrace ps
    """
    jobs = running_jobs()
    with results() as out:
        if format == "json":
            click.echo(json.dumps({"format_version": 1, "jobs": jobs}, indent=2), out)
        elif jobs:
            show_lines(table(_COLUMNS, [_row(job) for job in jobs], width_of(out)), out)
        else:
            hint = "" if os.geteuid() == 0 else " Other users' jobs need sudo."
            tell(f"No MPI job is running on this node.{hint}")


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
