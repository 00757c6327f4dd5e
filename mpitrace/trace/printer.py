"""Takes the batches of a trace to where the user wants it."""

import contextlib
import math
import os
import select
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from mpitrace.capture.session import Session
from mpitrace.errors import MpitraceError
from mpitrace.output.file import writing
from mpitrace.output.streams import tell
from mpitrace.output.trace.form import MAX_CALLS, Form
from mpitrace.output.trace.lines import Lines
from mpitrace.output.trace.names import RankNames
from mpitrace.output.trace.summary import summary, warnings
from mpitrace.output.trace.timeline import Timeline
from mpitrace.profile.trace import END_OF_TIME, NO_CALLS, Batch, Track
from mpitrace.trace.sequence import Sequencer
from mpitrace.trace.spool import SPARE_BYTES

_MAX_QUEUED_CALLS = 1 << 19
# More than a call takes in either form, unless its site has a very long name.
_BYTES_A_CALL = 256


class ReaderLeftError(Exception):
    """Whoever read the trace, such as `head`, has had enough. That is no failure."""


class Printer:
    """Raises ReaderLeftError and MpitraceError."""

    def __init__(
        self,
        format: str,
        write: Callable[[bytes], object],
        free_bytes: Callable[[], float] = lambda: math.inf,
    ) -> None:
        # What the trace lacks, apart from what its tracks say.
        self.warnings: list[str] = []
        self.remarks: list[str] = []
        self._sequencer = Sequencer()
        self._tallies = self._sequencer.tallies
        self._names = RankNames(self._tallies)
        self._form: Form = (Timeline if format == "json" else Lines)(self._tallies, self._names)
        self._write = write
        self._free_bytes = free_bytes
        self._opening = self._form.begin()

    @property
    def has_ranks(self) -> bool:
        return bool(self._tallies)

    @property
    def has_calls(self) -> bool:
        return any(tally.calls or tally.lost for tally in self._tallies)

    def print(self, batches: Iterable[Batch], before: int) -> None:
        """Calls that ended later than `before` are held back, for other ranks to catch up."""
        room = self._free_bytes() / _BYTES_A_CALL - self._sequencer.held_calls
        for batch in batches:
            fitting = batch if len(batch.calls) <= room else _as_lost(batch)
            room -= len(fitting.calls)
            self._sequencer.add(fitting)
        calls = self._sequencer.release(before)
        for start in range(0, len(calls), MAX_CALLS):
            self._emit(self._form.render(calls[start : start + MAX_CALLS]))

    def finish(self) -> None:
        self.print((), END_OF_TIME)
        self.warnings += warnings(self._tallies, self._names)
        self._emit(self._form.end(self.warnings))

    def conclude(self) -> None:
        for line in (*summary(self._tallies, self._names), *self.remarks):
            tell(line)
        for warning in self.warnings:
            tell(f"Warning: {warning}")

    def _emit(self, text: bytes) -> None:
        opening, self._opening = self._opening, b""
        self._write(opening + text)


@contextlib.contextmanager
def printing(format: str, destination: Path | int) -> Iterator[Printer]:
    """To a descriptor, or to a file, which is replaced only by a whole trace."""
    with contextlib.ExitStack() as stack:
        if isinstance(destination, Path):
            file = stack.enter_context(writing(destination)).buffer
            printer = Printer(format, file.write, lambda: _free_bytes(file.fileno()))
        else:
            printer = Printer(format, lambda text: _write_all(destination, text))
        yield printer
        printer.finish()
    printer.conclude()
    if isinstance(destination, Path):
        tell(f"The trace is in {destination}")


def _free_bytes(fd: int) -> float:
    """The last of a disk is the job's, by the same rule as for the spools."""
    with contextlib.suppress(OSError):
        disk = os.fstatvfs(fd)
        if disk.f_blocks:
            spare = min(disk.f_blocks * disk.f_frsize // 20, SPARE_BYTES)
            return disk.f_bavail * disk.f_frsize - spare
    return math.inf


def _as_lost(batch: Batch) -> Batch:
    return replace(batch, calls=NO_CALLS, lost=batch.lost + len(batch.calls))


def _write_all(fd: int, text: bytes) -> None:
    data = memoryview(text)
    while data:
        try:
            data = data[os.write(fd, data) :]
        except BlockingIOError:
            # A launcher that shares the descriptor has made it non-blocking.
            select.select([], [fd], [])
        except BrokenPipeError:
            raise ReaderLeftError from None
        except OSError as error:
            raise MpitraceError(
                f"cannot write the trace: {error.strerror}.", "Send it somewhere that has room."
            ) from None


class BackgroundPrinter:
    """Observes a session, whose probes must come off in time even while a pager is not reading.

    Calls that find the queue full are counted as lost. `on_failure` is called on another thread.
    """

    def __init__(
        self, session: Session[Any], printer: Printer, on_failure: Callable[[], None]
    ) -> None:
        self._session = session
        self._printer = printer
        self._on_failure = on_failure
        self._queue: dict[Track, list[Batch]] = {}
        self._queued_calls = 0
        self._is_closed = False
        self._failure: Exception | None = None
        self._changed = threading.Condition()
        self._worker = threading.Thread(target=self._work, name="printer", daemon=True)
        self._worker.start()

    def observe(self, is_last: bool = False) -> None:
        batches = self._session.take_calls(is_last)
        with self._changed:
            for batch in batches:
                self._enqueue(batch)
                self._changed.notify()

    def close(self) -> None:
        """Detaches, waits until all is printed, and raises what the printer raised."""
        self.observe(is_last=True)
        self._session.close_soon()
        with self._changed:
            self._is_closed = True
            self._changed.notify()
        self._worker.join()
        if self._failure:
            raise self._failure

    def _enqueue(self, batch: Batch) -> None:
        if self._queued_calls >= _MAX_QUEUED_CALLS:
            batch = _as_lost(batch)
        self._queued_calls += len(batch.calls)
        waiting = self._queue.setdefault(batch.track, [])
        if waiting and not len(batch.calls):
            last = waiting.pop()
            in_flight = last.in_flight if batch.in_flight is None else batch.in_flight
            lost = last.lost + batch.lost
            batch = replace(batch, calls=last.calls, in_flight=in_flight, lost=lost)
        waiting.append(batch)

    def _work(self) -> None:
        try:
            while batches := self._take():
                self._printer.print(batches, max(batch.until for batch in batches))
        except Exception as error:  # noqa: BLE001 (`close` raises it)
            self._failure = error
            self._on_failure()

    def _take(self) -> list[Batch]:
        with self._changed:
            self._changed.wait_for(lambda: self._queue or self._is_closed)
            queue, self._queue, self._queued_calls = self._queue, {}, 0
        return [batch for waiting in queue.values() for batch in waiting]
