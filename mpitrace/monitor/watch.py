"""The one loop that polls a session."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

from mpitrace.capture.session import Session
from mpitrace.errors import MpitraceError

# Is called after each poll, and must be quick: the probes' budget is kept only by polling.
Observer = Callable[[], object]

# Polls come as often as their share of a core allows, within these bounds.
_POLL_SECONDS, _SLOWEST_POLL_SECONDS, _POLL_SHARE = 0.05, 0.1, 0.008
# Until it has a rank, a session is polled faster, to be there before the first call.
_FIRST_POLL_SECONDS = 0.01


def watch(
    session: Session[Any],
    observers: Sequence[Observer],
    until: Callable[[], object],
    seconds: float | None = None,
    wait: Callable[[float], object] = time.sleep,
    guard: Callable[[], AbstractContextManager[None]] = contextlib.nullcontext,
) -> None:
    """Polls and tells the observers, at least once, until `until` is true or `seconds` have passed.

    `wait` passes the time between polls, and is offered a length. `guard` surrounds each poll and
    each observer, and may swallow their errors. An unforeseen one that gets past it ends the
    watch: check `session.fault` once the profile is safe.
    """
    deadline = time.monotonic() + (math.inf if seconds is None else seconds)
    with surviving_faults(session):
        while True:
            work = time.thread_time()
            with guard():
                session.poll()
            pause = max((time.thread_time() - work) / _POLL_SHARE, _POLL_SECONDS)
            for observer in observers:
                with guard():
                    observer()
            left = deadline - time.monotonic()
            if left <= 0 or until():
                return
            longest = _SLOWEST_POLL_SECONDS if session.has_seen_ranks else _FIRST_POLL_SECONDS
            wait(min(pause, longest, left))


def every(seconds: float, core_share: float, observer: Observer, delay: float = 0.0) -> Observer:
    """Calls `observer` so often, or more seldom if it would take over that share of a core."""
    due_at = time.monotonic() + delay

    def observe() -> None:
        nonlocal due_at
        now, work = time.monotonic(), time.thread_time()
        if now >= due_at:
            observer()
            due_at = now + max(seconds, (time.thread_time() - work) / core_share)

    return observe


@contextlib.contextmanager
def surviving_faults(session: Session[Any]) -> Iterator[None]:
    """After an unforeseen error, the probes come off and the session keeps its figures."""
    try:
        yield
    except MpitraceError:
        raise
    except Exception as error:  # noqa: BLE001 (the caller raises `session.fault` once it has saved)
        session.give_up(error)
