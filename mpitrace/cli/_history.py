"""How `ps`, `report` and `diagnose` get at the profiles that the agent has kept."""

import os
from pathlib import Path

import click

from mpitrace.cli._config import AGENT_CONFIG, DEFAULT_SPOOL, read_settings
from mpitrace.cli._options import NamedPath
from mpitrace.errors import MpitraceError, TargetError
from mpitrace.output.streams import tell
from mpitrace.output.wording import plural

spool_option = click.option(
    "--spool",
    type=NamedPath(),
    metavar="DIR",
    envvar="MPITRACE_SPOOL",
    show_envvar=True,
    help="Where the agent keeps finished jobs, if not where its configuration file says.",
)


def agents_spool(given: Path | None) -> Path:
    config = Path(os.environ.get("MPITRACE_CONFIG") or AGENT_CONFIG)
    if given or not os.access(config, os.R_OK):
        return given or DEFAULT_SPOOL
    return Path(os.path.expanduser(str(read_settings(config).get("spool", DEFAULT_SPOOL))))


def require_spool(given: Path | None) -> Path:
    from mpitrace.agent.history import spools

    if not spools(spool := agents_spool(given)):
        raise MpitraceError(
            f"there is no history of jobs here: the agent's spool, {spool}, does not exist.",
            "Run the command on a node whose agent traced the job, or name its spool with --spool.",
        )
    return spool


def saved_files(job: str, given: Path | None) -> tuple[str, ...]:
    """Of a job that is over, or as far as it has come."""
    from mpitrace.agent.history import launches_of

    spool = require_spool(given)
    if not (launches := launches_of(spool, job)):
        whose = "" if os.geteuid() == 0 else " of yours"
        raise TargetError(
            f"{spool} has no job {job}{whose}.",
            "`mpitrace ps --finished` lists the jobs there. The oldest make way for new ones.",
        )
    files = tuple(str(path) for each in launches for path in each.files)
    state = "saved so far" if any(each.is_pending for each in launches) else "kept"
    tell(f"Reading {plural(len(files), 'profile')} that the agent has {state} in {spool}.")
    return files


def files_if_finished(job: str, given: Path | None) -> tuple[str, ...]:
    """Empty unless the agent has kept the job, and it runs neither here nor under Slurm."""
    from mpitrace.agent.history import launches_of
    from mpitrace.cluster import allocation
    from mpitrace.target.finder import Finder, Target

    try:
        launches = launches_of(agents_spool(given), job)
    except MpitraceError as error:
        # A running job can be looked at all the same.
        tell(f"Warning: the agent's history was not searched: {error.cause}")
        return ()
    if not launches or Finder(Target(job=job)).poll():
        return ()
    # A step can be over while its job runs on.
    is_finished_step = "." in job and not launches[0].is_pending
    return saved_files(job, given) if is_finished_step or not allocation.is_running(job) else ()
