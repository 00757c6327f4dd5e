"""The observer that keeps the live view up to date."""

import contextlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from mpitrace.capture.session import Session
from mpitrace.monitor.watch import Observer, every
from mpitrace.output.live import LiveView

_REFRESH_SECONDS, _REFRESH_CORE_SHARE = 1.0, 0.006


@contextlib.contextmanager
def live_view(session: Session[Any]) -> Iterator[Observer]:
    """A terminal that stops reading must not stop the governor, so it misses updates instead."""
    with LiveView() as view, ThreadPoolExecutor(1, "view") as worker:
        drawing = worker.submit(lambda: None)

        def refresh() -> None:
            nonlocal drawing
            profile = session.profile()
            if drawing.done():
                drawing.result()
                drawing = worker.submit(view.update, profile)

        yield every(_REFRESH_SECONDS, _REFRESH_CORE_SHARE, refresh, delay=_REFRESH_SECONDS)
