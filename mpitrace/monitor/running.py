"""Joins a job that is already running, and stays until it ends or the time is up."""

import math
import threading
import time
from collections.abc import Sequence

from mpitrace.capture.processes import Processes
from mpitrace.capture.session import Session
from mpitrace.errors import TargetError
from mpitrace.monitor.watch import Observer, watch
from mpitrace.output.streams import tell
from mpitrace.output.wording import plural
from mpitrace.profile.model import Profile
from mpitrace.profile.selection import is_selected
from mpitrace.target import procfs

_BACKEND_WORDS = {"bpf": "with BPF", "native": "from the job's own hooks", "sample": "by sampling"}


def begin(session: Session[Processes]) -> float:
    """Attaches to the ranks that are there, and returns how long to wait if there are none."""
    session.poll()
    if session.has_seen_ranks:
        _check_patterns(session)
        _warn_of_idle_pids(session)
        return math.inf
    if session.last_failure:
        raise session.last_failure
    patience = session.source.finder.patience()
    if patience == 0:
        raise session.source.finder.nothing_found()
    session.source.prepare()
    return patience or math.inf


def _warn_of_idle_pids(session: Session[Processes]) -> None:
    pids = session.source.finder.target.pids
    if len(pids) > 1:
        ranks = [rank.pid for rank in session.live_ranks]
        covered = {*ranks, *(stat.key.pid for pid in ranks for stat in procfs.ancestors(pid))}
        for pid in sorted(set(pids) - covered):
            tell(f"Warning: no MPI rank is traced at or below process {pid} yet.")


def _check_patterns(session: Session[Processes]) -> None:
    """A misspelt name would otherwise read as a job that spends no time in MPI."""
    patterns = session.source.options.functions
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


def announce(
    session: Session[Processes], duration: float | None, purpose: str = "for the report"
) -> None:
    """Prints the line that scripts wait for."""
    counts = session.backend_counts().items()
    ranks = " and ".join(f"{plural(n, 'rank')} {_BACKEND_WORDS[name]}" for name, n in counts)
    libraries = ", ".join(sorted({rank.image.mpi or "" for rank in session.live_ranks}))
    what = f"{ranks} ({libraries})" if ranks else "ranks as they appear (none yet)"
    until = f" for {duration:g} s." if duration else f". Press Ctrl-C {purpose}."
    tell(f"Tracing {what}{until}")


def watch_ranks(
    session: Session[Processes],
    observers: Sequence[Observer],
    stop: threading.Event,
    duration: float | None,
    patience: float,
) -> Profile:
    """Until the last rank exits. With no `duration`, a first one gets `patience` seconds."""
    gives_up_at = time.monotonic() + (math.inf if duration else patience)
    has_checked = session.has_seen_ranks

    def check_first_ranks() -> None:
        nonlocal has_checked
        if session.has_seen_ranks and not has_checked:
            has_checked = True
            _check_patterns(session)

    def is_over() -> bool:
        if session.has_seen_ranks:
            return not session.live_ranks
        return session.source.finder.roots_have_ended() or time.monotonic() > gives_up_at

    watch(session, [check_first_ranks, *observers], lambda: stop.is_set() or is_over(), duration)
    require_ranks(session)
    return session.final_profile()


def require_ranks(session: Session[Processes]) -> None:
    if not session.has_seen_ranks:
        raise session.fault or session.last_failure or session.source.finder.nothing_found()
