"""Follows every MPI job on the node, and collects their metrics and its own."""

import contextlib
import gc
import math
import os
import socket
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from importlib.metadata import version

from prometheus_client import ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from mpitrace.agent.events import ProcessEvents
from mpitrace.agent.kernel import refuses_perf_events
from mpitrace.agent.launches import Launches
from mpitrace.agent.ownership import Ownership
from mpitrace.agent.readings import Readings
from mpitrace.agent.saver import Saver
from mpitrace.agent.selection import Selection
from mpitrace.agent.spool import ProfileSpool
from mpitrace.agent.stalls import Stalls
from mpitrace.agent.verdicts import Verdicts
from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.processes import AUTO, MAX_RANKS, Processes
from mpitrace.capture.session import Session
from mpitrace.monitor.watch import Observer, watch
from mpitrace.output.prometheus import ProfileCollector
from mpitrace.output.streams import tell
from mpitrace.stacks.unwinder import Unwinder
from mpitrace.target import background
from mpitrace.target.finder import Finder, Target
from mpitrace.target.identity import Environment
from mpitrace.target.process import RankProcess

_BUSY_POLL_SECONDS = 0.05
# The governor needs two looks at a rank within 0.3 s.
_CALM_POLL_SECONDS = 0.22
_IDLE_POLL_SECONDS = 1.0
# MPI is usually loaded within this long of an exec.
_BUSY_SECONDS = 1.0
_TEXTFILE_SECONDS = 15.0
_JUDGING_SECONDS = 1.0
_STUCK_SECONDS = 60.0
_COMPLAINT_SECONDS = 60.0
_STAGES = ("trace", "spool", "textfile")
_OBJECTS_BETWEEN_COLLECTIONS = 100_000
_OWN_SERIES = 16
# Its totals, and its part of what the functions need.
_SERIES_FOR_A_RANK = 15


class Agent(Collector):
    """`run` belongs to one thread; any thread may `collect`."""

    def __init__(
        self,
        selection: Selection,
        options: CaptureOptions,
        spool: ProfileSpool | None,
        rank_functions: bool,
        max_series: int,
        keep_finished: float,
        stall_seconds: float,
    ) -> None:
        # Nobody has asked for these jobs to be looked at.
        Unwinder.may_stop_threads = False
        self._selection = selection
        self._spool = spool
        self._launches = Launches(keep_finished, max_series // _SERIES_FOR_A_RANK)
        finder = Finder(Target(), self._accept, Ownership().rename)
        self._session = Session(Processes(finder, options, AUTO, tell), hides_abandoned=True)
        # With only some functions traced, a job that makes progress may look stalled.
        patience = math.inf if options.functions else stall_seconds
        self._stalls = Stalls(self._session, patience, self._save_evidence)
        self._verdicts = Verdicts(self._stalls)
        saving = partial(self._surviving, "spool")
        self._saver = spool and Saver(spool, self._session, saving, self._stalls.with_evidence)
        self._readings = Readings(self._session.profile)
        self._events = ProcessEvents()
        self._jobs = ProfileCollector(
            self._readings.for_scrape,
            per_rank_functions=rank_functions,
            max_series=max_series - _OWN_SERIES,
            findings=self._verdicts.of,
        )
        self._process = ProcessCollector("mpitrace_agent", registry=None)
        self._about = {
            "host": socket.gethostname(),
            "version": version("mpitrace"),
            "returns": options.returns,
            "functions": "chosen" if options.functions else "all",
            "discovery": "events" if self._events.are_available else "scan",
        }
        self._errors = Counter(dict.fromkeys(_STAGES, 0))
        self._complained_at = dict.fromkeys(_STAGES, -math.inf)
        self._polled_at = time.monotonic()
        self._busy_until = self._textfile_due_at = self._judging_due_at = 0.0

    def prepare(self) -> None:
        """Compiles the probes, and attaches to the ranks that are there."""
        for name in self._selection.unknown_users():
            tell(f"Warning: the settings name a user {name!r}, who is unknown on this node.")
        if refuses_perf_events():
            tell(
                "Warning: this kernel allows perf events only with CAP_SYS_ADMIN, so MPI time and "
                "stacks are unknown. Run deploy/install-agent.sh again, which grants it."
            )
        self._session.source.prepare()
        # Each reading makes tens of thousands of objects and no cycle: searching them is waste.
        gc.freeze()
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        self._watch([], until=lambda: True)
        background.ration()

    def run(self, stop: threading.Event, write_textfile: Callable[[], None] | None) -> None:
        def write_if_due() -> None:
            if write_textfile and time.monotonic() >= self._textfile_due_at:
                self._textfile_due_at = time.monotonic() + _TEXTFILE_SECONDS
                with self._surviving("textfile", "write the textfile"):
                    write_textfile()

        _tell_systemd("READY=1")
        self._watch([write_if_due], stop.is_set)

    def close(self) -> None:
        """Saves the jobs that still run. The probes come off before the disk is waited for."""
        with contextlib.ExitStack() as stack:
            if self._saver:
                stack.callback(self._saver.close)
            stack.callback(self._session.close)
            stack.callback(self._stalls.close)
            stack.callback(self._events.close)
            if self._saver:
                with self._surviving("spool", "save the running jobs"):
                    self._saver.save_all()

    def problem(self) -> str | None:
        age = time.monotonic() - self._polled_at
        return (
            f"no search for ranks has succeeded for {age:.0f} s" if age > _STUCK_SECONDS else None
        )

    def collect(self) -> Iterator[Metric]:
        yield from self._jobs.collect()
        yield from self._process.collect()
        info = GaugeMetricFamily("mpitrace_agent_info", "The agent.", labels=list(self._about))
        info.add_metric(list(self._about.values()), 1)
        yield info
        errors = CounterMetricFamily(
            "mpitrace_agent_errors", "Failures that the agent went on from.", labels=["stage"]
        )
        for stage, count in self._errors.items():
            errors.add_metric([stage], count)
        yield errors
        if budget := self._session.source.options.overhead:
            meaning = "The share of a rank's time that tracing may take."
            yield GaugeMetricFamily("mpitrace_agent_overhead_budget_ratio", meaning, budget)
        if self._spool:
            meaning = "The size of the saved profiles."
            yield GaugeMetricFamily("mpitrace_agent_spool_bytes", meaning, self._spool.used_bytes)

    def _accept(self, process: RankProcess, environment: Environment) -> bool:
        if not self._selection.accepts(process, environment):
            return False
        if not self._launches.admit(process):
            tell(
                f"Not tracing process {process.pid}: launch {process.identity.launch} has had "
                f"the limit of {MAX_RANKS:,} ranks on this node, or is another user's."
            )
            return False
        if self._saver:
            self._saver.expect(process, time.monotonic())
        return True

    def _watch(self, observers: list[Observer], until: Callable[[], bool]) -> None:
        observers = [self._read_if_due, self._follow_launches, self._judge_if_due, *observers]
        guard = partial(self._surviving, "trace", "follow the ranks")
        watch(self._session, observers, until, wait=self._await_exec, guard=guard)
        # Only a fault that got past the guard ends the watch early.
        if self._session.fault and not until():
            raise self._session.fault

    def _await_exec(self, _: float) -> None:
        """Polls are quick only just after some process has called exec."""
        if is_busy := time.monotonic() < self._busy_until:
            time.sleep(_BUSY_POLL_SECONDS)
        is_idle = self._events.are_available and not self._session.live_ranks
        pause = _IDLE_POLL_SECONDS if is_idle else _CALM_POLL_SECONDS
        for pid in self._events.wait(0 if is_busy else pause):
            self._session.source.finder.notice(pid)
            self._busy_until = time.monotonic() + _BUSY_SECONDS

    def _read_if_due(self) -> None:
        """The agent is healthy only while polls and readings succeed."""
        if self._session.polled_at > self._polled_at:
            self._readings.tick()
            self._polled_at = time.monotonic()
            _tell_systemd("WATCHDOG=1")

    def _follow_launches(self) -> None:
        with self._surviving("trace", "follow the launches"):
            now = time.monotonic()
            finished = self._launches.finish(self._session.live_ranks, now)
            if finished:
                self._textfile_due_at = self._judging_due_at = now
            if self._saver:
                self._saver.save_finished(finished)
                self._saver.save_running(now, self._readings.read_at)
            for launch in self._launches.expire(now, self._readings.scraped_at):
                self._session.forget(launch)
            if finished:
                gc.collect()

    def _judge_if_due(self) -> None:
        if time.monotonic() >= self._judging_due_at:
            self._judging_due_at = time.monotonic() + _JUDGING_SECONDS
            jobs = self._session.last_jobs(self._launches)
            with self._surviving("trace", "take evidence of a stall"):
                self._stalls.observe(jobs)
            with self._surviving("trace", "judge a job"):
                self._verdicts.update(jobs)

    def _save_evidence(self, launch: str) -> None:
        if self._saver:
            self._saver.save_now(launch)

    @contextlib.contextmanager
    def _surviving(self, stage: str, action: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # noqa: BLE001 (whatever one job causes, the rest are served)
            self._errors[stage] += 1
            if time.monotonic() - self._complained_at[stage] > _COMPLAINT_SECONDS:
                self._complained_at[stage] = time.monotonic()
                reason = getattr(error, "strerror", None) or repr(error)
                tell(f"Warning: could not {action}: {reason}.")


def _tell_systemd(state: str) -> None:
    """Does nothing unless systemd asked to be told."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with contextlib.suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as out:
            path = "\0" + address[1:] if address.startswith("@") else address
            out.sendto(state.encode(), socket.MSG_DONTWAIT, path)
