"""Joins a running job with a live view, metrics and saving, and then shows its report."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.processes import AUTO, Processes
from mpitrace.capture.session import Session
from mpitrace.memory import collector_paused
from mpitrace.monitor.autosave import OutputFile
from mpitrace.monitor.metrics import Address, metrics_server
from mpitrace.monitor.running import announce, begin, watch_ranks
from mpitrace.monitor.signals import stop_signals
from mpitrace.monitor.watch import Observer, every
from mpitrace.output.show import refuse_gaps, show_profile
from mpitrace.output.streams import tell
from mpitrace.target.finder import Finder, Target

_MAX_AGE_SECONDS = 0.2
_REFRESH_SECONDS, _REFRESH_CORE_SHARE = 1.0, 0.006


def attach(
    target: Target,
    options: CaptureOptions,
    duration: float | None,
    output: Path | None = None,
    listen: Address | None = None,
    backend: str = "auto",
    format: str = "text",
    strict: bool = False,
) -> None:
    file = OutputFile(output)
    backends = AUTO if backend == "auto" else (backend,)
    with (
        stop_signals() as stop,
        Session(Processes(Finder(target), options, backends, tell)) as session,
    ):
        with collector_paused():
            patience = begin(session)
        latest = partial(session.profile, _MAX_AGE_SECONDS)
        with metrics_server(listen, latest):
            announce(session, duration)
            with _live_view(session) as view:
                observers = (partial(file.poll, latest), view)
                profile = watch_ranks(session, observers, stop, duration, patience)
                session.close_soon()
                file.finish(profile)
        try:
            show_profile(profile, format)
        finally:
            file.check()
    if session.fault:
        raise session.fault
    if strict:
        refuse_gaps(profile)


@contextmanager
def _live_view(session: Session[Processes]) -> Iterator[Observer]:
    """A terminal that stops reading must not stop the governor, so it misses updates instead."""
    from mpitrace.output.live import LiveView

    with LiveView() as view, ThreadPoolExecutor(1, "view") as worker:
        drawing = worker.submit(lambda: None)

        def refresh() -> None:
            nonlocal drawing
            profile = session.profile()
            if drawing.done():
                drawing.result()
                drawing = worker.submit(view.update, profile)

        yield every(_REFRESH_SECONDS, _REFRESH_CORE_SHARE, refresh, delay=_REFRESH_SECONDS)
