"""Which job Slurm itself has put a process in, from what no user can change."""

import contextlib
import os
import re
from functools import lru_cache

from mpitrace.target import procfs, squeue

_STEP_TITLE = re.compile(r"slurmstepd: \[(\d+)\.")
# From the top, since users can make groups of any name further down. CgroupSlice chooses the
# slice. From Slurm 26.05, a job's group is named after its SLUID, which does not give its id.
_JOB_GROUP = re.compile(
    r"^\d+:[^:\n]*:/(?:slurm[^/\n]*/uid_\d+"
    r"|(?!user\.slice/)(?:[^/\n]+\.slice/)+(?:[^/\n]+_)?slurmstepd\.scope)"
    r"/(?:job_(?P<id>\d+)|(?P<sluid>s[0-9A-Z]{13}))(?:/|$)",
    re.MULTILINE,
)
# The agent serves no other job meanwhile.
_QUERY_SECONDS = 3.0
_REMEMBERED_JOBS = 256


def slurm_job(pid: int) -> str | None:
    """In a heterogeneous job, this is the id of the component."""
    with contextlib.suppress(OSError):
        for ancestor in procfs.ancestors(pid):
            if job := _job_of_step_daemon(ancestor.key.pid):
                return job
        return job_of_groups(procfs.read_text(pid, "cgroup"))
    return None


def job_of_groups(listing: str) -> str | None:
    """Also for a process that pam_slurm_adopt has taken in, or that has left its parent."""
    group = _JOB_GROUP.search(listing)
    return group and (group["id"] or _job_of_sluid(group["sluid"]))


@lru_cache(maxsize=_REMEMBERED_JOBS)
def leader_of(job: str) -> str:
    """The job itself, unless it is a component of a heterogeneous one. Only slurmctld can tell."""
    rows = squeue.rows_of(job, _slurmds_variables(), _QUERY_SECONDS)
    names = (row.name for row in rows if row.job_id == job and row.het_group)
    return squeue.without_component(next(names, job))


def is_daemon(pid: int, program: str) -> bool:
    """By its file, since a user chooses the name and the arguments even of `su`."""
    with contextlib.suppress(OSError):
        if procfs.status_number(pid, "Uid") == 0:
            # Debian's are slurmd-wlm and slurmstepd-wlm.
            return os.path.basename(_program(pid)).partition("-")[0] == program
    return False


def _job_of_step_daemon(pid: int) -> str | None:
    title = is_daemon(pid, "slurmstepd") and _STEP_TITLE.match(procfs.read_text(pid, "cmdline"))
    return title[1] if title else None


def _job_of_sluid(sluid: str) -> str | None:
    """Each step's slurmstepd is in the job's group too."""
    for pid in procfs.all_pids():
        with contextlib.suppress(OSError):
            job = _job_of_step_daemon(pid)
            group = job and _JOB_GROUP.search(procfs.read_text(pid, "cgroup"))
            if group and group["sluid"] == sluid:
                return job
    return None


def _slurmds_variables() -> dict[str, str]:
    """For the squeue and the cluster of this node's slurmd, which a service is not told of."""
    for pid in procfs.all_pids():
        with contextlib.suppress(OSError):
            if is_daemon(pid, "slurmd"):
                prefix = os.path.dirname(os.path.dirname(_program(pid)))
                conf = procfs.read_environment(pid).get("SLURM_CONF")
                path = f"{prefix}/bin:{os.environ.get('PATH', os.defpath)}"
                return {"PATH": path, **({"SLURM_CONF": conf} if conf else {})}
    return {}


def _program(pid: int) -> str:
    return os.readlink(f"/proc/{pid}/exe").removesuffix(" (deleted)")
