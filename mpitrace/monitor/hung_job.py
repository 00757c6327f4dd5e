"""The job that `run --hang-timeout` may end, as its nodes have just saved it."""

import contextlib
import shlex
import sys
from collections.abc import Collection, Mapping
from dataclasses import replace

from mpitrace.analysis.diagnose import diagnose
from mpitrace.analysis.stall import unseen_count
from mpitrace.analysis.totals import missing_ranks
from mpitrace.capture.recorder import shm
from mpitrace.capture.recorder.evidence import with_evidence
from mpitrace.capture.recorder.folder import read_tables
from mpitrace.errors import ProfileError
from mpitrace.monitor.hang_policy import is_beyond_help
from mpitrace.monitor.news import News
from mpitrace.monitor.run_folder import RunFolder
from mpitrace.output.file import save
from mpitrace.output.streams import show_lines, tell, width_of
from mpitrace.output.verdict import verdict_text
from mpitrace.output.wording import plural, run_list
from mpitrace.profile.file import load_found
from mpitrace.profile.model import Job, Profile, Rank
from mpitrace.profile.notes import Note


class HungJob:
    """The launches that still run. `unheard` says which of their ranks no fresh news covers."""

    def __init__(self, folder: RunFolder, fresh: Mapping[str, News], named: Collection[str]):
        self._folder = folder
        stale = {f"{name}{shm.NODE_SUFFIX}" for name in named if name not in fresh}
        tables = read_tables([path for path in folder.saved_tables() if path.name not in stale])
        # Under a launcher, a node whose ranks have all ended has a profile in place of its tables.
        collected = [job for each in load_found(folder.profiles()) for job in each.jobs]
        jobs = tuple(_with_ended(job, collected) for job in tables.jobs if _running(job))
        self._profile = with_evidence(Profile(jobs), folder.evidence())
        self.unheard = _unheard(jobs, sum(each.running_ranks for each in fresh.values()))

    def is_proved(self) -> bool:
        return not self.unheard and all(map(is_beyond_help, diagnose(self._profile).jobs))

    def save_and_show(self, timeout: float, is_due: bool) -> None:
        jobs = (replace(job, ranks=tuple(map(_timed_out, job.ranks))) for job in self._profile.jobs)
        profile = Profile(tuple(jobs))
        name = f"{shm.file_stem(self._folder.run)}.timeout{shm.EVIDENCE_SUFFIX}"
        where = []
        for folder in self._folder.choices:
            # Failing that, the folder still has each node's own evidence.
            with contextlib.suppress(ProfileError):
                save(profile, folder / name, new_mode=0o600)
                where = [f"`mpitrace diagnose {shlex.quote(str(folder))}` shows this again."]
                break
        why = f"no rank has made progress for {timeout:g} s" if is_due else "it cannot go on"
        tell("", f"mpitrace --hang-timeout is ending the job: {why}.")
        lines = verdict_text(diagnose(profile), width_of(sys.stderr), sys.stderr.isatty())
        show_lines(lines, sys.stderr)
        tell(*where, "")


def _running(job: Job) -> int:
    return sum(rank.state == "running" for rank in job.ranks)


def _with_ended(job: Job, collected: Collection[Job]) -> Job:
    parts = (each for each in collected if each.launch == job.launch)
    ranks = {rank.label: rank for part in parts for rank in part.ranks if rank.ending}
    ranks |= {rank.label: rank for rank in job.ranks}
    return replace(job, ranks=tuple(sorted(ranks.values(), key=lambda rank: rank.rank or 0)))


def _unheard(jobs: Collection[Job], covered: int) -> str | None:
    for job in jobs:
        if unseen := unseen_count(job):
            which = f" ({run_list(missing)})" if (missing := missing_ranks(job)) else ""
            return (
                f"no news of {plural(unseen, 'rank')}{which}: not yet in MPI, not recorded, or on "
                "a node that does not write to the folder"
            )
    if not jobs or sum(map(_running, jobs)) != covered:
        return "no news of some ranks, whose node may be unable to write to the folder"
    return None


def _timed_out(rank: Rank) -> Rank:
    if rank.state != "running":
        return rank
    notes = (*(each for each in rank.notes if each.code != "still_running"), Note("timed_out"))
    return replace(rank, notes=notes).in_state("died")
