"""What the traced ranks are doing now, redrawn on a terminal and a line at a time elsewhere."""

import os
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING, TextIO

from mpitrace.analysis.totals import known_sum, spread
from mpitrace.output.interval import Interval, measure
from mpitrace.output.wording import bandwidth, for_terminal, percent, plural, printable, rate
from mpitrace.profile.model import Profile
from mpitrace.profile.values import sum_accuracy

if TYPE_CHECKING:
    from mpitrace.output.screen import Screen


class LiveView:
    """A context manager. Losing the terminal or the pipe ends the view, not the tracing."""

    def __init__(self, stream: TextIO | None = None) -> None:
        self._stream = stream or sys.stderr
        self._screen: Screen | None = None
        self._previous = Profile(())
        self._started = time.monotonic()

    def __enter__(self) -> "LiveView":
        if self._stream.isatty() and os.environ.get("TERM") != "dumb":
            # Importing rich's console is a tenth of the time that attaching takes.
            from mpitrace.output.screen import Screen

            self._screen = Screen(self._stream)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._screen:
            with suppress(OSError):
                self._screen.close()

    def update(self, profile: Profile) -> None:
        intervals = measure(self._previous, profile)
        self._previous = profile
        elapsed = time.monotonic() - self._started
        with suppress(OSError):
            if self._screen:
                self._screen.draw(intervals, elapsed)
            else:
                self._stream.writelines(f"{_line(each, elapsed)}\n" for each in intervals)
                self._stream.flush()


def _line(interval: Interval, elapsed: float) -> str:
    ranks = interval.ranks
    running = sum(each.rank.state == "running" for each in ranks)
    parts = [f"{elapsed:.0f} s {interval.job.launch}: {running:,} of {len(ranks):,} ranks running"]
    if shares := spread([each.rank.label for each in ranks], [each.share for each in ranks]):
        exact = all(each.rank.mpi_seconds_exact for each in ranks)
        parts.append(
            f"in MPI {percent(shares.mean, exact)}"
            f" (min {percent(shares.min, exact)} on rank {shares.min_rank},"
            f" max {percent(shares.max, exact)} on rank {shares.max_rank})"
        )
    for function in interval.functions[:2]:
        share = percent(function.share, function.seconds_exact)
        calls = rate(function.calls_per_second, function.calls_accuracy)
        parts.append(f"{function.name} {share} at {calls} calls/s")
    if moving := [function for function in interval.functions if function.has_payload]:
        moved = known_sum(function.bytes_per_second for function in moving)
        accuracy = sum_accuracy(*(function.bytes_accuracy for function in moving))
        parts.append(f"data {bandwidth(moved, accuracy)}")
    if interval.errors:
        parts.append(f"{plural(interval.errors, 'call')} returned an error")
    return for_terminal(printable("; ".join(parts)))
