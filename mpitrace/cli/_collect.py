"""The process that watches a `mpitrace run`: it serves the metrics, saves and reports.

It has a session of its own, so it outlives a launcher that kills the job's process groups, and
nothing that goes wrong in it can touch the job.
"""

import contextlib
import os
import resource
import select
import socket
import sys
import time
from dataclasses import dataclass, replace
from typing import Protocol

import click

from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.native import shm
from mpitrace.capture.native.dormant import DormantCollector
from mpitrace.capture.native.folder import load_with_tables
from mpitrace.cli._output import Address, metrics_server, show_profile
from mpitrace.cli._plan import FAILED, NEVER_STARTED, READY, REFUSED, Plan, file_name
from mpitrace.cli._strict import refuse_gaps
from mpitrace.errors import MpitraceError, ProfileError
from mpitrace.profile.file import save
from mpitrace.profile.model import Profile
from mpitrace.profile.summary import missing_ranks
from mpitrace.profile.wording import printable

_POLL_SECONDS = 0.1
_HISTORY_SECONDS = 1.0
# How long ranks get to end after the command has, and other nodes to save theirs.
_GRACE_SECONDS = 2.0
_UNTRACED = (
    "Warning: the job runs untraced. Its MPI library is static, and {0.cause}\n"
    "Relink the program with `mpitrace link -- mpicc ...`, which needs no root."
)


class Source(Protocol):
    @property
    def is_awake(self) -> bool: ...

    @property
    def has_live_ranks(self) -> bool: ...

    def poll(self) -> None: ...

    def snapshot(self, max_age: float = 0.0) -> Profile: ...

    def final_snapshot(self) -> Profile: ...

    def close(self) -> None: ...


@dataclass(frozen=True, slots=True)
class Task:
    plan: Plan
    options: CaptureOptions
    listen: Address | None
    # For BPF, the socket at which ranks wait.
    gate: socket.socket | None
    can_save: bool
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
        with contextlib.suppress(OSError):
            line.send(READY)

        _follow(source, until=line)
        word = _hear(line)
        if word == NEVER_STARTED:
            return
        _follow(source, seconds=_GRACE_SECONDS)
        # The job may go on: other ranks beside this one, or all of it if `run` was killed.
        if source.has_live_ranks and (task.plan.rank or not word):
            _save(task, source)
            line.close()
            _follow(source)
        profile = _save(task, source)
        with contextlib.suppress(MpitraceError, OSError):
            reported = _report(task, profile, has_failed=word == FAILED)
            if task.strict and reported:
                _be_strict(reported, line)


def _start(task: Task, stack: contextlib.ExitStack) -> Source:
    stack.callback(shm.give_up, task.plan.name)
    # Each rank's table stays open.
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    source: Source
    if task.gate:
        from mpitrace.capture.native.gate import GatedSession

        source = GatedSession(task.gate, task.plan.root, task.options, _say)
    else:
        source = DormantCollector(task.plan.name, task.options.functions)
    stack.callback(source.close)
    shm.sweep()

    try:
        stack.enter_context(metrics_server(task.listen, source.snapshot))
    except MpitraceError as error:
        # Under a launcher, the job has started on other nodes whatever happens here.
        if task.plan.rank is None:
            raise
        _say(f"Warning: {error}")
    return source


def _follow(source: Source, until: socket.socket | None = None, seconds: float = 1e18) -> None:
    """Polls until there is word on the line or, without one, until no rank is left."""
    deadline = time.monotonic() + seconds
    while True:
        source.poll()
        if time.monotonic() > deadline or not (until or source.has_live_ranks):
            return
        if source.is_awake:
            source.snapshot(max_age=_HISTORY_SECONDS)
        if select.select([until] if until else [], [], [], _POLL_SECONDS)[0]:
            return


def _hear(line: socket.socket) -> bytes:
    with contextlib.suppress(OSError):
        return line.recv(1)
    return b""


def _save(task: Task, source: Source) -> Profile:
    """Replaces the tables that this process has read by one profile in the folder."""
    plan = task.plan
    tables = shm.saved_tables(plan.folder, plan.name)
    collected = []
    if isinstance(source, DormantCollector):
        collector = source.awake()
        collector.poll()
        # Under a launcher, each node collects its own.
        if plan.rank is None:
            collector.add_saved(tables)
        collected = list(filter(collector.has_collected, tables))
    profile = source.final_snapshot()
    if profile.jobs and task.can_save:
        name = f"{file_name(socket.gethostname())}-{plan.name[:8]}-{os.getpid()}.json"
        try:
            save(profile, plan.folder / name)
        except ProfileError as error:
            return replace(profile, warnings=(*profile.warnings, error.cause))
        for table in collected:
            shm.remove(table)
    return profile


def _report(task: Task, profile: Profile, has_failed: bool) -> Profile | None:
    """Returns what it showed. Of a launch's nodes, only that of rank 0 shows anything."""
    plan = task.plan
    if plan.rank:
        numbers = {plan.rank.rank, *(rank.rank for _, rank in profile.each_rank())}
        if numbers.isdisjoint((0, None)):
            return None
        if task.can_save:
            profile = _whole_launch(plan, plan.rank.launch, profile)
    if any(shm.FULL_NOTE in rank.notes for _, rank in profile.each_rank()):
        _say("Warning: /dev/shm is full, so ranks could not be read until they had ended.")
    if profile.jobs and not any(rank.functions for _, rank in profile.each_rank()):
        patterns = printable(",".join(task.options.functions) or "MPI_*")
        _say(f"Warning: no function that matches {patterns} was called.")
    if profile.jobs or profile.warnings:
        show_profile(profile, stream=sys.stderr)
    elif has_failed:
        _say("No MPI rank was recorded, and the command failed: see its own messages.")
    else:
        _say("No MPI rank was recorded. A static program needs `mpitrace link`, or root.")
    if profile.jobs and task.can_save and any(plan.folder.iterdir()):
        _say(f"\nThe profile is in {printable(str(plan.folder))}")
    return profile


def _be_strict(profile: Profile, line: socket.socket) -> None:
    try:
        refuse_gaps(profile)
    except MpitraceError as error:
        _say(f"Error: {error}")
        line.send(REFUSED)


def _whole_launch(plan: Plan, launch: str, local: Profile) -> Profile:
    """Waits for the other nodes' ranks, for as long as more keep coming."""
    # The command may have started launches of its own, as a script in an `srun --pty` shell does.
    launches = {launch, *(job.launch for job in local.jobs)}

    def saved() -> Profile:
        with contextlib.suppress(ProfileError):
            jobs = load_with_tables([plan.folder]).jobs
            return replace(local, jobs=tuple(job for job in jobs if job.launch in launches))
        return local

    profile, changed_at = local, time.monotonic()
    files: set[str] = set()
    while not profile.jobs or any(map(missing_ranks, profile.jobs)):
        if time.monotonic() > changed_at + _GRACE_SECONDS:
            return saved()
        time.sleep(_POLL_SECONDS)
        if files != (files := set(os.listdir(plan.folder))):
            # Tables take long to read, and their own nodes are about to replace them.
            if not shm.saved_tables(plan.folder, plan.name):
                profile = saved()
            changed_at = time.monotonic()
    return profile


def _say(message: str) -> None:
    with contextlib.suppress(OSError):
        click.echo(message, err=True)
