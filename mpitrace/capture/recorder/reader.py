"""Turns successive readings of one table into a rank's figures."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from mpitrace.capture.callers import Caller
from mpitrace.capture.ledger import Ledger, Reading
from mpitrace.capture.pauses import ResumedLedger
from mpitrace.capture.recorder.ending import with_ending
from mpitrace.capture.recorder.flight import FlightReader
from mpitrace.capture.recorder.phases import read_switches, resumed_traffic, with_history
from mpitrace.capture.recorder.python import read_exception
from mpitrace.capture.recorder.stacks import SampledStacks
from mpitrace.capture.recorder.table import LAYOUT, Module, Table, TableError
from mpitrace.capture.recorder.tool_calls import read_tool_calls
from mpitrace.capture.records import Records
from mpitrace.capture.surroundings.record import RecordDecoder
from mpitrace.capture.traffic import Traffic
from mpitrace.profile.consistency import contradictions
from mpitrace.profile.model import Rank, Transfer
from mpitrace.profile.notes import Code, Note
from mpitrace.profile.pauses import in_both, resumed, whole
from mpitrace.profile.values import Location, Stack

# Far above what a rank can reach, and low enough that the sums of a table's sites cannot overflow.
_LARGEST_COUNT = 1 << 47
_LONGEST_NS = 1 << 57
_MOST_BYTES = 1 << 61
# A call reads the clock twice, and the rest of its recording takes about one more read.
_CLOCK_READS_A_CALL = 3
_ESTIMATED = LAYOUT.constants["MPITRACE_SITE_ESTIMATED"]
_PEER_ANY = LAYOUT.constants["MPITRACE_PEER_ANY"]


class TableReader:
    """`locate` names a return address, given the table's modules. Raises TableError.

    `is_saved` says that the table no longer changes, even if its rank was running. With `stacks`,
    the rank gets its call paths and its threads' stacks too.
    """

    def __init__(
        self,
        table: Table,
        blank: Rank,
        locate: Callable[[int, Sequence[Module]], Location],
        patterns: Sequence[str] = (),
        is_saved: bool = False,
        stacks: SampledStacks | None = None,
    ) -> None:
        self.stacks = stacks
        self._is_saved = is_saved
        self.table = table
        self.latest = blank
        self._locate = locate
        # With patterns, the ledger has a note of its own.
        self._has_patterns = bool(patterns)
        self._names: list[str] = []
        self._modules: list[Module] = []
        self._started, started_unix_ns = table.header["started"].item()
        self._tick_ns = table.number("tick_ns_q32") / 2**32
        self._seen_alive = self._started
        self._drift = 0
        self._surroundings = RecordDecoder()
        ledger = partial(Ledger, blank, self._names, self._caller, patterns, started_unix_ns / 1e9)
        self._ledger, self._resumed = ledger(), ResumedLedger(ledger)
        self._flight = FlightReader(self._names, self._location, self._inlined, self._unix_time)

    def saw_alive(self) -> None:
        """A rank that is killed ends at the last such moment."""
        self._seen_alive = self.table.timestamp_now()

    def was_alive_at(self, unix_time: float) -> None:
        seconds = unix_time - self._ledger.unix_time(0)
        self._seen_alive = self._started + max(int(seconds * 1e9 / self._tick_ns), 0)

    def read(self, has_ended: bool) -> Rank:
        """Once a table has gone wrong, the rank keeps its last figures, with a note."""
        try:
            self.latest = self.read_or_raise(has_ended)
        except TableError as error:
            self.stop_early(has_ended, str(error))
        return self.latest

    def stop_early(self, has_ended: bool, why: str) -> Rank:
        self.latest = replace(
            in_both(self.latest, _inexact),
            stalled_seconds=None,
            notes=(Note("table_failed", cause=why),),
            coverage=replace(self.latest.coverage, has_gaps=True),
        )
        if has_ended and not self.latest.ending:
            self.latest = self.latest.in_state("died")
        return self.latest

    def read_or_raise(self, has_ended: bool) -> Rank:
        is_live = not (has_ended or self._is_saved)
        if is_live:
            self.saw_alive()
        read_at = time.time()
        table = self.table = Table.read(self.table.fd)
        sites, threads = table.sites(), table.array("threads")["record"]
        traffic = self._traffic(table) if table.has_flag("MESSAGES") else None
        self._names += table.functions(len(self._names))
        self._modules += table.modules(len(self._modules))
        _check(sites, threads)
        as_written, last_seen = threads.copy(), sites[["function", "last_seen"]].tolist()
        sites["last_seen"] = self._nanoseconds(sites["last_seen"])
        threads["frames"]["entered_at"] = self._nanoseconds(threads["frames"]["entered_at"])
        saved_at, saved_unix_ns = table.header["saved"].item()
        latest = max(self._seen_alive, saved_at)
        now = self._since_start(latest)
        dropped = min(table.number("dropped_calls"), _LARGEST_COUNT)
        reading = Reading(sites, threads, 0, now, has_ended, dropped=dropped, traffic=traffic)
        rank = self._ledger.update(reading)

        is_end_unknown = latest == self._started and rank.state == "died"
        if is_end_unknown and rank.current_call:
            rank = replace(rank, current_call=replace(rank.current_call, seconds_exact=False))
        notes: dict[Code, bool] = {
            "still_running": self._is_saved and rank.state == "running",
            "end_unseen": is_end_unknown,
            "shm_full": table.has_flag("PRIVATE"),
            "hooks_missing": table.has_flag("UNHOOKED"),
            "recorded_functions_chosen": table.has_flag("CHOSEN") and not self._has_patterns,
            "sites_full": not sites["return_address"].all(),
            "returns_lost": any(
                stats.calls_exact and not stats.seconds_exact and stats.state == "timed"
                for stats in rank.functions.values()
            ),
            "polls_estimated": any(stats.state == "counted" for stats in rank.functions.values()),
        }
        misses_calls = table.has_flag("CHOSEN") or table.has_flag("UNHOOKED")
        read_seconds = min(table.number("clock_read_ps") / 1e12, 1e-3)
        reads = sites["calls"] @ np.where(sites["flags"] & _ESTIMATED, 1.0, _CLOCK_READS_A_CALL)
        rank = replace(
            rank,
            notes=(*rank.notes, *(Note(code) for code in notes if notes[code])),
            mpi_seconds_exact=rank.mpi_seconds_exact and not misses_calls,
            last_progress_at=None if misses_calls else rank.last_progress_at,
            stalled_seconds=None if misses_calls else rank.stalled_seconds,
            overhead_seconds=float(reads) * read_seconds,
            exception=read_exception(table),
            tool_calls=read_tool_calls(sites, self._names, self._location),
            surroundings=self._surroundings.decode(table.array("surroundings").tobytes()),
            coverage=replace(
                rank.coverage,
                patterns=None if notes["recorded_functions_chosen"] else rank.coverage.patterns,
                has_gaps=rank.coverage.has_gaps or table.has_flag("UNHOOKED"),
                unhooked=table.unhooked(),
            ),
        )
        # Metrics have as little use for a running rank's durations or history as for its paths.
        in_full = rank.state != "running" or not self.stacks or self.stacks.has_live_paths
        if not (misses_calls or dropped):
            rank = self._flight.add_to(rank, table, sites, as_written, is_live, in_full)
        if (switches := read_switches(table, self._since_start)).number:
            sent = traffic and resumed_traffic(table, traffic, switches.is_paused)
            rank = self._resumed.add_to(rank, reading, switches, sent)
        if self.stacks:
            rank = whole(
                self.stacks.add_to(resumed(rank), table, self._names, last_seen, as_written)
            )
        if in_full:
            rank = in_both(rank, partial(with_history, table=table, unix_time=self._unix_time))
        rank = with_ending(rank, table, self._failed_stack)
        # Saved with the others, such a rank would make their file unreadable.
        if any(contradictions(rank)) or (rank.pauses and any(contradictions(resumed(rank)))):
            raise TableError("holds impossible figures")
        if is_live:
            self._drift = round(read_at - self._ledger.unix_time(now))
        elif self._is_saved and latest == saved_at:
            # More than a thousandth is no drift: the date was set, or the table is damaged.
            drift = round(saved_unix_ns / 1e9 - self._ledger.unix_time(now))
            self._drift = drift if abs(drift) < now / 1e12 else 0
        return _shifted(rank, self._drift)

    def _failed_stack(self, number: int, address: int) -> Stack | None:
        sampled = self.stacks.stack(self.table, number) if self.stacks else None
        return sampled or Stack([self._location(address + 1)])

    def _traffic(self, table: Table) -> Traffic:
        waits, payloads, peers = map(table.array, ("waits", "payloads", "peers"))
        _check_sums(_LARGEST_COUNT, payloads["histogram"], payloads["unsized_calls"])
        _check_sums(_LARGEST_COUNT, peers["messages"], peers["unsized_messages"])
        _check_sums(_MOST_BYTES, payloads["sent_bytes"], payloads["fetched_bytes"])
        _check_sums(_MOST_BYTES, peers["sent_bytes"])
        if peers["communicator"].any() or peers["rank"].max(initial=0) >= _PEER_ANY:
            raise TableError("holds impossible figures")
        waits = waits[waits["entered_at"] > 0]
        return Traffic(
            payloads,
            peers,
            min(table.number("unplaced_messages"), _LARGEST_COUNT),
            {
                entered_at: tuple(_transfer(*each) for each in transfers[:count].tolist())
                for entered_at, count, transfers in zip(
                    self._nanoseconds(waits["entered_at"]).tolist(),
                    waits["count"].tolist(),
                    waits["transfers"],
                    strict=True,
                )
            },
        )

    def _caller(self, return_address: int, nested: bool) -> Caller:
        # The recorder has already left out the library's own calls.
        return Caller(self._location(return_address))

    def _location(self, return_address: int) -> Location:
        return self._locate(return_address, self._modules) if return_address else Location()

    def _inlined(self, return_address: int) -> Stack | None:
        if not self.stacks:
            return None
        return Stack(tuple(self.stacks.frames(return_address - 1, self._modules)))

    def _unix_time(self, timestamp: int) -> float:
        nanoseconds = min(max((timestamp - self._started) * self._tick_ns, 0), _LONGEST_NS)
        return self._ledger.unix_time(int(nanoseconds)) + self._drift

    def _since_start(self, timestamp: int) -> int:
        return int(self._nanoseconds(np.array([timestamp], np.uint64))[0])

    def _nanoseconds(self, timestamps: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """Since the table was created."""
        ticks = (timestamps - np.uint64(self._started)).astype(np.int64)
        return np.asarray(np.clip(ticks * self._tick_ns, 0, _LONGEST_NS), np.uint64)


def _inexact(rank: Rank) -> Rank:
    functions = {
        name: replace(stats, calls_exact=False, seconds_exact=False, bytes_sent=None, errors=None)
        for name, stats in rank.functions.items()
    }
    return replace(rank, functions=functions, mpi_seconds_exact=False)


def _check(sites: Records, threads: Records) -> None:
    _check_sums(_LARGEST_COUNT, sites["calls"], sites["histogram"], sites["errors"])
    times = (sites["total_ns"], sites["min_ns"], sites["max_ns"], threads["mpi_ns"])
    if any(each.max(initial=0) > _LONGEST_NS for each in times):
        raise TableError("holds impossible figures")


def _check_sums(most: int, *columns: NDArray[np.uint64]) -> None:
    if any(column.sum(dtype=float) > most for column in columns):
        raise TableError("holds impossible figures")


def _transfer(peer_and_flag: int, tag: int) -> Transfer:
    is_send, peer = divmod(peer_and_flag, LAYOUT.constants["MPITRACE_TRANSFER_SEND"])
    return Transfer(
        "send" if is_send else "receive",
        peer if peer < _PEER_ANY else "any" if peer == _PEER_ANY else None,
        tag if tag >= 0 else "any",
    )


def _shifted(rank: Rank, drift: int) -> Rank:
    """The measured rate can be a second or two a day off, which must not look like a stall."""
    if not drift or rank.ended_at is None or rank.last_progress_at is None:
        return rank
    return replace(
        rank, ended_at=rank.ended_at + drift, last_progress_at=rank.last_progress_at + drift
    ).in_state(rank.state)
