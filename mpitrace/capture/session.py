"""Follows the ranks of a target, each through the first backend that will take it."""

import contextlib
import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from types import TracebackType

from mpitrace.capture.backend import Backend, CaptureOptions
from mpitrace.capture.calls import CallSource
from mpitrace.capture.choice import BackendChoice
from mpitrace.capture.history import History
from mpitrace.errors import InternalError, MpitraceError, TargetError
from mpitrace.output.wording import plural, printable
from mpitrace.profile.model import Job, Profile, Rank
from mpitrace.profile.notes import Note
from mpitrace.profile.trace import Batch
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target import procfs
from mpitrace.target.finder import Finder
from mpitrace.target.process import Identity, ProcessKey, RankProcess

MAX_RANKS = 1024
_SYMBOL_WAIT_SECONDS = 0.4
_ATTACH_TICK_SECONDS = 0.15
# A backend that cannot tick cannot keep its budget, so after this many in a row it is closed.
_MAX_FAILED_TICKS = 3


@dataclass(slots=True)
class _Followed:
    process: RankProcess
    backend: Backend
    seen_alive_at: int
    history: History = field(default_factory=History)
    latest: Rank | None = None


class Session:
    """`poll` belongs to one thread; any thread may take a `snapshot`.

    `backends` are names, in order of preference. `notify` gets lines for the user, each once.

    A fault in a backend raises nothing. Its ranks are abandoned: their probes come off, their last
    figures are kept, and `fault` is set. With `hides_abandoned`, snapshots leave those figures out,
    since in metrics they would pass for current.
    """

    def __init__(
        self,
        finder: Finder,
        options: CaptureOptions,
        backends: Sequence[str],
        notify: Callable[[str], None],
        hides_abandoned: bool = False,
    ) -> None:
        self._notify: Callable[[str], None] = lambda line: notify(printable(line))
        self.finder = finder
        finder.complain = self._notify
        self.options = options
        self.symbolizer = Symbolizer()
        self.attach_failures = 0
        self.last_failure: MpitraceError | None = None
        self.fault: InternalError | None = None
        self._hides_abandoned = hides_abandoned
        self._choice = BackendChoice(backends, options, self.symbolizer, self._notify)
        self._failed_ticks: Counter[str] = Counter()
        self._live: dict[ProcessKey, _Followed] = {}
        self._ended: dict[ProcessKey, tuple[Identity, Rank]] = {}
        self._abandoned: dict[ProcessKey, tuple[Identity, Rank]] = {}
        self._lock = threading.RLock()
        self._is_closed = False
        self._latest = Profile(())
        self._latest_at = float("-inf")

    def __enter__(self) -> "Session":
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        self.close()

    @property
    def live_ranks(self) -> list[RankProcess]:
        # A copy, since a snapshot on another thread may retire a rank meanwhile.
        return [followed.process for followed in self._live.copy().values()]

    @property
    def has_seen_ranks(self) -> bool:
        return bool(self._live or self._ended or self._abandoned)

    def backend_counts(self) -> Counter[str]:
        return Counter(self._choice.name_of(each.backend) for each in self._live.values())

    def prepare(self) -> None:
        """Does a backend's slow set-up now, so that a rank that comes later is caught at once."""
        with self._lock:
            self._choice.prepare()

    def poll(self) -> None:
        """Picks up new ranks and keeps the overhead in check. Call it 10 to 20 times a second."""
        try:
            self._follow_new()
        finally:
            with self._lock:
                self._tick()

    def snapshot(self, max_age: float = 0.0) -> Profile:
        with self._lock:
            if not self._is_closed and time.monotonic() - self._latest_at > max_age:
                self._latest = self._read()
                self._latest_at = time.monotonic()
            return self._latest

    def final_snapshot(self) -> Profile:
        """Waits briefly for the names of call sites."""
        self.snapshot()
        self.symbolizer.settle(_SYMBOL_WAIT_SECONDS)
        return self.snapshot()

    def take_calls(self, is_last: bool = False) -> list[Batch]:
        """With `each_call`, the calls since last time. Ask after each poll."""
        with self._lock:
            if is_last:
                self._retire_ended()
            sources = [each for each in self._choice.started if isinstance(each, CallSource)]
            return [batch for source in sources for batch in source.take_calls(is_last)]

    def read_jobs(self, launches: Container[str]) -> tuple[Job, ...]:
        """These launches as they are now, at no cost for the others."""
        with self._lock:
            keys = {k for k, v in self._live.items() if v.process.identity.launch in launches}
            if keys:
                self._retire_ended()
                self._read_ranks(keys & self._live.keys(), {})
            return self.last_jobs(launches)

    def last_jobs(self, launches: Container[str]) -> tuple[Job, ...]:
        """These launches as they were last read."""
        with self._lock:
            members = [*self._ended.values(), *self._abandoned.values(), *self._running()]
            return _jobs(each for each in members if each[0].launch in launches)

    def forget(self, launch: str) -> None:
        """Drops the ranks of a launch that have ended."""
        with self._lock:
            for ranks in (self._ended, self._abandoned):
                for key in [key for key, each in ranks.items() if each[0].launch == launch]:
                    del ranks[key]
            self._latest_at = float("-inf")

    def give_up(self, error: Exception) -> None:
        """For a caller that can poll no longer. Snapshots then give the last figures."""
        with self._lock:
            for backend in self._choice.started:
                self._abandon_backend(backend, error)
            self.fault = InternalError("tracing ended early", error)
            self._latest_at = float("-inf")

    def close_soon(self) -> None:
        """Starts to detach, which takes a moment, and must not wait for a report to be read."""
        self._is_closed = True
        threading.Thread(target=self.close, name="detach").start()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._live.clear()
            self._choice.close()
            self.symbolizer.close()

    def _follow_new(self) -> None:
        found = self.finder.poll()
        ticked_at = time.monotonic()
        for process in found:
            with self._lock:
                self._follow(process, expected_ranks=len(found))
                # Attaching to a full node takes seconds, and the first ranks need their governor.
                if time.monotonic() - ticked_at > _ATTACH_TICK_SECONDS:
                    self._tick()
                    ticked_at = time.monotonic()

    def _tick(self) -> None:
        now, has_lost_rank = time.monotonic_ns(), False
        for key, followed in self._live.items():
            if _exists(key.pid):
                followed.seen_alive_at = now
            else:
                has_lost_rank = True
        for backend in self._choice.started:
            self._tick_backend(backend)
        if has_lost_rank:
            self._retire_ended()

    def _tick_backend(self, backend: Backend) -> None:
        name = self._choice.name_of(backend)
        try:
            backend.tick()
        except Exception as error:  # noqa: BLE001
            if name not in self._failed_ticks:
                self._notify(f"Warning: the {name} backend has had a fault ({error!r}).")
            self._failed_ticks[name] += 1
            if self._failed_ticks[name] >= _MAX_FAILED_TICKS:
                del self._failed_ticks[name]
                ranks = plural(self._abandon_backend(backend, error), "rank")
                self._notify(f"No longer tracing {ranks}: the {name} backend keeps failing.")
        else:
            if name in self._failed_ticks:
                self._failed_ticks[name] = 0

    def _abandon_backend(self, backend: Backend, error: Exception) -> int:
        """Returns how many ranks it had."""
        keys = {key for key, followed in self._live.items() if followed.backend is backend}
        self._read_ranks(keys, {})
        for key in keys & self._live.keys():
            self.attach_failures += 1
            self.last_failure = InternalError("tracing ended early", error)
            self._abandon(key, error)
        with contextlib.suppress(Exception):
            self._choice.discard(backend)
        return len(keys)

    def _abandon(self, key: ProcessKey, error: Exception) -> None:
        followed = self._live.pop(key, None)
        if followed and followed.latest:
            rank = replace(followed.latest, notes=(*followed.latest.notes, Note("rank_abandoned")))
            self._abandoned[key] = followed.process.identity, rank
            self.fault = InternalError("tracing ended early", error)
        self._latest_at = float("-inf")

    def _follow(self, process: RankProcess, expected_ranks: int) -> None:
        try:
            if len(self._live) >= MAX_RANKS:
                raise TargetError(
                    f"more than {MAX_RANKS} ranks run on this node.",
                    "Choose fewer with --pid or --job.",
                )
            backend = self._choice.add(process, expected_ranks)
        except MpitraceError as error:
            if procfs.is_running(process.key):
                self._note_failure(process, error)
        except Exception as error:  # noqa: BLE001 (one rank must not cost the others their figures)
            self._drop_faulty(process, error)
        else:
            self._live[process.key] = _Followed(process, backend, time.monotonic_ns())

    def _note_failure(self, process: RankProcess, error: MpitraceError) -> None:
        self.attach_failures += 1
        self.last_failure = error
        if self.has_seen_ranks:
            self._notify(f"Not tracing process {process.pid}: {error.cause}")

    def _drop_faulty(self, process: RankProcess, error: Exception) -> None:
        failure = InternalError(f"process {process.pid} could not be read", error)
        self._note_failure(process, failure)
        self._abandon(process.key, error)
        for backend in self._choice.started:
            with contextlib.suppress(Exception):
                backend.remove(process.key)

    def _read(self) -> Profile:
        self._retire_ended()
        self._read_ranks(set(self._live), {})
        members = [*self._ended.values(), *self._running()]
        warnings: tuple[Note, ...] = ()
        if self.fault and not self._hides_abandoned:
            members += self._abandoned.values()
            warnings = (Note("internal_fault", cause=self.fault.cause),)
        return Profile(_jobs(members), warnings, self.attach_failures)

    def _running(self) -> list[tuple[Identity, Rank]]:
        return [(each.process.identity, each.latest) for each in self._live.values() if each.latest]

    def _retire_ended(self) -> None:
        ended = {k: v.seen_alive_at for k, v in self._live.items() if not procfs.is_running(k)}
        if not ended:
            return
        self._read_ranks(set(ended), ended)
        # This is the last chance to name their call sites.
        self.symbolizer.settle(_SYMBOL_WAIT_SECONDS)
        for key, rank in self._read_ranks(ended.keys() & self._live, ended).items():
            # A tool that is merely linked with MPI was never a rank, and has not died.
            if rank.functions or rank.rank is not None:
                self._ended[key] = self._live[key].process.identity, rank
        for key in ended.keys() & self._live:
            self._live.pop(key).backend.remove(key)
        self._latest_at = float("-inf")

    def _read_ranks(
        self, keys: set[ProcessKey], ended: dict[ProcessKey, int]
    ) -> dict[ProcessKey, Rank]:
        """If the reading fails, each rank is read alone, and those that fail again are dropped."""
        ranks: dict[ProcessKey, Rank] = {}
        for backend in self._choice.started:
            try:
                ranks |= backend.read(keys, ended)
            except Exception:  # noqa: BLE001
                for key in [k for k, v in self._live.items() if k in keys and v.backend is backend]:
                    try:
                        ranks |= backend.read({key}, ended)
                    except Exception as error:  # noqa: BLE001
                        self._drop_faulty(self._live[key].process, error)
        for key, rank in ranks.items():
            followed = self._live[key]
            ranks[key] = followed.latest = replace(rank, history=followed.history.add(rank))
        return ranks


def _exists(pid: int) -> bool:
    """A quick test, which takes a zombie for alive until the next snapshot."""
    try:
        os.kill(pid, 0)
    except OSError as error:
        return isinstance(error, PermissionError)
    return True


def _jobs(members: Iterable[tuple[Identity, Rank]]) -> tuple[Job, ...]:
    launches: dict[tuple[str, str, int | None], list[Rank]] = {}
    for identity, rank in members:
        launches.setdefault((identity.job_id, identity.launch, identity.size), []).append(rank)
    return tuple(
        Job(*names, tuple(sorted(ranks, key=lambda r: (r.rank is None, r.rank, r.pid))))
        for names, ranks in sorted(launches.items(), key=lambda launch: launch[0][:2])
    )
