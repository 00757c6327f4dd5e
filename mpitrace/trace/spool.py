"""Reads one rank's spool, a window at a time."""

import os
import struct
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from mpitrace.capture.calls import UNWANTED, add_site
from mpitrace.capture.recorder import table
from mpitrace.capture.recorder.modules import Modules
from mpitrace.capture.recorder.table import Module, Table
from mpitrace.capture.records import Records, read_layout
from mpitrace.profile.notes import Note
from mpitrace.profile.trace import CALL, Batch, CallOutcome, Calls, Track
from mpitrace.target.identity import Identity
from mpitrace.trace.spool_clock import Clock
from mpitrace.trace.spool_folder import Files, SpoolFolder

LAYOUT = read_layout("record/mpitrace_trace.h")
SPARE_BYTES = LAYOUT.constants["MPITRACE_SPOOL_SPARE_BYTES"]
_TABLE, _FUNCTIONS, _MODULES, _SITES, _CALLS, _IN_FLIGHT, _WHOLE = (
    LAYOUT.constants[f"MPITRACE_CHUNK_{kind}"]
    for kind in ("TABLE", "FUNCTIONS", "MODULES", "SITES", "CALLS", "IN_FLIGHT", "WHOLE")
)
_CHUNK = LAYOUT.structures["mpitrace_chunk"]
# struct reads one header many times faster than numpy does.
_HEADER = struct.Struct("".join(_CHUNK[name].char for name in _CHUNK.names or ()))
_MAX_BYTES = LAYOUT.constants["MPITRACE_CHUNK_MAX_BYTES"]
_WINDOW_BYTES = 2 * (_HEADER.size + _MAX_BYTES)
_SYMBOL_WAIT_SECONDS = 5.0
_UNHOOKED = table.LAYOUT.constants["MPITRACE_TABLE_UNHOOKED"]
_UNHOOKED_GAP = Note("hooks_missing")


class SpoolError(Exception):
    """Its text completes "the spool ..."."""


class _Chunk(NamedTuple):
    version: int
    kind: int
    bytes: int
    timestamp: int
    unix_ns: int
    until: int
    lost: int
    table_flags: int
    data: memoryview


class CallSpool:
    """Raises SpoolError, and EOFError from its constructor if the rank has yet to say who it is."""

    def __init__(
        self, folder: SpoolFolder, name: str, modules: Modules, patterns: Sequence[str]
    ) -> None:
        self._folder = folder
        self._name = name
        self._modules = modules
        self._patterns = patterns
        self._segment = self._offset = self._lost = 0
        first = next(self._chunks(), None)
        if first is None:
            raise EOFError
        if first.kind != _TABLE or first.bytes != table.HEADER.itemsize:
            raise SpoolError("is damaged")
        self.table = Table(-1, np.frombuffer(bytes(first.data), table.HEADER)[0])
        tick_ns = self.table.number("tick_ns_q32") / 2**32
        self._clock = Clock(first.until, tick_ns, first.timestamp, first.unix_ns)
        self._clock.note(first.timestamp, first.unix_ns)
        try:
            self.until = self._unix_ns(first.until)
        except OverflowError:
            raise SpoolError("is damaged") from None
        # Whether nothing would be missing if it ended here.
        self.is_whole = False
        self._functions: list[str] = []
        self._loaded: list[Module] = []
        # The track's site for each of the table's, which are apart for each thread.
        self._sites = np.zeros(0, np.int64)
        self._numbers: dict[tuple[int, int], int] = {}
        self._frames = np.zeros(0, LAYOUT.structures["mpitrace_trace_frame"])

    def new_track(self, who: Identity) -> Track:
        host, command = self.table.text("host"), self.table.text("command")
        pid = self.table.number("pid")
        return Track(who.launch, who.rank, who.size, host, pid, command, "native")

    def read(self, track: Track, files: Files) -> Batch | None:
        """None if nothing is new. `files` must have been listed beforehand."""
        chunks = list(self._chunks())
        if not chunks and self._segment + 1 in files.segments:
            self._folder.remove_segment(self._name, self._segment)
            self._segment, self._offset = self._segment + 1, 0
            chunks = list(self._chunks())
        if not chunks:
            return None
        try:
            return self._batch(track, chunks)
        except (ValueError, IndexError, OverflowError):
            raise SpoolError("is damaged") from None

    def _chunks(self) -> Iterator[_Chunk]:
        try:
            window = memoryview(
                self._folder.read_segment(self._name, self._segment, self._offset, _WINDOW_BYTES)
            )
        except OSError as error:
            raise SpoolError(f"cannot be read ({error.strerror})") from None
        while len(window) >= _HEADER.size:
            header = _HEADER.unpack_from(window)
            end = _HEADER.size + header[2]
            chunk = _Chunk._make((*header, window[_HEADER.size : end]))
            if chunk.version != LAYOUT.constants["MPITRACE_TRACE_VERSION"]:
                raise SpoolError("is damaged, or from another version of mpitrace")
            if chunk.bytes > _MAX_BYTES or chunk.unix_ns >= 1 << 62:
                raise SpoolError("is damaged")
            if end > len(window):
                return
            self._offset += end
            window = window[end:]
            yield chunk

    def _batch(self, track: Track, chunks: list[_Chunk]) -> Batch:
        parts: dict[int, list[memoryview]] = {}
        look = None
        for chunk in chunks:
            self._clock.note(chunk.timestamp, chunk.unix_ns)
            parts.setdefault(chunk.kind, []).append(chunk.data)
            look = chunk if chunk.kind == _IN_FLIGHT else look

        def records(kind: int, structure: str) -> Records:
            dtype = LAYOUT.structures.get(structure) or table.LAYOUT.structures[structure]
            return np.frombuffer(b"".join(parts.get(kind, ())), dtype)

        functions = records(_FUNCTIONS, "mpitrace_table_function")["name"]
        self._functions += [_text(name).decode(errors="replace") for name in functions]
        for *fields, path in records(_MODULES, "mpitrace_table_module").tolist():
            self._loaded.append(Module._make([*fields, os.fsdecode(_text(path))]))
        if _SITES in parts:
            sites = self._site_numbers(track, records(_SITES, "mpitrace_trace_site"))
            self._sites = np.append(self._sites, sites)
        calls = self._calls(records(_CALLS, "mpitrace_trace_call"))
        in_flight = self._in_flight(track, look) if look else None
        self._clock.forget_old(self._frames["entered_at"])

        last = chunks[-1]
        if last.table_flags & _UNHOOKED and _UNHOOKED_GAP not in track.gaps:
            track.gaps.append(_UNHOOKED_GAP)
        lost, self._lost = min(max(last.lost - self._lost, 0), 1 << 62), last.lost
        self.until = self._unix_ns(last.until)
        self.is_whole = last.kind == _WHOLE
        return Batch(track, self.until, calls, in_flight, lost)

    def _site_numbers(self, track: Track, records: Records) -> list[int]:
        places = records[["return_address", "function"]].tolist()
        if new := [place for place in dict.fromkeys(places) if place not in self._numbers]:
            for address, _ in new:
                self._modules.locate(address, self._loaded)
            self._modules.symbolizer.settle(_SYMBOL_WAIT_SECONDS)
            for address, function in new:
                location = self._modules.locate(address, self._loaded)
                site = add_site(track, self._functions[function], location, self._patterns)
                self._numbers[address, function] = site
        return [self._numbers[place] for place in places]

    def _calls(self, records: Records) -> Calls:
        if records["outcome"].max(initial=0) > CallOutcome.ABANDONED:
            raise SpoolError("is damaged")
        calls = np.zeros(len(records), CALL)
        for name in ("result", "tid", "outcome"):
            calls[name] = records[name]
        calls["entered_at"] = self._clock.unix_ns(records["entered_at"])
        # The counters of two cores can be a few ticks apart.
        ended_at = np.maximum(records["ended_at"], records["entered_at"])
        calls["ended_at"] = self._clock.unix_ns(ended_at)
        calls["site"] = sites = self._sites[records["site"]]
        return calls.compress(sites != UNWANTED) if self._patterns else calls

    def _in_flight(self, track: Track, look: _Chunk) -> Calls:
        frames = self._frames = np.frombuffer(bytes(look.data), self._frames.dtype)
        calls = np.zeros(len(frames), CALL)
        calls["entered_at"] = self._clock.unix_ns(frames["entered_at"])
        calls["ended_at"] = self._unix_ns(look.timestamp)
        calls["tid"], calls["outcome"] = frames["tid"], CallOutcome.UNFINISHED
        calls["site"] = sites = np.array(self._site_numbers(track, frames), np.int64)
        return calls.compress(sites != UNWANTED)

    def _unix_ns(self, timestamp: int) -> int:
        return int(self._clock.unix_ns(np.array([timestamp], np.uint64))[0])


def _text(field: np.ndarray[tuple[int], np.dtype[np.uint8]]) -> bytes:
    return field.tobytes().partition(b"\0")[0]
