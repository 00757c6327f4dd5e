"""Sorts the kernel's record of each call by rank, and names its function and place."""

import socket
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from mpitrace.bundle import RECORDER_NAME
from mpitrace.capture.bpf.buffers import Buffers
from mpitrace.capture.bpf.program import LAYOUT, NUMBER
from mpitrace.capture.bpf.rank import TracedRank
from mpitrace.capture.bpf.tables import Tables, by_slot, forget_abandoned_calls
from mpitrace.capture.calls import UNWANTED, add_site
from mpitrace.capture.records import Records
from mpitrace.profile.notes import Note
from mpitrace.profile.trace import CALL, NO_CALLS, Batch, CallOutcome, Calls, Track
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target.process import ProcessKey

# Between looks at the calls in flight and at the count of lost ones.
_LOOK_NS = 250_000_000
# Calls are held back for the names of new places. One that takes longer is named in later calls.
_HOLD_NS = 3_000_000_000
_NAMING_NS = 10_000_000_000


@dataclass(slots=True)
class _Followed:
    rank: TracedRank
    track: Track
    # Site numbers, by return address and function.
    numbers: dict[tuple[int, int], int] = field(default_factory=dict)
    # The return address of each site that may yet get a better name, and until when.
    unnamed: dict[int, tuple[int, int]] = field(default_factory=dict)
    earlier_sites: dict[object, int] = field(default_factory=dict)
    lost: int = 0
    ended_at: int | None = None


class CallLog:
    """Raises OSError if the kernel refuses its buffers."""

    def __init__(self, tables: Tables, symbolizer: Symbolizer, patterns: Sequence[str]) -> None:
        self._tables = tables
        self._symbolizer = symbolizer
        self._patterns = patterns
        self._lost = tables.program.map(
            "lost_calls", LAYOUT.structures["mpitrace_site_key"], NUMBER
        )
        self._buffers = Buffers(tables.program)
        self._unix_offset = time.time_ns() - time.monotonic_ns()
        self._followed: dict[int, _Followed] = {}
        self._batches: list[Batch] = []
        self._looked_at = 0
        self._held_until = 0

    def add(self, rank: TracedRank) -> None:
        process, who = rank.process, rank.process.identity
        host = socket.gethostname()
        track = Track(who.launch, who.rank, who.size, host, process.pid, process.command, "bpf")
        self._followed[rank.probes.slot] = _Followed(rank, track)

    def note_ended(self, ended: Mapping[ProcessKey, int]) -> None:
        for followed in self._followed.values():
            followed.ended_at = ended.get(followed.rank.process.key, followed.ended_at)

    def take(self, is_last: bool) -> list[Batch]:
        self._collect(ending=set(self._followed) if is_last else set())
        if self._held_until:
            return []
        batches, self._batches = self._batches, []
        return batches

    def finish(self, slot: int) -> None:
        """Before the rank's files are closed and its records dropped."""
        if slot in self._followed:
            self._collect(ending={slot})
        self._lost.delete_slot(slot)

    def close(self) -> None:
        self._buffers.close()

    def _collect(self, ending: set[int]) -> None:
        now = time.monotonic_ns()
        looks = bool(ending) or now - self._looked_at > _LOOK_NS
        # First, so that a call which returns meanwhile is seen twice rather than never.
        threads = self._tables.threads() if looks else {}
        lost = self._count_lost() if looks else {}
        self._looked_at = now if looks else self._looked_at
        records = self._buffers.drain()
        rows = dict(by_slot(records["slot"]))
        for slot, followed in self._followed.items():
            if not looks and slot not in rows:
                continue
            calls = self._calls(followed, records[rows[slot]]) if slot in rows else NO_CALLS
            in_flight = self._in_flight(followed, threads.get(slot), now) if looks else None
            newly_lost = lost.get(slot, followed.lost) - followed.lost
            followed.lost += newly_lost
            if slot in ending:
                followed.track.gaps = followed.rank.gaps
                if any(site.location.module == RECORDER_NAME for site in followed.track.sites):
                    followed.track.gaps.append(Note("sites_hidden"))
            until = (followed.ended_at or now) + self._unix_offset
            self._batches.append(
                Batch(followed.track, until, calls, in_flight, newly_lost, slot in ending)
            )
        self._name_sites(now, is_ending=bool(ending))
        for slot in ending:
            del self._followed[slot]

    def _calls(self, followed: _Followed, records: Records) -> Calls:
        # User addresses leave the top bits free, but for a damaged stack.
        places = records["return_address"] ^ (records["function"].astype(np.uint64) << 48)
        _, firsts, which = np.unique(places, return_index=True, return_inverse=True)
        fields = records[firsts][["return_address", "function", "depth"]].tolist()
        sites = np.array([self._site(followed, *each) for each in fields])[which]
        calls = np.zeros(len(records), CALL)
        for name in ("entered_at", "ended_at", "result", "tid", "outcome"):
            calls[name] = records[name]
        calls["entered_at"] += self._unix_offset
        calls["ended_at"] += self._unix_offset
        calls["site"] = sites
        return calls.compress(sites != UNWANTED)

    def _in_flight(self, followed: _Followed, threads: Records | None, now: int) -> Calls:
        found = []
        if threads is not None:
            if followed.ended_at is None:
                forget_abandoned_calls(followed.track.pid, threads)
            for thread in threads["record"]:
                frames = thread["frames"][: thread["depth"]]
                fields = frames[["return_address", "function", "entered_at"]].tolist()
                for depth, (address, function, entered_at) in enumerate(fields):
                    site = self._site(followed, address, function, depth)
                    found.append((entered_at, site, thread["tid"], CallOutcome.UNFINISHED))
        found += self._earlier_call(followed)
        offset, seen_at = self._unix_offset, followed.ended_at or now
        rows = [
            (entered_at + offset, max(seen_at, entered_at) + offset, 0, 0, site, tid, outcome)
            for entered_at, site, tid, outcome in found
            if site != UNWANTED
        ]
        return np.array(rows, CALL)

    def _earlier_call(self, followed: _Followed) -> list[tuple[int, int, int, CallOutcome]]:
        """A rank that was stuck before the attach fires no probe. Stack samples show its call."""
        visibility, call = followed.rank.visibility, followed.rank.estimates.call_in_flight()
        if call is None or call.function not in visibility.earlier_calls:
            return []
        if call not in followed.earlier_sites:
            site = add_site(followed.track, call.function, call.location, self._patterns)
            followed.earlier_sites[call] = site
        return [(visibility.attached_at, followed.earlier_sites[call], 0, CallOutcome.EARLIER)]

    def _count_lost(self) -> dict[int, int]:
        totals = self._tables.totals()
        lost = Counter({slot: totals[slot]["dropped"] for slot in self._followed})
        keys, counts = self._lost.items()
        for (address, slot, function), calls in zip(keys.tolist(), counts["value"], strict=True):
            followed = self._followed.get(slot)
            if followed and self._site(followed, address, function, 0) != UNWANTED:
                lost[slot] += int(calls)
        return lost

    def _site(self, followed: _Followed, address: int, function: int, depth: int) -> int:
        if (address, function) not in followed.numbers:
            site = UNWANTED
            if caller := followed.rank.callers.find(address, nested=depth > 0):
                name = followed.rank.probes.names[function]
                site = add_site(followed.track, name, caller.location, self._patterns)
            if site != UNWANTED:
                followed.unnamed[site] = address, time.monotonic_ns() + _NAMING_NS
                self._held_until = self._held_until or time.monotonic_ns() + _HOLD_NS
            followed.numbers[address, function] = site
        return followed.numbers[address, function]

    def _name_sites(self, now: int, is_ending: bool) -> None:
        if self._held_until:
            left = max(self._held_until - now, 0) / 1e9
            # The buffers would fill during a wait, so only a rank's last chance is worth one.
            if self._symbolizer.settle(left if is_ending else 0) or is_ending or not left:
                self._held_until = 0
        for followed in self._followed.values():
            sites = followed.track.sites
            for site, (address, deadline) in list(followed.unnamed.items()):
                caller = followed.rank.callers.find(address, nested=False)
                if caller:
                    sites[site] = sites[site]._replace(location=caller.location)
                if sites[site].location.function or now > deadline:
                    del followed.unnamed[site]
