"""The loop that runs a session until its time is up, a signal comes, or the last rank exits."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

from mpitrace.capture.session import Session
from mpitrace.errors import MpitraceError, TargetError
from mpitrace.output.streams import tell
from mpitrace.output.wording import plural
from mpitrace.profile.model import Profile
from mpitrace.profile.selection import is_selected
from mpitrace.target import procfs

# Polls come as often as their share of a core allows, within these bounds.
_POLL_SECONDS, _SLOWEST_POLL_SECONDS, _POLL_SHARE = 0.05, 0.1, 0.008
# Until it has a rank, a session polls faster, to be there before the first call.
_FIRST_POLL_SECONDS = 0.01
# Refreshing slows down on a node with many ranks, so that it takes no more of a core than this.
_REFRESH_SHARE = 0.006
_REFRESH_SECONDS = 1.0
_BACKEND_WORDS = {"bpf": "with BPF", "native": "from the job's own hooks", "sample": "by sampling"}


@contextlib.contextmanager
def surviving_faults(session: Session) -> Iterator[None]:
    """After an unforeseen error, the probes come off and the session keeps its figures."""
    try:
        yield
    except MpitraceError:
        raise
    except Exception as error:  # noqa: BLE001 (the caller raises `session.fault` once it has saved)
        session.give_up(error)


@contextlib.contextmanager
def in_background(show: Callable[[Profile], None]) -> Iterator[Callable[[Profile], None]]:
    """A terminal that stops reading must not stop the governor, so it misses updates instead."""
    with ThreadPoolExecutor(1, "view") as worker:
        drawing = worker.submit(lambda: None)

        def show_if_idle(profile: Profile) -> None:
            nonlocal drawing
            if drawing.done():
                drawing.result()
                drawing = worker.submit(show, profile)

        yield show_if_idle


def begin(session: Session) -> float:
    """Attaches to the ranks that are there, and returns how long to wait if there are none."""
    session.poll()
    if session.has_seen_ranks:
        _check_patterns(session)
        _warn_of_idle_pids(session)
        return math.inf
    if session.last_failure:
        raise session.last_failure
    patience = session.finder.patience()
    if patience == 0:
        raise session.finder.nothing_found()
    session.prepare()
    return patience or math.inf


def _warn_of_idle_pids(session: Session) -> None:
    pids = session.finder.target.pids
    if len(pids) > 1:
        ranks = [rank.pid for rank in session.live_ranks]
        covered = {*ranks, *(stat.key.pid for pid in ranks for stat in procfs.ancestors(pid))}
        for pid in sorted(set(pids) - covered):
            tell(f"Warning: no MPI rank is traced at or below process {pid} yet.")


def _check_patterns(session: Session) -> None:
    """A misspelt name would otherwise read as a job that spends no time in MPI."""
    patterns = session.options.functions
    libraries = [file for rank in session.live_ranks for file in rank.image.libraries]
    if not patterns or not libraries:
        return
    catalogues = {file.key: file.catalogue for file in libraries}.values()
    names = {function.name for each in catalogues if each for function in each.functions}
    unmatched = [each for each in patterns if not any(is_selected(name, [each]) for name in names)]
    cause = f"the job's MPI library has no function that matches {', '.join(unmatched)}."
    if len(unmatched) == len(patterns):
        raise TargetError(cause, "Give --functions whole names or globs: MPI_Send,'MPI_*reduce'.")
    if unmatched:
        tell(f"Warning: {cause}")


def announce(session: Session, duration: float | None, purpose: str = "for the report") -> None:
    """Prints the line that scripts wait for."""
    counts = session.backend_counts().items()
    ranks = " and ".join(f"{plural(n, 'rank')} {_BACKEND_WORDS[name]}" for name, n in counts)
    libraries = ", ".join(sorted({rank.image.mpi or "" for rank in session.live_ranks}))
    what = f"{ranks} ({libraries})" if ranks else "ranks as they appear (none yet)"
    until = f" for {duration:g} s." if duration else f". Press Ctrl-C {purpose}."
    tell(f"Tracing {what}{until}")


def watch(
    session: Session,
    stop: threading.Event,
    duration: float | None,
    patience: float = math.inf,
    show: Callable[[Profile], None] = lambda _: None,
    after_poll: Callable[[], None] = lambda: None,
) -> Profile:
    """Check `session.fault` once the profile is safe."""
    with surviving_faults(session):
        _poll(session, stop, duration, patience, show, after_poll)
    if not session.has_seen_ranks:
        raise session.fault or session.last_failure or session.finder.nothing_found()
    return session.final_snapshot()


def _poll(
    session: Session,
    stop: threading.Event,
    duration: float | None,
    patience: float,
    show: Callable[[Profile], None],
    after_poll: Callable[[], None],
) -> None:
    started = time.monotonic()
    deadline, next_refresh = started + (duration or math.inf), started + _REFRESH_SECONDS
    while not stop.is_set() and (now := time.monotonic()) < deadline:
        work, had_ranks = time.thread_time(), session.has_seen_ranks
        session.poll()
        if not had_ranks:
            _check_patterns(session)
        pause = min(
            max((time.thread_time() - work) / _POLL_SHARE, _POLL_SECONDS), _SLOWEST_POLL_SECONDS
        )
        after_poll()
        if not session.live_ranks and (
            session.has_seen_ranks
            or session.finder.roots_have_ended()
            or (not duration and now - started > patience)
        ):
            break
        if now >= next_refresh:
            work = time.thread_time()
            show(session.snapshot())
            next_refresh = now + max(_REFRESH_SECONDS, (time.thread_time() - work) / _REFRESH_SHARE)
        pause = pause if session.has_seen_ranks else _FIRST_POLL_SECONDS
        time.sleep(max(min(pause, deadline - time.monotonic()), 0))
