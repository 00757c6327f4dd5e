"""Keeps a process from taking another user's job id, which is only a variable that it has set."""

import re
import time
from dataclasses import replace

from mpitrace.agent.slurm_proof import is_daemon, leader_of, slurm_job
from mpitrace.target import procfs
from mpitrace.target.process import Identity, RankProcess

_SLURM_NAME = re.compile(r"(\d+)(\.\d+(-restart\d+)?)?")
# No claimed name may pose as one that is made here.
_MARK = re.compile(r"~(?=\d+$)")
_LOOK_FOR_SLURM_SECONDS = 5.0
_REMEMBERED_JOBS = 4096


class Ownership:
    """A name that its user has no right to gets `~UID` added."""

    def __init__(self) -> None:
        self._holders: dict[str, int] = {}
        self._has_slurm = False
        self._looked_at = float("-inf")

    def rename(self, rank: RankProcess) -> Identity:
        claimed, uid = rank.identity, rank.uid
        job_id, launch = (_MARK.sub("%7E", name) for name in (claimed.job_id, claimed.launch))
        proven = slurm_job(rank.pid)
        if proven and proven != job_id and _SLURM_NAME.fullmatch(job_id):
            proven = leader_of(proven)
        if proven:
            job_id = proven
        elif self._is_slurms(job_id, uid) or self._holders.get(job_id, uid) != uid:
            job_id = f"{job_id}~{uid}"
        if claimed.launch == claimed.job_id and not proven:
            launch = job_id
        elif launch.partition(".")[0] != proven and self._is_slurms(launch, uid):
            launch = f"{launch}~{uid}"
        self._hold(job_id, uid)
        return replace(claimed, job_id=job_id, launch=launch)

    def _hold(self, job_id: str, uid: int) -> None:
        self._holders.pop(job_id, None)
        self._holders[job_id] = uid
        if len(self._holders) > _REMEMBERED_JOBS:
            del self._holders[next(iter(self._holders))]

    def _is_slurms(self, name: str, uid: int) -> bool:
        """Whether only Slurm may give out this name."""
        if uid == 0 or not _SLURM_NAME.fullmatch(name):
            return False
        if not self._has_slurm and time.monotonic() - self._looked_at > _LOOK_FOR_SLURM_SECONDS:
            self._has_slurm = any(is_daemon(pid, "slurmd") for pid in procfs.all_pids())
            self._looked_at = time.monotonic()
        return self._has_slurm
