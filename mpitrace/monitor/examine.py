"""Watches a live job for `diagnose`: one that runs already, or one that it starts and ends."""

import contextlib
import math
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from mpitrace.analysis.policy import OVERTIME_SECONDS
from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.processes import AUTO, Processes
from mpitrace.capture.recorder import shm
from mpitrace.capture.session import Session
from mpitrace.errors import InternalError
from mpitrace.launch import preload
from mpitrace.launch.channel import Command
from mpitrace.launch.launch import Launch
from mpitrace.launch.supervisor import original_environment
from mpitrace.monitor.autosave import Autosaver
from mpitrace.monitor.evidence import Evidence
from mpitrace.monitor.hang_policy import HangPolicy
from mpitrace.monitor.running import announce, begin, require_ranks
from mpitrace.monitor.watch import Observer, watch
from mpitrace.output.streams import tell
from mpitrace.profile.model import Profile
from mpitrace.target import procfs
from mpitrace.target.finder import Finder, Target

_UNWATCHED_POLL_SECONDS = 0.05


def examine(
    target: Target,
    options: CaptureOptions,
    stop: threading.Event,
    duration: float | None,
    output: Autosaver,
    is_ours: bool = False,
) -> tuple[Profile, InternalError | None]:
    """Returns the profile with its evidence, and the fault that cut it short, if any.

    `duration` counts from the first rank. A target that `is_ours` is a command that we started,
    which may take long to have a rank, and may launch more than once.
    """
    finder = Finder(target)
    with Session(Processes(finder, replace(options, hot_functions=True), AUTO, tell)) as session:
        patience = math.inf if is_ours else begin(session)
        if not session.has_seen_ranks:
            if not is_ours:
                tell("Waiting for the first rank. Press Ctrl-C to give up.")
            _await_rank(
                session, stop, patience if target.pids else min(patience, duration or math.inf)
            )
        announce(session, duration)
        seconds = duration or math.inf
        deadline = time.monotonic() + seconds
        with contextlib.closing(Evidence(session, duration)) as evidence:
            policy = HangPolicy(evidence)

            def is_over() -> bool:
                # After a fault, some ranks' figures would stand still while the others' go on.
                if stop.is_set() or session.fault or evidence.is_complete or policy.is_proved:
                    return True
                return not session.live_ranks and (not is_ours or finder.roots_have_ended())

            observers: list[Observer] = [] if duration else [policy.observe]
            observers += [lambda: output.poll(evidence.so_far), evidence.observe]
            watch(session, observers, is_over, seconds + OVERTIME_SECONDS)
            profile = evidence.final()
            session.close_soon()
            output.finish(profile)
    if session.fault and is_ours:
        # Our job is ended on our return, and a fault of ours is no reason for that.
        tell(f"Warning: {session.fault.cause} The job runs on, unwatched.")
        while not (stop.is_set() or finder.roots_have_ended() or time.monotonic() > deadline):
            time.sleep(_UNWATCHED_POLL_SECONDS)
    return profile, session.fault


def examine_command(
    words: Sequence[str],
    options: CaptureOptions,
    stop: threading.Event,
    duration: float | None,
    output: Autosaver,
) -> tuple[Profile, InternalError | None]:
    """The ranks record their own calls, which needs no root."""
    results = []

    def watcher(command: Command) -> None:
        assert command.pid
        key = procfs.read_stat(command.pid).key
        when = f"after {duration:g} s" if duration else "on proof that it cannot go on"
        tell(f"Started process {key.pid}. It will be ended {when}, or on Ctrl-C.")
        try:
            results.append(examine(Target((key.pid,)), options, stop, duration, output, True))
        finally:
            if is_running := procfs.is_running(key):
                tell(f"Ending the job that diagnose started (process {key.pid}).")
            command.end()
            if command.status and not is_running:
                tell(f"The command ended with status {command.status}.")
            shm.sweep()

    job = preload.with_recorder(
        words, original_environment(), shm.SITE, None, options.functions, options.messages
    )
    # In a session of its own, so that Ctrl-C gets a verdict on the job as it was.
    outcome = Launch(*job, own_session=True, stdout_to_stderr=True).run(watcher)
    if not outcome.has_started:
        sys.exit(outcome.status)
    return results[0]


def _await_rank(session: Session[Processes], stop: threading.Event, patience: float) -> None:
    def is_over() -> bool:
        has_news = session.has_seen_ranks or session.last_failure
        return bool(has_news) or stop.is_set() or session.source.finder.roots_have_ended()

    watch(session, [], is_over, patience)
    require_ranks(session)
