"""Watches a live job for `diagnose`: one that runs already, or one that it starts and ends."""

import contextlib
import math
import sys
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass

from mpitrace.analysis.policy import OVERTIME_SECONDS
from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.processes import AUTO, Processes
from mpitrace.capture.recorder import shm
from mpitrace.capture.session import Session
from mpitrace.errors import InternalError, MpitraceError
from mpitrace.launch.channel import Command
from mpitrace.launch.launch import Launch
from mpitrace.launch.preload import with_recorder
from mpitrace.launch.supervisor import original_environment
from mpitrace.monitor.autosave import Autosaver
from mpitrace.monitor.hang_policy import HangPolicy
from mpitrace.monitor.running import announce, begin, require_ranks
from mpitrace.monitor.snapshots import Snapshots
from mpitrace.monitor.watch import Observer, watch
from mpitrace.output.streams import tell
from mpitrace.profile.model import Profile
from mpitrace.target import procfs
from mpitrace.target.finder import Finder, Target
from mpitrace.target.process import ProcessKey

_UNWATCHED_POLL_SECONDS = 0.05


@dataclass
class Examination:
    """`duration` counts from the first rank. Check `fault` once the profile has been shown."""

    options: CaptureOptions
    stop: threading.Event
    duration: float | None
    output: Autosaver
    # Whether proof of a hang cuts the watch short.
    seeks_proof: bool = False
    fault: InternalError | None = None
    # When a job of ours may be ended, by `time.monotonic`. None until it is watched.
    _ends_at: float | None = None

    def of_target(self, target: Target, is_ours: bool = False) -> Profile:
        """A command that `is_ours` may take long to have a rank, and may launch more than once."""
        finder, stop, seconds = Finder(target), self.stop, self.duration or math.inf
        with Session(Processes(finder, self.options, AUTO, tell)) as session:
            patience = math.inf if is_ours else begin(session)
            if not session.has_seen_ranks:
                if not is_ours:
                    tell("Waiting for the first rank. Press Ctrl-C to give up.")
                _await_rank(session, stop, patience if target.pids else min(patience, seconds))
            announce(session, self.duration)
            self._ends_at = time.monotonic() + seconds
            profile = self._watch(session, may_launch_again=is_ours)
        self.fault = session.fault
        return profile

    def of_command(self, words: Sequence[str]) -> Profile:
        """The ranks record their own calls, which needs no root."""
        profiles: list[Profile] = []
        functions, messages = self.options.functions, self.options.messages
        environment = original_environment()
        if self.options.overhead is None:
            environment = {**environment, "MPITRACE_TIME_ALL": "1"}
        job = with_recorder(words, environment, shm.SITE, None, functions, messages)
        # In a session of its own, so that Ctrl-C gets a verdict on the job as it was.
        launch = Launch(*job, own_session=True, stdout_to_stderr=True)
        outcome = launch.run(lambda command: profiles.append(self._watch_then_end(command)))
        if not outcome.has_started:
            sys.exit(outcome.status)
        return profiles[0]

    def _watch_then_end(self, command: Command) -> Profile:
        assert command.pid
        key = procfs.read_stat(command.pid).key
        when = f"after {self.duration:g} s" if self.duration else "on proof that it cannot go on"
        tell(f"Started process {key.pid}. It will be ended {when}, or on Ctrl-C.")
        failure: Exception | None = None
        try:
            return self.of_target(Target((key.pid,)), is_ours=True)
        except Exception as error:
            failure = error
            raise
        finally:
            self._let_run(key, failure or self.fault)
            if is_running := procfs.is_running(key):
                tell(f"Ending the job that diagnose started (process {key.pid}).")
            command.end()
            if command.status and not is_running:
                tell(f"The command ended with status {command.status}.")
            shm.sweep()

    def _let_run(self, key: ProcessKey, failure: Exception | None) -> None:
        """Waits until the job is over or may be ended. No failure of ours is a reason to end it."""
        ends_at = self._ends_at or time.monotonic() + (self.duration or math.inf)
        while procfs.is_running(key) and not self.stop.is_set() and time.monotonic() < ends_at:
            if failure:
                cause = failure.cause if isinstance(failure, MpitraceError) else f"{failure!r}."
                tell(f"Warning: {cause} The job runs on, unwatched.")
                failure = None
            time.sleep(_UNWATCHED_POLL_SECONDS)

    def _watch(self, session: Session[Processes], may_launch_again: bool) -> Profile:
        def is_over() -> bool:
            # After a fault, some ranks' figures would stand still while the others' go on.
            if self.stop.is_set() or session.fault or snapshots.is_complete or policy.is_proved:
                return True
            may_go_on = may_launch_again and not session.source.finder.roots_have_ended()
            return not (session.live_ranks or may_go_on)

        with contextlib.closing(Snapshots(session, self.duration, self.seeks_proof)) as snapshots:
            policy = HangPolicy(snapshots, announces=not self.duration)
            observers: list[Observer] = [policy.observe] if self.seeks_proof else []
            observers += [lambda: self.output.poll(snapshots.so_far), snapshots.observe]
            longest = self.duration and self.duration + OVERTIME_SECONDS
            watch(session, observers, is_over, longest, snapshots.wait)
            if policy.is_proved:
                self._ends_at = time.monotonic()
            profile = snapshots.final()
            session.close_soon()
            self.output.finish(profile)
        return profile


def _await_rank(session: Session[Processes], stop: threading.Event, patience: float) -> None:
    def is_over() -> bool:
        has_news = session.has_seen_ranks or session.last_failure
        return bool(has_news) or stop.is_set() or session.source.finder.roots_have_ended()

    watch(session, [], is_over, patience)
    require_ranks(session)
