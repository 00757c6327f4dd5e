"""Turns the records of one rank, from either the kernel or the native hooks, into its figures."""

import time
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache

from mpitrace.capture.arguments import is_undecoded, signature_of
from mpitrace.capture.callers import Caller
from mpitrace.capture.records import RECORD, Records
from mpitrace.capture.traffic import Traffic
from mpitrace.profile.classes import (
    FINALIZE_FUNCTIONS,
    INIT_FUNCTIONS,
    LIFECYCLE_FUNCTIONS,
    function_class,
)
from mpitrace.profile.model import (
    Call,
    CallSite,
    FunctionState,
    FunctionStats,
    Payload,
    Rank,
    RankState,
    Thread,
)
from mpitrace.profile.notes import Note
from mpitrace.profile.payloads import add_payloads
from mpitrace.profile.selection import is_local, is_selected
from mpitrace.profile.values import Location
from mpitrace.target.names import returns_error_code

_NESTED = RECORD.constants["MPITRACE_SITE_NESTED"]
_ESTIMATED = RECORD.constants["MPITRACE_SITE_ESTIMATED"]
_TOOL = RECORD.constants["MPITRACE_SITE_TOOL"]
_SITE_FIELDS = [
    "return_address",
    "function",
    "flags",
    "calls",
    "last_seen",
    "total_ns",
    "min_ns",
    "max_ns",
    "errors",
]


@dataclass(frozen=True, slots=True)
class Reading:
    """A copy of a rank's records. Timestamps, in the records too, are nanoseconds on one clock.

    Take `now` first, then the sites, then the threads: a call that returns meanwhile is then
    missed until the next reading, and never counted twice.
    """

    sites: Records
    threads: Records
    started_at: int
    now: int
    has_ended: bool = False
    ended_threads_ns: int = 0
    dropped: int = 0
    # How functions are measured, unless the backend says otherwise afterwards.
    state: FunctionState = "timed"
    wants_sites: bool = True
    # None without `--messages`.
    traffic: Traffic | None = None


@dataclass(slots=True)
class _Place:
    """One function's calls from one return address, over all threads."""

    name: str
    caller: Caller
    rows: list[int] = field(default_factory=list)
    calls: int = 0
    returned: int = 0
    in_flight: int = 0
    last_seen: int = 0
    total_ns: int = 0
    in_flight_ns: int = 0
    oldest_in_flight_ns: int = 0
    min_ns: int | None = None
    max_ns: int = 0
    errors: int = 0
    is_estimated: bool = False
    # Another tool's own calls can hang and are progress, but count in none of the figures.
    is_tools: bool = False
    payload: Payload | None = None

    @property
    def seconds(self) -> float:
        return (self.total_ns + self.in_flight_ns) / 1e9

    @property
    def extremes(self) -> tuple[float | None, float | None]:
        """The seconds of the shortest and the longest call that has returned."""
        return (None, None) if self.min_ns is None else (self.min_ns / 1e9, self.max_ns / 1e9)


def _joined(places: list[_Place]) -> _Place:
    """Several places' calls as one."""
    if len(places) == 1:
        return places[0]
    whole = _Place(places[0].name, places[0].caller)
    for place in places:
        whole.rows += place.rows
        whole.calls += place.calls
        whole.errors += place.errors
        whole.returned += place.returned
        whole.in_flight += place.in_flight
        whole.total_ns += place.total_ns
        whole.in_flight_ns += place.in_flight_ns
        whole.oldest_in_flight_ns = max(whole.oldest_in_flight_ns, place.oldest_in_flight_ns)
        whole.max_ns = max(whole.max_ns, place.max_ns)
    whole.min_ns = min((each.min_ns for each in places if each.min_ns is not None), default=None)
    whole.payload = add_payloads(place.payload for place in places)
    return whole


@lru_cache(maxsize=4096)
def is_progress(name: str) -> bool:
    return function_class(name) != "poll" and not is_local(name)


class Ledger:
    """`names` may grow. `unix_offset` is the Unix time, in seconds, at which the clock was 0."""

    def __init__(
        self,
        blank: Rank,
        names: Sequence[str],
        find_caller: Callable[[int, bool], Caller | None],
        patterns: Sequence[str] = (),
        unix_offset: float | None = None,
    ) -> None:
        notes = (*blank.notes, Note("functions_chosen")) if patterns else blank.notes
        coverage = replace(blank.coverage, patterns=tuple(patterns))
        self._previous = replace(blank, coverage=coverage, notes=notes)
        self._names = names
        self._find_caller = find_caller
        self._patterns = patterns
        self._unix_offset = time.time() - time.monotonic() if unix_offset is None else unix_offset
        self._unmatched: dict[Hashable, tuple[int, int]] = {}

    def update(self, reading: Reading) -> Rank:
        places = self._places(reading.sites)
        now = max([reading.now, *(place.last_seen for place in places.values())])
        busiest_ns, threads = self._add_calls_in_flight(places, reading, now)
        traffic = reading.traffic and reading.traffic.only_from({at for _, at in places})
        own = {key: place for key, place in places.items() if not place.is_tools}
        unread_sends = self._add_payloads(own, reading, traffic) if traffic else 0
        by_name: dict[str, list[_Place]] = {}
        for place in own.values():
            by_name.setdefault(place.name, []).append(place)
        functions = {
            name: self._function(name, group, reading)
            for name, group in sorted(by_name.items())
            if not self._patterns or is_selected(name, self._patterns)
        }

        start, end, state = _lifetime(list(places.values()), reading, now)
        lifecycle = sum(p.seconds for p in places.values() if p.name in LIFECYCLE_FUNCTIONS)
        work = [stats for name, stats in functions.items() if name not in LIFECYCLE_FUNCTIONS]
        # The sum overstates with several threads, and the thread's own total with an unprobed call.
        mpi = min(busiest_ns / 1e9, sum(stats.seconds or 0.0 for stats in work))
        mpi = max(mpi, self._previous.mpi_seconds or 0.0)
        last = max(places.values(), key=lambda place: place.last_seen, default=None)
        progress_at = max((p.last_seen for p in places.values() if is_progress(p.name)), default=0)
        stalled = (now - (progress_at or start)) / 1e9
        sees_all_calls = not self._patterns and not reading.dropped
        calls = (thread.call for thread in threads if thread.call)
        coverage = replace(
            self._previous.coverage,
            has_times=reading.state == "timed",
            has_gaps=self._previous.coverage.has_gaps or reading.dropped > 0,
        )
        self._previous = replace(
            self._previous,
            coverage=coverage,
            observed_seconds=max((end - start) / 1e9 - lifecycle, mpi),
            mpi_seconds=mpi,
            mpi_seconds_exact=all(stats.seconds_exact for stats in work) and sees_all_calls,
            functions=functions,
            started_at=self.unix_time(start),
            ended_at=self.unix_time(end),
            threads=threads,
            current_call=max(calls, key=lambda call: call.seconds or 0.0, default=None),
            last_call=Call(last.name, last.caller.location) if last else None,
            last_progress_at=self.unix_time(progress_at)
            if progress_at and sees_all_calls
            else None,
            stalled_seconds=stalled if sees_all_calls and state == "running" else None,
            dropped_records=reading.dropped,
        ).in_state(state)
        if traffic:
            undecoded = tuple(filter(is_undecoded, functions))
            self._previous = replace(
                self._previous,
                peers=traffic.all_peers(),
                unplaced_messages=traffic.unplaced_messages + unread_sends,
                coverage=replace(coverage, has_arguments=True, undecoded=undecoded),
            )
        return self._previous

    def unix_time(self, timestamp: int) -> float:
        return self._unix_offset + timestamp / 1e9

    def _places(self, sites: Records) -> dict[tuple[int, int], _Place]:
        places: dict[tuple[int, int], _Place] = {}
        returns = sites["histogram"].sum(axis=1).tolist()
        for row, fields in enumerate(sites[_SITE_FIELDS].tolist()):
            address, function, flags, calls, last_seen, total_ns, min_ns, max_ns, errors = fields
            if not (calls or returns[row]) or function >= len(self._names):
                continue
            if flags & _TOOL and flags & _NESTED:
                continue
            place = places.get((function, address))
            if place is None:
                caller = self._find_caller(address, bool(flags & _NESTED))
                if caller is None:
                    continue
                place = places[function, address] = _Place(self._names[function], caller)
            place.rows.append(row)
            place.calls += calls
            place.errors += errors
            place.is_estimated |= bool(flags & _ESTIMATED)
            place.is_tools |= bool(flags & _TOOL)
            place.last_seen = max(place.last_seen, last_seen)
            if returns[row]:
                place.returned += returns[row]
                place.total_ns += total_ns
                place.min_ns = min_ns if place.min_ns is None else min(place.min_ns, min_ns)
                place.max_ns = max(place.max_ns, max_ns)
        return places

    def _add_calls_in_flight(
        self, places: dict[tuple[int, int], _Place], reading: Reading, now: int
    ) -> tuple[int, tuple[Thread, ...]]:
        """Returns the busiest thread's MPI time, and the threads that have been in a call."""
        busiest_ns, threads = reading.ended_threads_ns, []
        for thread in reading.threads:
            thread_ns, call = int(thread["mpi_ns"]), None
            for _, address, entered_at, function, _ in thread["frames"][: thread["depth"]].tolist():
                place = places.get((function, address))
                if place is None:
                    continue
                age = max(now - entered_at, 0)
                place.in_flight += 1
                place.in_flight_ns += age
                place.oldest_in_flight_ns = max(place.oldest_in_flight_ns, age)
                if call is None:
                    thread_ns += 0 if place.name in LIFECYCLE_FUNCTIONS else age
                    waits = reading.traffic.awaited(entered_at) if reading.traffic else ()
                    call = Call(place.name, place.caller.location, age / 1e9, waits_for=waits)
            busiest_ns = max(busiest_ns, thread_ns)
            # The recorder clears the ID of a thread that has ended, and keeps its time.
            if call or (thread_ns and thread["tid"]):
                threads.append(Thread(int(thread["tid"]), call=call))
        return busiest_ns, tuple(threads)

    def _add_payloads(
        self, places: dict[tuple[int, int], _Place], reading: Reading, traffic: Traffic
    ) -> int:
        """Returns how many sends were never read, and so have no peer."""
        payloads, unread_sends = traffic.by_place(), 0
        for key, place in places.items():
            signature = signature_of(place.name)
            if not (signature.moves_data if signature else is_undecoded(place.name)):
                continue
            payload = payloads.get(key) or Payload()
            # Such as a call that an exception ended, or whose record found no room.
            unread = place.calls - place.in_flight - payload.sized_calls - payload.unsized_calls
            if self._is_lost(key, place.calls, unread, reading):
                payload = replace(payload, unsized_calls=payload.unsized_calls + unread)
                unread_sends += unread if signature and signature.sends_to_peer else 0
            place.payload = payload
        return unread_sends

    def _function(self, name: str, places: list[_Place], reading: Reading) -> FunctionStats:
        whole, is_certain = _joined(places), all(place.caller.is_certain for place in places)
        calls, payload, (shortest, longest) = whole.calls, whole.payload, whole.extremes
        is_complete = is_certain and not reading.dropped
        before = self._previous.functions.get(name)
        is_estimated = any(place.is_estimated for place in places)
        has_lost_returns = not is_estimated and self._is_lost(
            name, calls, calls - whole.returned - whole.in_flight, reading
        )
        saw_all_results = is_complete and not has_lost_returns and reading.state == "timed"
        is_sized = is_complete and payload and not payload.unsized_calls
        return FunctionStats(
            calls=calls,
            seconds=max(whole.seconds, before.seconds or 0.0) if before else whole.seconds,
            calls_exact=is_complete,
            seconds_exact=is_complete and not (has_lost_returns or is_estimated),
            state="counted" if is_estimated else reading.state,
            min_seconds=shortest,
            max_seconds=longest,
            timed_seconds=whole.total_ns / 1e9,
            histogram=_histogram(reading.sites, whole.rows) if whole.returned else (),
            sites=_call_sites(places) if reading.wants_sites else (),
            bytes_sent=payload.sent_bytes if payload and is_sized else None,
            payload=payload,
            errors=whole.errors if saw_all_results and returns_error_code(name) else None,
            in_flight_seconds=whole.oldest_in_flight_ns / 1e9 or None,
            calls_may_be_high=not is_certain,
        )

    def _is_lost(self, key: Hashable, calls: int, missing: int, reading: Reading) -> bool:
        """Whether calls that were counted are `missing` from a later record for good."""
        was_missing = self._unmatched.get(key) == (calls, missing)
        self._unmatched[key] = (calls, missing)
        # Each thread may be caught between two records, but not at the same count twice.
        return missing > 0 and (reading.has_ended or was_missing or missing > len(reading.threads))


def _histogram(sites: Records, rows: list[int]) -> tuple[tuple[int, int], ...]:
    every = sites["histogram"]
    counts = every[rows[0]] if len(rows) == 1 else every[rows].sum(axis=0)
    return tuple([pair for pair in enumerate(counts.tolist()) if pair[1]])


def _call_sites(places: list[_Place]) -> tuple[CallSite, ...]:
    groups = [places]
    if len(places) > 1:
        # Places in code that no file holds have no location to tell them apart.
        by_location: dict[Location, list[_Place]] = {}
        for place in places:
            by_location.setdefault(place.caller.location, []).append(place)
        groups = list(by_location.values())
    return tuple(
        CallSite(
            site.caller.location,
            site.calls,
            site.seconds,
            *site.extremes,
            site.payload,
            site.oldest_in_flight_ns / 1e9 or None,
        )
        for site in sorted(map(_joined, groups), key=lambda site: (-site.seconds, -site.calls))
    )


def _lifetime(places: list[_Place], reading: Reading, now: int) -> tuple[int, int, RankState]:
    """From the entry of Init, or the attach, to the return of Finalize, or now."""
    inits = [place for place in places if place.name in INIT_FUNCTIONS]
    finals = [place for place in places if place.name in FINALIZE_FUNCTIONS]
    init_calls = sum(place.calls for place in inits)
    start = inits[0].last_seen - inits[0].total_ns if init_calls == 1 else reading.started_at
    start = min(start, now)

    finalized_at = max((place.last_seen for place in finals), default=0)
    # Callbacks make calls during Finalize; after one session's end, the rank may well go on.
    others_at = max(
        (place.last_seen for place in places if place.name not in FINALIZE_FUNCTIONS), default=0
    )
    is_over = any(place.name == "MPI_Finalize" for place in finals) or (
        reading.has_ended and finalized_at > others_at
    )
    is_over = is_over and sum(place.calls for place in finals) >= init_calls
    if is_over and not any(place.in_flight for place in finals):
        if reading.has_ended or all(place.returned == place.calls for place in finals):
            return start, finalized_at, "finalized"
        return start, finalized_at, "running"
    return start, now, "died" if reading.has_ended else "running"
