"""A sign of life on a terminal, once work has taken a second."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_DELAY_SECONDS = 1.0


@contextmanager
def progress(work: str) -> Iterator[None]:
    """Shows `work` and the time so far, and leaves nothing behind. Messages scroll by above it."""
    if not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield
        return
    with ExitStack() as shown:
        timer = threading.Timer(_DELAY_SECONDS, _show, (work, shown))
        timer.start()
        try:
            yield
        finally:
            timer.cancel()
            timer.join()


def _show(work: str, shown: ExitStack) -> None:
    from rich.console import Console
    from rich.live import Live
    from rich.text import Text

    started = time.monotonic() - _DELAY_SECONDS
    console = Console(file=sys.stderr)
    live = Live(
        console=console,
        get_renderable=lambda: Text(f"{work}: {time.monotonic() - started:.0f} s"),
        refresh_per_second=2,
        transient=True,
        redirect_stdout=False,
    )
    shown.enter_context(live).refresh()
    # A hidden cursor would outlive SIGKILL.
    console.show_cursor(True)
