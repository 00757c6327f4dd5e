"""Ctrl-C, SIGTERM and a lost terminal end the tracing, and not the saving that follows it."""

import contextlib
import os
import select
import signal
import threading
import time
from collections.abc import Iterator

# The way out of a save or a report that is stuck, as on a FIFO that nobody reads.
_PATIENCE_SECONDS = 15
_STILL_BUSY = (
    f"Still finishing. If that takes over {_PATIENCE_SECONDS} s, another Ctrl-C gives up.\n"
).encode()


@contextlib.contextmanager
def stop_signals() -> Iterator[threading.Event]:
    """An event that the first signal sets. Stay inside until all is saved and shown."""
    stop = threading.Event()
    arrivals: list[float] = []

    def handle(number: int, _: object) -> None:
        arrivals.append(time.monotonic())
        # Only once: a handler can interrupt itself, and `set` takes a lock.
        if len(arrivals) == 1:
            stop.set()
        elif number == signal.SIGHUP:
            return
        elif arrivals[-1] - arrivals[0] > _PATIENCE_SECONDS:
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        elif len(arrivals) == 2 and number == signal.SIGINT:
            with contextlib.suppress(OSError):
                if select.select([], [2], [], 0)[1]:
                    os.write(2, _STILL_BUSY)

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
        numbers.append(signal.SIGHUP)
    before = {number: signal.signal(number, handle) for number in numbers}
    # Suspended, we would leave the probes in place with nothing to keep them within the budget.
    before[signal.SIGTSTP] = signal.signal(signal.SIGTSTP, lambda *_: None)
    try:
        yield stop
    finally:
        # After a signal the process is about to exit, and one more must not change its status.
        for number, handler in before.items():
            signal.signal(number, signal.SIG_IGN if arrivals else handler)
