"""Samples the stacks of many ranks at a bounded cost."""

import time
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum
from functools import lru_cache

from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.fault_paths import fault_paths
from mpitrace.capture.sample.traces import Trace, Traces
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.selection import is_selected
from mpitrace.profile.surroundings import FaultPath
from mpitrace.stacks.helper import HelperDiedError
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.stacks.unwinder import Place, Unwinder, refusal
from mpitrace.target import procfs
from mpitrace.target.process import ProcessKey

SampledCall = tuple[str, Place | None]
# The MPI function, or None outside MPI, and the stack.
SampledPath = tuple[str | None, Trace | None]

# What a sample takes from a rank on a full node, roughly: an interrupt, a copy and the unwinding.
SECONDS_PER_SAMPLE = 30e-6
# Each failure of the helper can take ten seconds. After a user's second, their ranks are
# not sampled for this long.
_BACKOFF_SECONDS = 600.0
# As many as fit in one request.
_MAX_HIDDEN_RETURNS = 1500
_MAX_FAULT_TRACES = 256


class Method(IntEnum):
    """How a rank's main thread is sampled; `enum method` in native/unwind/watch.h."""

    NONE = 0
    PAUSES = 1
    USER_CLOCK = 2
    WALL_CLOCK = 3


@dataclass(slots=True)
class ThreadSamples:
    """One thread's time since the last drain. Time that is not in `seen_seconds` is unobserved."""

    seen_seconds: float = 0.0
    calls: dict[SampledCall, float] = field(default_factory=dict)
    # All the time in which the stack showed a frame of the program's.
    paths: dict[SampledPath, float] = field(default_factory=dict)
    latest_call: SampledCall | None = None
    # Whether the very last sample was in `latest_call`.
    in_call: bool = False
    latest_trace: Trace | None = None


@dataclass(slots=True)
class Status:
    """How the sampling of one rank has gone, up to the last drain."""

    uid: int
    method: Method = Method.NONE
    samples: int = 0
    paused_seconds: float = 0.0
    # Neither perf events nor ptrace are allowed.
    refused: bool = False
    # Its files crashed or stalled the unwinder, so it is no longer sampled.
    abandoned: bool = False
    # It runs Python code, whose frames could not be read.
    lacks_python: bool = False
    # The main thread's page faults outside MPI.
    faults: Counter[Trace] = field(default_factory=Counter)

    @property
    def overhead_seconds(self) -> float:
        return self.samples * SECONDS_PER_SAMPLE + self.paused_seconds

    def fault_paths(self) -> tuple[FaultPath, ...]:
        return fault_paths((trace.stack(is_hot=True), n) for trace, n in self.faults.items())

    def add_faults(self, trace: Trace, count: int) -> None:
        self.faults[trace] += count
        if len(self.faults) > _MAX_FAULT_TRACES:
            self.faults = Counter(dict(self.faults.most_common(_MAX_FAULT_TRACES // 2)))


class Sampler:
    """All the work happens in a helper process; `drain` only reads sums. For one thread at a time.

    `max_rate` is in samples a second, for all ranks together. Time in an MPI function that
    `is_traced` rejects counts as its caller's.
    """

    def __init__(
        self,
        symbolizer: Symbolizer,
        max_rate: float = 1000,
        is_traced: Callable[[str], bool] = lambda name: True,
    ) -> None:
        self._unwinder = Unwinder(symbolizer)
        self.locate = self._unwinder.locate
        self._traces = Traces(self._unwinder, symbolizer)
        self._hidden_returns: dict[int, str] = {}
        self._max_rate = max_rate
        self._is_traced = lru_cache(maxsize=4096)(is_traced)
        self._keys: dict[int, ProcessKey] = {}
        self._statuses: dict[ProcessKey, Status] = {}
        self._failed_at: dict[int, list[float]] = {}

    @property
    def max_rate(self) -> float:
        return self._max_rate

    @max_rate.setter
    def max_rate(self, rate: float) -> None:
        if rate != self._max_rate:
            self._max_rate = rate
            if self._keys:
                self._ask(self._limit_request())

    def add(self, key: ProcessKey) -> None:
        """Raises TargetError if the process has ended or may not be read."""
        if key in self._statuses:
            return
        if key.pid in self._keys:
            self._ask(f"remove {key.pid}")
            del self._keys[key.pid]
        self._hidden_returns.pop(key.pid, None)
        try:
            uid = procfs.status_number(key.pid, "Uid")
        except OSError as error:
            raise refusal(key.pid, error.errno or 0) from None
        if self._is_backing_off(uid):
            self._statuses[key] = Status(uid, abandoned=True)
            return
        for line in self._ask(f"add {key.pid} {key.start_ticks}"):
            if line[0] == "refused":
                raise refusal(key.pid, int(line[2]))
        self._keys[key.pid] = key
        self._statuses[key] = Status(uid)

    def remove(self, key: ProcessKey) -> None:
        """Drain first, and locate what you need: the rank's files are closed."""
        self._statuses.pop(key, None)
        if self._keys.get(key.pid) == key:
            del self._keys[key.pid]
            self._hidden_returns.pop(key.pid, None)
            self._ask(f"remove {key.pid}")
        if not self._statuses:
            self._unwinder.close()

    def set_hidden_returns(self, key: ProcessKey, addresses: Iterable[int]) -> None:
        """The return addresses that uretprobes may replace. Stacks are then unwound past those."""
        if self._keys.get(key.pid) == key:
            words = ("returns", key.pid, *sorted({*addresses} - {0})[:_MAX_HIDDEN_RETURNS])
            self._hidden_returns[key.pid] = " ".join(map(str, words))
            self._ask(self._hidden_returns[key.pid])

    def status(self, key: ProcessKey) -> Status:
        return self._statuses[key]

    def drain(self) -> dict[ProcessKey, dict[int, ThreadSamples]]:
        """What each thread of each rank has added since the last drain."""
        drained: dict[ProcessKey, dict[int, ThreadSamples]] = {key: {} for key in self._statuses}
        thread = ThreadSamples()
        position = latest = latest_call = 0
        # While the lines are those of page faults, which the helper gives as a thread 0.
        faulting: Status | None = None
        for line in self._ask("drain") if self._keys else ():
            if line[0] == "time" and faulting:
                if trace := self._traces.parse(*line[3:]):
                    faulting.add_faults(trace, int(line[1]))
            elif line[0] == "time":
                position += 1
                call, trace = self._add_time(thread, line)
                if call and (position == latest_call or thread.latest_call is None):
                    thread.latest_call, thread.in_call = call, position == latest
                    thread.latest_trace = trace
            elif line[0] == "thread" and line[2] == "0":
                faulting = self._statuses[self._keys[int(line[1])]]
            elif line[0] == "thread":
                faulting = None
                thread = drained[self._keys[int(line[1])]][int(line[2])] = ThreadSamples()
                position, latest, latest_call = 0, int(line[3]), int(line[4])
            elif line[0] == "rank":
                status = self._statuses[self._keys[int(line[1])]]
                status.method = Method(int(line[2])) or status.method
                status.samples += int(line[3])
                status.paused_seconds += int(line[4]) / 1e9
                status.refused = line[5] != "0"
                status.lacks_python = line[6] != "0"
        return drained

    def close(self) -> None:
        self._keys.clear()
        self._statuses.clear()
        self._unwinder.close()

    def _add_time(
        self, thread: ThreadSamples, line: list[str]
    ) -> tuple[SampledCall | None, Trace | None]:
        _, nanoseconds, name, *stack = line
        seconds = int(nanoseconds) / 1e9
        thread.seen_seconds += seconds
        trace = self._traces.parse(*stack)
        call = (name, trace.site if trace else None) if name and self._is_traced(name) else None
        if call:
            thread.calls[call] = thread.calls.get(call, 0.0) + seconds
        if trace:
            path = (name if call else None, trace)
            thread.paths[path] = thread.paths.get(path, 0.0) + seconds
        return call, trace

    def _limit_request(self) -> str:
        return f"limit {max(self._max_rate, 1.0)}"

    def _ask(self, request: str) -> list[list[str]]:
        """A helper that dies loses what it had not handed over; the next carries on."""
        for _ in range(2):
            try:
                if not self._unwinder.is_running:
                    self._traces.forget_numbers()
                    self._unwinder.ask(self._limit_request())
                    for key in self._keys.values():
                        self._unwinder.ask(f"add {key.pid} {key.start_ticks}")
                    for returns in self._hidden_returns.values():
                        self._unwinder.ask(returns)
                return self._unwinder.ask(request)
            except HelperDiedError as death:
                if culprit := self._keys.get(death.culprit or 0):
                    self._abandon(culprit)
        return []

    def _abandon(self, culprit: ProcessKey) -> None:
        uid = self._statuses[culprit].uid
        self._failed_at[uid] = [*self._failed_at.get(uid, [])[-1:], time.monotonic()]
        for key in list(self._keys.values()):
            if key == culprit or (self._statuses[key].uid == uid and self._is_backing_off(uid)):
                self._statuses[self._keys.pop(key.pid)].abandoned = True

    def _is_backing_off(self, uid: int) -> bool:
        now = time.monotonic()
        return sum(now - at < _BACKOFF_SECONDS for at in self._failed_at.get(uid, ())) > 1


def open_sampler(options: CaptureOptions, symbolizer: Symbolizer) -> Sampler:
    return Sampler(
        symbolizer,
        options.max_sample_rate,
        lambda name: name in LIFECYCLE_FUNCTIONS or is_selected(name, options.functions),
    )


def affordable_rate(options: CaptureOptions, ranks: int, budget_share: float = 1.0) -> float:
    """Samples a second, for all ranks together."""
    if options.overhead is None:
        return options.max_sample_rate
    rate = ranks * options.overhead * budget_share / SECONDS_PER_SAMPLE
    return min(options.max_sample_rate, rate)
