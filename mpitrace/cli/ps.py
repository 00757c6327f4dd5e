"""`mpitrace ps`."""

import json
import os
from typing import Any

import click

from mpitrace.cli._notices import tell
from mpitrace.cli._options import listing_format_option
from mpitrace.cli._output import results, show_lines, width_of
from mpitrace.output.table import Column, table
from mpitrace.output.wording import printable, run_list, runs
from mpitrace.target import procfs
from mpitrace.target.finder import Finder, Target
from mpitrace.target.process import RankProcess, user_name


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


def running_jobs() -> list[dict[str, Any]]:
    launches: dict[str, list[RankProcess]] = {}
    for process in Finder(Target()).poll():
        launches.setdefault(process.identity.launch, []).append(process)
    return [_describe(processes) for _, processes in sorted(launches.items())]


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


def _describe(processes: list[RankProcess]) -> dict[str, Any]:
    processes.sort(key=lambda process: (process.identity.rank or 0, process.pid))
    first = processes[0]
    return {
        "job_id": first.identity.job_id,
        "launch": first.identity.launch,
        "size": first.identity.size,
        "pid": _common_ancestor([process.pid for process in processes]),
        "user": user_name(first.uid),
        "mpi": first.image.mpi,
        "ranks": [
            {"rank": process.identity.rank, "pid": process.pid, "command": process.command}
            for process in processes
        ],
    }


def _common_ancestor(pids: list[int]) -> int | None:
    lines = [[pid, *(stat.key.pid for stat in procfs.ancestors(pid))] for pid in pids]
    return next((pid for pid in lines[0] if all(pid in line for line in lines)), None)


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
