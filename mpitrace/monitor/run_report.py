"""What the collector of a `mpitrace run` shows at the end."""

import contextlib
import os
import sys
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from mpitrace.analysis.totals import missing_ranks
from mpitrace.capture.recorder.folder import has_profile, load_with_tables
from mpitrace.errors import ProfileError
from mpitrace.launch.plan import Plan
from mpitrace.monitor.run_folder import RunFolder
from mpitrace.monitor.run_saver import RunSaver
from mpitrace.output.show import show_profile
from mpitrace.output.streams import tell
from mpitrace.profile.model import Profile
from mpitrace.profile.notes import has_note

_POLL_SECONDS = 0.1
# How long other nodes get to save their ranks.
_GRACE_SECONDS = 2.0


def show_report(
    plan: Plan, saver: RunSaver, profile: Profile, patterns: Sequence[str], has_failed: bool
) -> Profile:
    """Returns the profile with the other nodes' ranks, if it is this node's to show."""
    if not _is_reporter(plan, profile):
        return profile
    if plan.rank and (not profile.jobs or saver.is_shared):
        profile = _whole_launch(saver.folder, plan.rank.launch, profile)
    if any(has_note(rank.notes, "shm_full") for _, rank in profile.each_rank()):
        tell("Warning: /dev/shm is full, so ranks could not be read until they had ended.")
    if profile.jobs and not any(rank.functions for _, rank in profile.each_rank()):
        tell(f"Warning: no function that matches {','.join(patterns) or 'MPI_*'} was called.")
    if profile.jobs or profile.warnings:
        # sys.stderr drops what it cannot write, and --strict has to know.
        fd, encoding = sys.stderr.fileno(), sys.stderr.encoding
        with open(fd, "w", encoding=encoding, errors="backslashreplace", closefd=False) as stream:
            show_profile(profile, stream=stream)
    elif has_failed:
        tell("No MPI rank was recorded, and the command failed: see its own messages.")
    else:
        tell("No MPI rank was recorded. A static program needs `mpitrace link`, or root.")
    return profile


def tell_where(plan: Plan, saver: RunSaver, profile: Profile) -> None:
    # With no folder, `run` has warned at the start.
    if saver.failure and (saver.folder.exists or not saver.place):
        tell("", f"Warning: {saver.failure}")
    is_news = saver.failure or (profile.jobs and _is_reporter(plan, profile))
    if is_news and (places := saver.places()):
        tell("", f"The profile is in {' and '.join(places)}")


def _is_reporter(plan: Plan, profile: Profile) -> bool:
    """Of a launch's nodes, only that of rank 0 shows anything."""
    if not plan.rank:
        return True
    numbers = {plan.rank.rank, *(rank.rank for _, rank in profile.each_rank())}
    return not numbers.isdisjoint((0, None))


def _whole_launch(folder: RunFolder, launch: str, local: Profile) -> Profile:
    """Waits for the other nodes' ranks, for as long as more keep coming."""
    # The command may have started launches of its own, as a script in an `srun --pty` shell does.
    launches = {launch, *(job.launch for job in local.jobs)}

    def saved() -> Profile:
        with contextlib.suppress(ProfileError):
            jobs = load_with_tables(each for each in folder.choices if has_profile(each)).jobs
            return replace(local, jobs=tuple(job for job in jobs if job.launch in launches))
        return local

    profile, changed_at = local, time.monotonic()
    files: set[str] = set()
    while not profile.jobs or any(map(missing_ranks, profile.jobs)):
        if time.monotonic() > changed_at + _GRACE_SECONDS:
            return saved()
        time.sleep(_POLL_SECONDS)
        if files != (files := {name for each in folder.choices for name in _names_in(each)}):
            # Tables take long to read, and their own nodes are about to replace them.
            if not folder.saved_tables():
                profile = saved()
            changed_at = time.monotonic()
    return profile


def _names_in(folder: Path) -> list[str]:
    """Without drafts, which come and go for as long as any node runs."""
    with contextlib.suppress(OSError):
        return [name for name in os.listdir(folder) if not name.startswith(".")]
    return []
