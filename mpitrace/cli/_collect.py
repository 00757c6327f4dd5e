"""The process that watches a `mpitrace run`: it serves the metrics, saves and reports.

It has a session of its own, so it outlives a launcher that kills the job's process groups, and
nothing that goes wrong in it can touch the job.
"""

import contextlib
import os
import resource
import socket
import sys
import time
from dataclasses import dataclass, replace
from pathlib import Path

import click

from mpitrace.analysis.totals import missing_ranks
from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.recorder import shm
from mpitrace.capture.recorder.dormant import DormantCollector
from mpitrace.capture.recorder.folder import has_profile, load_with_tables
from mpitrace.cli._follow import Follower, Source
from mpitrace.cli._plan import FAILED, NEVER_STARTED, PASSED, READY, SAVED, Plan
from mpitrace.cli._save import Saving
from mpitrace.errors import MpitraceError, ProfileError
from mpitrace.monitor.metrics import Address, metrics_server
from mpitrace.output.show import refuse_gaps, show_profile
from mpitrace.profile.model import Profile
from mpitrace.profile.notes import has_note
from mpitrace.text import printable

_POLL_SECONDS = 0.1
# How long ranks get to end after the command has, and other nodes to save theirs.
_GRACE_SECONDS = 2.0
_UNTRACED = (
    "Warning: the job runs untraced. Its MPI library is static, and {0.cause}\n"
    "Relink the program with `mpitrace link -- mpicc ...`, which needs no root."
)


@dataclass(frozen=True, slots=True)
class Task:
    plan: Plan
    options: CaptureOptions
    listen: Address | None
    # For BPF, the socket at which ranks wait.
    gate: socket.socket | None
    has_folder: bool
    # Whether the job starts all the same if it cannot be traced.
    runs_untraced: bool
    strict: bool = False


def collect(task: Task, line: socket.socket) -> None:
    """Says READY on the line once it is set up, and closes it when `run` may exit."""
    with contextlib.ExitStack() as stack:
        try:
            source = _start(task, stack)
        except MpitraceError as error:
            _say(_UNTRACED.format(error) if task.runs_untraced else f"Error: {error}")
            return
        _tell(line, READY)

        follower = Follower(task.plan, source, _say)
        follower.follow(until=line)
        word = _hear(line)
        if word == NEVER_STARTED:
            return
        follower.follow(seconds=_GRACE_SECONDS)
        # The job may go on: other ranks beside this one, or all of it if `run` was killed.
        if source.has_live_ranks and (task.plan.rank or not word):
            _judge(task, follower, follower.save(), line)
            line.close()
            follower.follow()
        profile = follower.save()
        _tell(line, SAVED)
        try:
            profile = _report(task, profile, follower.saving, has_failed=word == FAILED)
        except (MpitraceError, OSError) as error:
            _say(f"Error: the report could not be shown: {error}")
        else:
            _judge(task, follower, profile, line)
        finally:
            _say_where(task, profile, follower.saving)


def _start(task: Task, stack: contextlib.ExitStack) -> Source:
    stack.callback(shm.give_up, task.plan.name)
    # Each rank's table stays open.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    source: Source
    if task.gate:
        from mpitrace.capture.recorder.gate import GatedSession

        source = GatedSession(task.gate, task.plan.root, task.options, _say)
    else:
        source = DormantCollector(task.plan.name, task.options.functions)
    stack.callback(source.close)

    try:
        stack.enter_context(metrics_server(task.listen, source.snapshot))
    except MpitraceError as error:
        # Under a launcher, the job has started on other nodes whatever happens here.
        if task.plan.rank is None:
            raise
        _say(f"Warning: {error}")
    return source


def _tell(line: socket.socket, word: bytes) -> None:
    with contextlib.suppress(OSError):
        line.send(word)


def _hear(line: socket.socket) -> bytes:
    with contextlib.suppress(OSError):
        return line.recv(1)
    return b""


def _is_reporter(plan: Plan, profile: Profile) -> bool:
    """Of a launch's nodes, only that of rank 0 shows anything."""
    if not plan.rank:
        return True
    numbers = {plan.rank.rank, *(rank.rank for _, rank in profile.each_rank())}
    return not numbers.isdisjoint((0, None))


def _report(task: Task, profile: Profile, saving: Saving, has_failed: bool) -> Profile:
    """Returns the profile with the other nodes' ranks, if it is this node's to show."""
    plan = task.plan
    if not _is_reporter(plan, profile):
        return profile
    if plan.rank and (not profile.jobs or saving.is_shared):
        profile = _whole_launch(plan, plan.rank.launch, profile)
    if any(has_note(rank.notes, "shm_full") for _, rank in profile.each_rank()):
        _say("Warning: /dev/shm is full, so ranks could not be read until they had ended.")
    if profile.jobs and not any(rank.functions for _, rank in profile.each_rank()):
        patterns = printable(",".join(task.options.functions) or "MPI_*")
        _say(f"Warning: no function that matches {patterns} was called.")
    if profile.jobs or profile.warnings:
        # sys.stderr drops what it cannot write, and --strict has to know.
        fd, encoding = sys.stderr.fileno(), sys.stderr.encoding
        with open(fd, "w", encoding=encoding, errors="backslashreplace", closefd=False) as stream:
            show_profile(profile, stream=stream)
    elif has_failed:
        _say("No MPI rank was recorded, and the command failed: see its own messages.")
    else:
        _say("No MPI rank was recorded. A static program needs `mpitrace link`, or root.")
    return profile


def _say_where(task: Task, profile: Profile, saving: Saving) -> None:
    # With no folder, `run` has warned at the start.
    if saving.failure and (task.has_folder or not saving.place):
        _say(f"\nWarning: {printable(saving.failure)}")
    is_news = saving.failure or (profile.jobs and _is_reporter(task.plan, profile))
    if is_news and (places := saving.places()):
        _say(f"\nThe profile is in {printable(' and '.join(places))}")


def _judge(task: Task, follower: Follower, profile: Profile, line: socket.socket) -> None:
    """With --strict, `run` fails unless it has heard PASSED."""
    try:
        if task.strict and not follower.has_failed:
            refuse_gaps(profile)
            _tell(line, PASSED)
    except MpitraceError as error:
        _say(f"Error: {error}")


def _whole_launch(plan: Plan, launch: str, local: Profile) -> Profile:
    """Waits for the other nodes' ranks, for as long as more keep coming."""
    # The command may have started launches of its own, as a script in an `srun --pty` shell does.
    launches = {launch, *(job.launch for job in local.jobs)}

    def saved() -> Profile:
        with contextlib.suppress(ProfileError):
            jobs = load_with_tables(each for each in plan.folders if has_profile(each)).jobs
            return replace(local, jobs=tuple(job for job in jobs if job.launch in launches))
        return local

    profile, changed_at = local, time.monotonic()
    files: set[str] = set()
    while not profile.jobs or any(map(missing_ranks, profile.jobs)):
        if time.monotonic() > changed_at + _GRACE_SECONDS:
            return saved()
        time.sleep(_POLL_SECONDS)
        if files != (files := {name for folder in plan.folders for name in _names_in(folder)}):
            # Tables take long to read, and their own nodes are about to replace them.
            if not plan.saved_tables():
                profile = saved()
            changed_at = time.monotonic()
    return profile


def _names_in(folder: Path) -> list[str]:
    """Without drafts, which come and go for as long as any node runs."""
    with contextlib.suppress(OSError):
        return [name for name in os.listdir(folder) if not name.startswith(".")]
    return []


def _say(message: str) -> None:
    with contextlib.suppress(OSError):
        click.echo(message, err=True)
