"""Reads the spools of all ranks side by side, so that few calls wait in memory for their turn."""

import heapq
import time
from collections.abc import Sequence
from dataclasses import dataclass

from mpitrace.capture.recorder.modules import Modules
from mpitrace.profile.notes import Note
from mpitrace.profile.trace import END_OF_TIME, Batch, Track
from mpitrace.target.identity import Worlds
from mpitrace.trace.spool import CallSpool, SpoolError
from mpitrace.trace.spool_folder import Files, SpoolFolder

# A writer speaks several times a second.
_MISSED_BEATS_SECONDS = 1.0
# After this, the others' calls do not wait for it.
_SILENT_SECONDS = 2.0
# After this, and once the job is over, it is taken for dead.
_DEAD_SECONDS = 5.0
_CALLS_A_READ, _CALLS_A_RANK = 1 << 16, 1 << 12


@dataclass(slots=True)
class _Open:
    spool: CallSpool
    track: Track
    silent_since: float | None = None


class Spools:
    def __init__(self, folder: SpoolFolder, patterns: Sequence[str]) -> None:
        self.warnings: list[str] = []
        self._folder = folder
        self._patterns = patterns
        self._modules = Modules()
        self._worlds = Worlds()
        self._seen: set[str] = set()
        self._open: dict[str, _Open] = {}

    @property
    def are_all_read(self) -> bool:
        return not self._open

    def has_live_writers(self) -> bool:
        listing = self._folder.listing()
        return any(
            not listing.get(name, Files()).is_done and _silent_seconds(each) < _MISSED_BEATS_SECONDS
            for name, each in self._open.items()
        )

    def read(self, job_is_over: bool) -> tuple[list[Batch], int]:
        """Some of what is new, and the time before which no more calls are expected to end."""
        listing = self._folder.listing()
        self._open_new(listing)
        queue = [(each.spool.until, name) for name, each in self._open.items()]
        heapq.heapify(queue)
        batches: list[Batch] = []
        room = max(_CALLS_A_READ, _CALLS_A_RANK * len(queue))
        while queue and room > 0:
            name = queue[0][1]
            batch = self._read_one(name, listing.get(name, Files()), job_is_over)
            if batch:
                batches.append(batch)
                room -= len(batch.calls) + 1
            if batch and not batch.is_last:
                heapq.heapreplace(queue, (batch.until, name))
            elif batch or _silent_seconds(self._open[name]) > _SILENT_SECONDS:
                heapq.heappop(queue)
            else:
                break
        return batches, queue[0][0] if queue else END_OF_TIME

    def close(self) -> None:
        self._modules.close()

    def _open_new(self, listing: dict[str, Files]) -> None:
        found = {}
        for name in listing.keys() - self._seen:
            try:
                found[name] = CallSpool(self._folder, name, self._modules, self._patterns)
            except EOFError:
                continue
            except SpoolError as error:
                self.warnings.append(f"A rank was left out: its spool {error}.")
            self._seen.add(name)
        # Worlds tells launches of one name apart by the order in which their ranks began.
        for name, spool in sorted(found.items(), key=lambda item: item[1].until):
            who = self._worlds.admit(spool.table.identity(), spool.table.number("uid"))
            self._open[name] = _Open(spool, spool.new_track(who))

    def _read_one(self, name: str, files: Files, job_is_over: bool) -> Batch | None:
        each = self._open[name]
        try:
            if batch := each.spool.read(each.track, files):
                each.silent_since = None
                return batch
        except SpoolError as error:
            each.track.gaps.append(Note("spool_unusable", cause=str(error)))
        else:
            each.silent_since = each.silent_since or time.monotonic()
            # A scheduler kills the writers as soon as the ranks have gone.
            patience = _SILENT_SECONDS if each.spool.is_whole else _DEAD_SECONDS
            if not (files.is_done or (job_is_over and _silent_seconds(each) > patience)):
                return None
            if not each.spool.is_whole:
                each.track.gaps.append(Note("spool_cut_short"))
        del self._open[name]
        return Batch(each.track, each.spool.until, is_last=True)


def _silent_seconds(each: _Open) -> float:
    return time.monotonic() - each.silent_since if each.silent_since else 0.0
