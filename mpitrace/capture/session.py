"""Follows ranks from when a source finds them until after they have ended."""

from __future__ import annotations

import contextlib
import math
import threading
import time
from collections import Counter
from collections.abc import Container, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from mpitrace.capture.history import History
from mpitrace.capture.sites import with_line_sites
from mpitrace.capture.source import FoundT, Source
from mpitrace.errors import InternalError, MpitraceError, TargetError
from mpitrace.profile.model import Job, Profile, Rank
from mpitrace.profile.notes import Note
from mpitrace.profile.pauses import in_both
from mpitrace.profile.surroundings import Surroundings
from mpitrace.target.identity import Identity

# The collector of a run must not load numpy while its source is dormant.
if TYPE_CHECKING:
    from mpitrace.profile.trace import Batch

_ATTACH_TICK_SECONDS = 0.15
# A backend that cannot tick cannot keep its budget, so after this many in a row it is closed.
_MAX_FAILED_TICKS = 3

SourceT = TypeVar("SourceT", bound=Source[Any], covariant=True)


@dataclass(slots=True)
class _Followed:
    found: Any
    backend: str
    seen_alive_at: int
    history: History = field(default_factory=History)
    latest: Rank | None = None


class Session(Generic[SourceT]):
    """`poll` belongs to one thread; any thread may ask for the `profile`.

    A fault in a backend raises nothing. Its ranks are abandoned: their probes come off, their last
    figures are kept, and `fault` is set. With `hides_abandoned`, profiles leave those figures out,
    since in metrics they would pass for current.
    """

    def __init__(self, source: SourceT, hides_abandoned: bool = False) -> None:
        self.source = source
        self.attach_failures = 0
        self.last_failure: MpitraceError | None = None
        self.fault: InternalError | None = None
        # When a poll last succeeded.
        self.polled_at = -math.inf
        self._hides_abandoned = hides_abandoned
        self._failed_ticks: Counter[str] = Counter()
        self._live: dict[Hashable, _Followed] = {}
        self._ended: dict[Hashable, tuple[Identity, Rank]] = {}
        self._abandoned: dict[Hashable, tuple[Identity, Rank]] = {}
        self._lock = threading.RLock()
        self._is_closed = False
        self._latest = Profile(())
        self._latest_at = -math.inf

    def __enter__(self) -> Session[SourceT]:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def live_ranks(self: Session[Source[FoundT]]) -> list[FoundT]:
        # A copy, since a reading on another thread may retire a rank meanwhile.
        return [followed.found for followed in self._live.copy().values()]

    @property
    def has_seen_ranks(self) -> bool:
        return bool(self._live or self._ended or self._abandoned)

    def has_running_ranks(self) -> bool:
        """Looks now, where `live_ranks` is as of the last poll and may hold zombies."""
        with self._lock:
            return any(self.source.is_running(each.found) for each in self._live.values())

    def backend_counts(self) -> Counter[str]:
        return Counter(each.backend for each in self._live.copy().values())

    def poll(self) -> None:
        """Picks up new ranks and keeps the overhead in check. Call it 10 to 20 times a second."""
        try:
            with self._lock if self.source.is_searched_on_read else contextlib.nullcontext():
                self._follow_new(is_urgent=False)
        finally:
            with self._lock:
                self._tick()
        self.polled_at = time.monotonic()

    def profile(self, max_age: float = 0.0) -> Profile:
        """The figures so far. They are read again if they are older than `max_age` seconds."""
        with self._lock:
            if not self._is_closed and time.monotonic() - self._latest_at > max_age:
                self._latest = self._read()
                self._latest_at = time.monotonic()
            return self._latest

    def final_profile(self) -> Profile:
        """Waits briefly for the names of call sites."""
        self.profile()
        self.source.await_symbols(is_last=True)
        return self.profile()

    def take_calls(self, is_last: bool = False) -> list[Batch]:
        """With `each_call`, the calls since last time. Ask after each poll."""
        from mpitrace.capture.calls import CallSource

        with self._lock:
            if is_last:
                self._retire_ended()
            tracing = [b for b in self.source.backends.values() if isinstance(b, CallSource)]
            return [batch for backend in tracing for batch in backend.take_calls(is_last)]

    def read_jobs(self, launches: Container[str]) -> tuple[Job, ...]:
        """These launches as they are now, at no cost for the others."""
        with self._lock:
            keys = {k for k, v in self._live.items() if v.found.identity.launch in launches}
            if keys:
                self._retire_ended()
                self._read_ranks(keys & self._live.keys(), {})
            return self.last_jobs(launches)

    def last_jobs(self, launches: Container[str]) -> tuple[Job, ...]:
        """These launches as they were last read."""
        with self._lock:
            members = [*self._ended.values(), *self._abandoned.values(), *self._running()]
            return jobs_of(each for each in members if each[0].launch in launches)

    def forget(self, launch: str) -> None:
        """Drops the ranks of a launch that have ended."""
        with self._lock:
            for ranks in (self._ended, self._abandoned):
                for key in [key for key, each in ranks.items() if each[0].launch == launch]:
                    del ranks[key]
            self._latest_at = -math.inf

    def give_up(self, error: Exception) -> None:
        """For a caller that can poll no longer. Profiles then hold the last figures."""
        with self._lock:
            for name in list(self.source.backends):
                self._abandon_backend(name, error)
            self.fault = InternalError("tracing ended early", error)
            self._latest_at = -math.inf

    def close_soon(self) -> None:
        """Starts to detach, which takes a moment, and must not wait for a report to be read."""
        self._is_closed = True
        threading.Thread(target=self.close, name="detach").start()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._live.clear()
            self.source.close()

    def _follow_new(self, is_urgent: bool) -> None:
        ranks = self.source.find(is_urgent)
        ticked_at = time.monotonic()
        for found in ranks:
            with self._lock:
                self._follow(found, expected_ranks=len(ranks))
                # Attaching to a full node takes seconds, and the first ranks need their governor.
                if time.monotonic() - ticked_at > _ATTACH_TICK_SECONDS:
                    self._tick()
                    ticked_at = time.monotonic()

    def _tick(self) -> None:
        now, has_lost_rank = time.monotonic_ns(), False
        for followed in self._live.values():
            if self.source.is_running(followed.found, roughly=True):
                followed.seen_alive_at = now
            else:
                has_lost_rank = True
        for name in list(self.source.backends):
            self._tick_backend(name)
        if has_lost_rank:
            self._retire_ended()
        if surroundings := self.source.surroundings:
            surroundings.keep_only(self._live)
            surroundings.update()

    def _tick_backend(self, name: str) -> None:
        try:
            self.source.backends[name].tick()
        except Exception as error:  # noqa: BLE001
            if name not in self._failed_ticks:
                self.source.notify(f"Warning: the {name} backend has had a fault ({error!r}).")
            self._failed_ticks[name] += 1
            if self._failed_ticks[name] >= _MAX_FAILED_TICKS:
                del self._failed_ticks[name]
                count = self._abandon_backend(name, error)
                ranks = f"{count:,} rank{'s' * (count != 1)}"
                self.source.notify(f"No longer tracing {ranks}: the {name} backend keeps failing.")
        else:
            if name in self._failed_ticks:
                self._failed_ticks[name] = 0

    def _abandon_backend(self, name: str, error: Exception) -> int:
        """Closes it, so that a later rank gets a new one. Returns how many ranks it had."""
        keys = {key for key, followed in self._live.items() if followed.backend == name}
        self._read_ranks(keys, {})
        for key in keys & self._live.keys():
            self.attach_failures += 1
            self.last_failure = InternalError("tracing ended early", error)
            self._abandon(key, error)
        with contextlib.suppress(Exception):
            self.source.backends.pop(name).close()
        return len(keys)

    def _abandon(self, key: Hashable, error: Exception) -> None:
        followed = self._live.pop(key, None)
        if followed and followed.latest:
            rank = replace(followed.latest, notes=(*followed.latest.notes, Note("rank_abandoned")))
            self._abandoned[key] = followed.found.identity, rank
            self.fault = InternalError("tracing ended early", error)
        self._latest_at = -math.inf

    def _follow(self, found: Any, expected_ranks: int) -> None:
        try:
            if len(self._live) >= self.source.max_ranks:
                raise TargetError(
                    f"more than {self.source.max_ranks} ranks run on this node.",
                    "Choose fewer with --pid or --job.",
                )
            backend = self.source.attach(found, expected_ranks)
        except MpitraceError as error:
            if self.source.is_running(found):
                self._note_failure(found, error)
        except Exception as error:  # noqa: BLE001 (one rank must not cost the others their figures)
            self._drop_faulty(found, error)
        else:
            self._live[found.key] = _Followed(found, backend, time.monotonic_ns())

    def _note_failure(self, found: Any, error: MpitraceError) -> None:
        self.attach_failures += 1
        self.last_failure = error
        if self.has_seen_ranks:
            self.source.notify(f"Not tracing process {found.pid}: {error.cause}")

    def _drop_faulty(self, found: Any, error: Exception) -> None:
        failure = InternalError(f"process {found.pid} could not be read", error)
        self._note_failure(found, failure)
        self._abandon(found.key, error)
        for backend in self.source.backends.values():
            with contextlib.suppress(Exception):
                backend.remove(found.key)

    def _read(self) -> Profile:
        if self.source.is_searched_on_read:
            self._follow_new(is_urgent=True)
        self._retire_ended()
        self._read_ranks(set(self._live), {})
        members = [*self._ended.values(), *self._running()]
        warnings: tuple[Note, ...] = ()
        if self.fault and not self._hides_abandoned:
            members += self._abandoned.values()
            warnings = (Note("internal_fault", cause=self.fault.cause),)
        return Profile(jobs_of(members), warnings, self.attach_failures)

    def _running(self) -> list[tuple[Identity, Rank]]:
        return [(each.found.identity, each.latest) for each in self._live.values() if each.latest]

    def _retire_ended(self) -> None:
        is_running = self.source.is_running
        ended = {k: v.seen_alive_at for k, v in self._live.items() if not is_running(v.found)}
        if not ended:
            return
        self._read_ranks(set(ended), ended)
        # This is the last chance to name their call sites.
        self.source.await_symbols()
        for key, rank in self._read_ranks(ended.keys() & self._live, ended).items():
            found = self._live[key].found
            whole = self.source.with_ending(found, rank)
            if self.source.was_rank(whole):
                self._ended[key] = found.identity, whole
        for key in ended.keys() & self._live:
            self.source.backends[self._live.pop(key).backend].remove(key)
        self._latest_at = -math.inf

    def _read_ranks(self, keys: set[Hashable], ended: dict[Hashable, int]) -> dict[Hashable, Rank]:
        """If the reading fails, each rank is read alone, and those that fail again are dropped."""
        ranks: dict[Hashable, Rank] = {}
        for name, backend in list(self.source.backends.items()):
            try:
                ranks |= backend.read(keys, ended)
            except Exception:  # noqa: BLE001
                for key in [k for k, v in self._live.items() if k in keys and v.backend == name]:
                    try:
                        ranks |= backend.read({key}, ended)
                    except Exception as error:  # noqa: BLE001
                        self._drop_faulty(self._live[key].found, error)
        if self.source.surroundings and ranks:
            self.source.surroundings.update(is_wanted=True)
        for key, rank in ranks.items():
            followed = self._live[key]
            ranks[key] = followed.latest = replace(
                followed.history.add_to(in_both(rank, with_line_sites)),
                surroundings=self._surroundings(key, rank),
            )
        return ranks

    def _surroundings(self, key: Hashable, rank: Rank) -> Surroundings | None:
        """Those in a recorder's table cover the rank's whole life, as its other figures do."""
        reader = self.source.surroundings
        if reader and rank.surroundings:
            reader.remove(key)
        return rank.surroundings or (reader.of(key) if reader else None)


def jobs_of(members: Iterable[tuple[Identity, Rank]]) -> tuple[Job, ...]:
    launches: dict[tuple[str, str, int | None], list[Rank]] = {}
    for identity, rank in members:
        launches.setdefault((identity.job_id, identity.launch, identity.size), []).append(rank)
    return tuple(
        Job(*names, tuple(sorted(ranks, key=lambda r: (r.rank is None, r.rank, r.pid))))
        for names, ranks in sorted(launches.items(), key=lambda launch: launch[0][:2])
    )
