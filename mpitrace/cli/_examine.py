"""Watches a live job for `diagnose`, and returns its profile with the evidence in it."""

import contextlib
import math
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Protocol

from mpitrace.analysis.activity import activities
from mpitrace.analysis.policy import MIN_STALL_SECONDS
from mpitrace.analysis.stall import find_stall, quiet_seconds
from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.choice import AUTO
from mpitrace.capture.inspection.inspector import Inspector
from mpitrace.capture.session import Session
from mpitrace.cli._watch import announce, begin, surviving_faults
from mpitrace.errors import InternalError
from mpitrace.output.streams import tell
from mpitrace.profile.model import Profile, Rank
from mpitrace.target.finder import Finder, Target

_POLL_SECONDS = 0.05
_FIRST_POLL_SECONDS = 0.01
_ROUNDS = 10
# The watch is drawn out to get this many on a crowded node, and to see how a new stall ends.
_MIN_ROUNDS = 6
_OVERTIME_SECONDS = 10.0
# Reading the figures, for their history, takes no more of a core than this.
_READING_SHARE = 0.03
_READING_SECONDS = 0.1
# Between rounds of a watch that has no set end.
_OPEN_ENDED_ROUND_SECONDS = 1.0
_BUSY_ROUND_SECONDS = 10.0
# How long a save that is due waits for the round under way.
_ROUND_WAIT_SECONDS = 0.8


class Output(Protocol):
    """Where the evidence goes, as it comes and at the end."""

    def poll(self, snapshot: Callable[[], Profile]) -> None: ...

    def finish(self, profile: Profile) -> None: ...


class _Evidence:
    """The session's figures, with what the inspector has seen."""

    def __init__(self, session: Session, inspector: Inspector) -> None:
        self._session = session
        self._inspector = inspector
        self._earlier: dict[int, Rank] = {}
        self._waits_until: float | None = None

    def so_far(self) -> Profile:
        """Empty while a round of snapshots is worth waiting for. A stuck rank can hold one up."""
        if not self._inspector.is_busy:
            self._waits_until = None
            return self.added_to(self._session.snapshot(_READING_SECONDS))
        self._waits_until = self._waits_until or time.monotonic() + _ROUND_WAIT_SECONDS
        if time.monotonic() < self._waits_until:
            return Profile(())
        return self._with_earlier(self._session.snapshot(_READING_SECONDS))

    def added_to(self, profile: Profile) -> Profile:
        profile = self._inspector.annotated(profile, self._session.live_ranks)
        self._earlier = {rank.pid: rank for _, rank in profile.each_rank()}
        return profile

    def final(self) -> Profile:
        with surviving_faults(self._session):
            self._inspector.finish_round()
            return self.added_to(self._session.final_snapshot())
        return self._with_earlier(self._session.snapshot())

    def _with_earlier(self, profile: Profile) -> Profile:
        def inspected(rank: Rank) -> Rank:
            return replace(rank, inspection=self._earlier.get(rank.pid, rank).inspection)

        jobs = (replace(job, ranks=tuple(map(inspected, job.ranks))) for job in profile.jobs)
        return replace(profile, jobs=tuple(jobs))


def examine(
    target: Target,
    options: CaptureOptions,
    stop: threading.Event,
    duration: float | None,
    output: Output,
    is_decided: Callable[[Profile], bool] = lambda _: False,
    is_starting: bool = False,
) -> tuple[Profile, InternalError | None]:
    """`duration` counts from the first rank. `is_decided` is asked while the job stands still.

    With `is_starting`, the target is sure to be a job, however long its first rank takes.
    Returns the profile, and the fault that cut it short, if any.
    """
    options = replace(options, hot_functions=True)
    with (
        Session(Finder(target), options, AUTO, tell) as session,
        contextlib.closing(Inspector(session.symbolizer)) as inspector,
    ):
        patience = math.inf if is_starting else begin(session)
        if not (is_starting or session.has_seen_ranks):
            tell("Waiting for the first rank. Press Ctrl-C to give up.")
        _await_rank(session, stop, patience if target.pids else min(patience, duration or math.inf))
        announce(session, duration)
        deadline = time.monotonic() + (duration or math.inf)
        evidence = _Evidence(session, inspector)
        with surviving_faults(session):
            save = partial(output.poll, evidence.so_far)
            _watch(session, inspector, stop, duration, is_decided, is_starting, save)
        profile = evidence.final()
        session.close_soon()
        output.finish(profile)
    if session.fault and is_starting:
        # The caller ends its job on our return, and a fault of ours is no reason to.
        tell(f"Warning: {session.fault.cause} The job runs on, unwatched.")
        while not (stop.is_set() or session.finder.roots_have_ended()):
            if time.monotonic() > deadline:
                break
            time.sleep(_POLL_SECONDS)
    return profile, session.fault


def _await_rank(session: Session, stop: threading.Event, patience: float) -> None:
    deadline = time.monotonic() + patience
    while not session.has_seen_ranks:
        is_over = stop.is_set() or session.finder.roots_have_ended() or time.monotonic() > deadline
        if is_over or session.last_failure:
            raise session.last_failure or session.finder.nothing_found()
        time.sleep(_FIRST_POLL_SECONDS)
        session.poll()


def _watch(
    session: Session,
    inspector: Inspector,
    stop: threading.Event,
    duration: float | None,
    is_decided: Callable[[Profile], bool],
    may_launch_again: bool,
    save_if_due: Callable[[], None],
) -> None:
    deadline = time.monotonic() + (duration or math.inf)
    profile = Profile(())
    next_reading, looked_at, is_quiet, was_decided = 0.0, -math.inf, False, False
    next_verdict = deadline
    while not stop.is_set():
        session.poll()
        now = time.monotonic()
        # After a fault, some ranks' figures would stand still while the others' go on.
        if now > deadline + _OVERTIME_SECONDS or session.fault:
            return
        save_if_due()
        if now >= next_verdict and inspector.rounds >= _MIN_ROUNDS:
            # Where calls are not counted, only the snapshots show that a stall has begun.
            if not _has_just_stalled(inspector.annotated(session.snapshot(), session.live_ranks)):
                return
            next_verdict = now + _OPEN_ENDED_ROUND_SECONDS
        if not session.live_ranks and (not may_launch_again or session.finder.roots_have_ended()):
            return
        if now >= next_reading:
            work = time.thread_time()
            profile = session.snapshot()
            next_reading = now + max(_READING_SECONDS, (time.thread_time() - work) / _READING_SHARE)
            is_quiet = _may_be_stalled(profile)
        # In overtime, the few snapshots that are kept must span the whole stall.
        is_overtime = next_verdict > deadline
        pause = _OPEN_ENDED_ROUND_SECONDS if is_overtime else _round_seconds(duration, is_quiet)
        if now - looked_at >= pause and not inspector.is_busy:
            if is_quiet and not duration:
                profile = inspector.annotated(session.snapshot(), session.live_ranks)
            # Twice running: a job that was suspended with us looks hung as it wakes.
            decided = is_quiet and not duration and is_decided(profile)
            if decided and was_decided:
                return
            was_decided = decided
            inspector.look(session.live_ranks, profile)
            looked_at = now
        time.sleep(_POLL_SECONDS)


def _round_seconds(duration: float | None, is_quiet: bool) -> float:
    if duration:
        return min(duration / _ROUNDS, _OPEN_ENDED_ROUND_SECONDS if is_quiet else math.inf)
    return _OPEN_ENDED_ROUND_SECONDS if is_quiet else _BUSY_ROUND_SECONDS


def _has_just_stalled(profile: Profile) -> bool:
    for job in profile.jobs:
        doings = activities(job)
        if quiet_seconds(doings) >= MIN_STALL_SECONDS and not find_stall(job, doings):
            return True
    return False


def _may_be_stalled(profile: Profile) -> bool:
    def is_moving(rank: Rank) -> bool:
        if rank.stalled_seconds is not None:
            return rank.stalled_seconds < MIN_STALL_SECONDS
        return (rank.ended_at or 0.0) - (rank.last_progress_at or 0.0) < 2 * MIN_STALL_SECONDS

    living = ([rank for rank in job.ranks if rank.state == "running"] for job in profile.jobs)
    return any(ranks and not any(map(is_moving, ranks)) for ranks in living)
