"""Follows the ranks of a target, each through the first backend that will take it."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from types import TracebackType

from mpitrace.capture.backend import Backend, CaptureOptions
from mpitrace.capture.choice import BackendChoice
from mpitrace.capture.history import History
from mpitrace.capture.symbols import Symbolizer
from mpitrace.errors import MpitraceError, TargetError
from mpitrace.profile.model import Job, Profile, Rank
from mpitrace.target import procfs
from mpitrace.target.finder import Finder
from mpitrace.target.process import Identity, ProcessKey, RankProcess

MAX_RANKS = 1024
_SYMBOL_WAIT_SECONDS = 0.4


@dataclass(slots=True)
class _Followed:
    process: RankProcess
    backend: Backend
    seen_alive_at: int
    history: History = field(default_factory=History)


class Session:
    """`poll` belongs to one thread; any thread may take a `snapshot`.

    `backends` are names, in order of preference. `notify` gets lines for the user, each once.
    """

    def __init__(
        self,
        finder: Finder,
        options: CaptureOptions,
        backends: Sequence[str],
        notify: Callable[[str], None],
    ) -> None:
        self.finder = finder
        self.options = options
        self.symbolizer = Symbolizer()
        self.attach_failures = 0
        self.last_failure: MpitraceError | None = None
        self._notify = notify
        self._choice = BackendChoice(backends, options, self.symbolizer, notify)
        self._live: dict[ProcessKey, _Followed] = {}
        self._ended: dict[ProcessKey, tuple[Identity, Rank]] = {}
        self._lock = threading.RLock()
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
        return [followed.process for followed in self._live.values()]

    @property
    def has_seen_ranks(self) -> bool:
        return bool(self._live or self._ended)

    def backend_counts(self) -> Counter[str]:
        return Counter(self._choice.name_of(each.backend) for each in self._live.values())

    def prepare(self) -> None:
        """Does a backend's slow set-up now, so that a rank that comes later is caught at once."""
        with self._lock:
            self._choice.prepare()

    def poll(self) -> None:
        """Picks up new ranks and keeps the overhead in check. Call it 10 to 20 times a second."""
        found = self.finder.poll()
        with self._lock:
            for process in found:
                self._follow(process, expected_ranks=len(found))
            now, has_lost_rank = time.monotonic_ns(), False
            for followed in self._live.values():
                if _exists(followed.process.pid):
                    followed.seen_alive_at = now
                else:
                    has_lost_rank = True
            for backend in self._choice.started:
                backend.tick()
            if has_lost_rank:
                self.snapshot()

    def snapshot(self, max_age: float = 0.0) -> Profile:
        with self._lock:
            if time.monotonic() - self._latest_at > max_age:
                self._latest = self._read()
                self._latest_at = time.monotonic()
            return self._latest

    def final_snapshot(self) -> Profile:
        """Waits briefly for the names of call sites."""
        self.snapshot()
        self.symbolizer.settle(_SYMBOL_WAIT_SECONDS)
        return self.snapshot()

    def forget(self, launch: str) -> None:
        """Drops the ranks of a launch that have ended."""
        with self._lock:
            self._ended = {k: v for k, v in self._ended.items() if v[0].launch != launch}
            self._latest_at = float("-inf")

    def close(self) -> None:
        with self._lock:
            self._live.clear()
            self._choice.close()
            self.symbolizer.close()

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
                self.attach_failures += 1
                self.last_failure = error
                if self.has_seen_ranks:
                    self._notify(f"Not tracing process {process.pid}: {error.cause}")
            return
        self._live[process.key] = _Followed(process, backend, time.monotonic_ns())

    def _read(self) -> Profile:
        ended = {k: v.seen_alive_at for k, v in self._live.items() if not procfs.is_running(k)}
        ranks = self._read_backends(ended)
        if ended:
            # This is the last chance to name their call sites.
            self.symbolizer.settle(_SYMBOL_WAIT_SECONDS)
            ranks = self._read_backends(ended)
        members = list(self._ended.values())
        for key, rank in ranks.items():
            followed = self._live[key]
            member = followed.process.identity, replace(rank, history=followed.history.add(rank))
            members.append(member)
            if key in ended:
                self._ended[key] = member
                self._live.pop(key).backend.remove(key)
        for key in ended.keys() - ranks.keys():
            self._live.pop(key).backend.remove(key)
        return Profile(_jobs(members), attach_failures=self.attach_failures)

    def _read_backends(self, ended: dict[ProcessKey, int]) -> dict[ProcessKey, Rank]:
        backends = self._choice.started
        return {key: rank for each in backends for key, rank in each.read(ended).items()}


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
