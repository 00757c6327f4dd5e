"""Watches a live job for `diagnose`, and returns its profile with the evidence in it."""

import contextlib
import math
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from mpitrace.analysis.activity import activities
from mpitrace.analysis.stall import MIN_STALL_SECONDS, find_stall, quiet_seconds
from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.choice import AUTO
from mpitrace.capture.inspection.inspector import Inspector
from mpitrace.capture.session import Session
from mpitrace.cli._watch import announce, begin, notify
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


def examine(
    target: Target,
    options: CaptureOptions,
    stop: threading.Event,
    duration: float | None,
    is_decided: Callable[[Profile], bool] = lambda _: False,
    is_starting: bool = False,
) -> Profile:
    """`duration` counts from the first rank. `is_decided` is asked while the job stands still.

    With `is_starting`, the target is sure to be a job, however long its first rank takes.
    """
    options = replace(options, hot_functions=True)
    with (
        Session(Finder(target), options, AUTO, notify) as session,
        contextlib.closing(Inspector(session.symbolizer)) as inspector,
    ):
        patience = math.inf if is_starting else begin(session)
        if not (is_starting or session.has_seen_ranks):
            notify("Waiting for the first rank. Press Ctrl-C to give up.")
        _await_rank(session, stop, patience if target.pids else min(patience, duration or math.inf))
        announce(session, duration)
        _watch(session, inspector, stop, duration, is_decided, is_starting)
        inspector.finish_round()
        return inspector.annotated(session.final_snapshot(), session.live_ranks)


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
) -> None:
    deadline = time.monotonic() + (duration or math.inf)
    profile = Profile(())
    next_reading, looked_at, is_quiet, was_decided = 0.0, -math.inf, False, False
    next_verdict = deadline
    while not stop.is_set():
        session.poll()
        now = time.monotonic()
        if now > deadline + _OVERTIME_SECONDS:
            return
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
