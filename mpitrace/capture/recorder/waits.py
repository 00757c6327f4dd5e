"""Finds what a thread waits for, from its last calls and the rank's requests, locks and epochs."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mpitrace.capture.recorder.objects import Objects
from mpitrace.capture.recorder.operations import (
    ACCESS,
    AWAIT,
    COLLECTIVE,
    EXPOSE,
    LOCK,
    OTHER,
    PERSISTENT,
    POLL,
    Copy,
    Decoder,
)
from mpitrace.capture.recorder.table import LAYOUT
from mpitrace.capture.records import Records
from mpitrace.profile.operations import Operation

_RECENT_POLLS = LAYOUT.constants["MPITRACE_RECENT_POLLS"]


class Awaited(NamedTuple):
    operations: tuple[Operation, ...] = ()
    is_whole: bool = False


class Log:
    """One thread's calls, oldest first."""

    def __init__(self, record: np.void) -> None:
        self.calls = _unrolled(record["recent_calls"], int(record["calls"]))
        self.polls = _unrolled(record["recent_polls"], int(record["polls"]))
        self._awaited_count = int(record["awaited_count"])
        self._awaited: list[int] = record["awaited"][: self._awaited_count].tolist()

    def history(self) -> list[Copy]:
        """With each run of polls cut down to the last of each kind."""
        merged = sorted([*self.calls, *self.polls], key=lambda copy: copy.at)
        kept: list[Copy] = []
        seen: set[tuple[int, ...]] = set()
        for copy in reversed(merged):
            if not copy.traits & POLL:
                seen.clear()
            elif _subject(copy) in seen:
                continue
            seen.add(_subject(copy))
            kept.append(copy)
        return kept[::-1]

    def current_polls(self) -> list[Copy]:
        since = self.calls[-1].at if self.calls else 0
        return [copy for copy in self.polls if copy.at > since]

    def find(self, function: int, entered_at: int) -> Copy | None:
        copies = (each for each in reversed(self.calls) if each.at == entered_at)
        return next((each for each in copies if each.function == function), None)

    def requests(self, copy: Copy) -> list[int]:
        """As many of the call's handles as are known."""
        if copy.length <= 1:
            return [copy.other][: copy.length]
        is_kept = self._awaited[:1] == [copy.other] and self._awaited_count == copy.length
        return self._awaited if is_kept else [copy.other]


class Requests:
    def __init__(self, records: Records, decoder: Decoder, objects: Objects) -> None:
        self._records = records
        self._decoder = decoder
        self._objects = objects
        self._rows = {
            handle: row for row, handle in enumerate(records["handle"].tolist()) if handle
        }
        is_open = records["closed_at"] < records["begun_at"]
        self._is_open = is_open & (records["cancelled_at"] < records["begun_at"])
        self._epochs = list(self._open_epochs(records[is_open & (records["handle"] == 0)]))

    def open(self) -> Iterator[Operation]:
        yield from self._epochs
        records = self._records[self._is_open & (self._records["handle"] != 0)]
        for fields, handle, *_ in records[np.argsort(records["begun_at"], kind="stable")].tolist():
            if not self._decoder.words.is_done(handle):
                yield from self._decoder.operations(Copy.of(fields))

    def awaited_by(self, copy: Copy, log: Log) -> Awaited:
        if copy.action == AWAIT:
            return self._of_requests(copy, log.requests(copy))
        if copy.action == OTHER and not copy.object:
            return Awaited()
        operations = tuple(map(self._with_its_epoch, self._decoder.operations(copy)))
        return Awaited(operations, copy.action != OTHER)

    def awaited_by_polls(self, log: Log) -> Awaited:
        polls = log.current_polls()
        distinct = {_subject(copy): copy for copy in polls}
        parts = [self.awaited_by(copy, log) for copy in distinct.values()]
        # Unless the ring has seen each twice, a loop may make more polls than it holds.
        has_loop = len(polls) < _RECENT_POLLS - 1 or 2 * len(distinct) <= len(polls)
        operations = dict.fromkeys(each for part in parts for each in part.operations)
        is_whole = bool(parts) and has_loop and all(part.is_whole for part in parts)
        return Awaited(tuple(operations), is_whole)

    def _of_requests(self, copy: Copy, handles: Sequence[int]) -> Awaited:
        words = self._decoder.words
        operations: list[Operation] = []
        is_whole = len(handles) == copy.length and words.family is not None
        for handle, times in Counter(map(words.handle, handles)).items():
            # Only a handle that stands for any completed request can be there twice.
            if times > 1 or words.is_done(handle):
                continue
            if handle not in self._rows:
                is_whole = False
                continue
            fields, _, begun_at, closed_at, _ = self._records[self._rows[handle]].item()
            begun = Copy.of(fields)
            if begun_at > copy.at or closed_at >= copy.at:
                continue  # It has completed, and the handle may have been given out again.
            if self._is_open[self._rows[handle]]:
                operations += self._decoder.operations(begun)
            elif not (begun.traits & PERSISTENT and closed_at >= begun_at):
                is_whole = False
        return Awaited(tuple(operations), is_whole)

    def _open_epochs(self, records: Records) -> Iterator[Operation]:
        for copy in map(Copy.of, records["operation"].tolist()):
            is_last_fence = copy.action == COLLECTIVE and self._decoder.words.has_bit(
                "MODE_NOSUCCEED", copy.other
            )
            if is_last_fence or self._objects.is_freed(copy.object):
                continue
            for operation in self._decoder.operations(copy):
                yield operation if copy.action in (LOCK, ACCESS, EXPOSE) else _as_epoch(operation)

    def _with_its_epoch(self, operation: Operation) -> Operation:
        """A call that ends an epoch, or uses a lock, is not given the group or the lock's type."""
        openers = {
            "MPI_Win_complete": "MPI_Win_start",
            "MPI_Win_wait": "MPI_Win_post",
            "MPI_Win_test": "MPI_Win_post",
        }
        for epoch in self._epochs:
            if epoch.communicator != operation.communicator:
                continue
            if epoch.function == openers.get(operation.function):
                return replace(operation, group=epoch.group)
            is_use = operation.kind == "lock" and operation.is_exclusive is None
            if is_use and epoch.kind == "lock" and epoch.peer in (operation.peer, None):
                return replace(operation, is_exclusive=epoch.is_exclusive)
        return operation


def _as_epoch(fence: Operation) -> Operation:
    return replace(fence, kind="epoch")


def _subject(copy: Copy) -> tuple[int, ...]:
    """Equal for polls that ask the same."""
    if copy.action == AWAIT:
        return copy.return_address, copy.function, copy.length, copy.other
    return copy.return_address, copy.function, copy.object, copy.peer, copy.tag


def _unrolled(ring: Records, written: int) -> list[Copy]:
    """Without the one that the next call writes over, which it may be doing."""
    copies = ring.tolist()
    return [Copy.of(copies[n % len(ring)]) for n in range(max(written - len(ring) + 1, 0), written)]
