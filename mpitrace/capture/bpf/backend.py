"""The `bpf` backend."""

import itertools
import time
from collections.abc import Container, Mapping
from functools import partial

import numpy as np

from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.bpf import costs, support, syscall
from mpitrace.capture.bpf.calls import CallLog
from mpitrace.capture.bpf.choice import open_attacher
from mpitrace.capture.bpf.messages import Messages
from mpitrace.capture.bpf.probes import RankProbes
from mpitrace.capture.bpf.program import LAYOUT
from mpitrace.capture.bpf.rank import TracedRank, choose_returns
from mpitrace.capture.bpf.sampling import Sampling
from mpitrace.capture.bpf.tables import (
    Tables,
    Totals,
    forget_abandoned_calls,
    forget_ended_threads,
    switches_in,
)
from mpitrace.capture.bpf.throttle import Throttle
from mpitrace.capture.bpf.watchdog_process import Budget
from mpitrace.capture.governor import BURST_SECONDS
from mpitrace.capture.ledger import Reading
from mpitrace.capture.records import SITE, Records
from mpitrace.errors import BackendUnavailableError
from mpitrace.profile.model import Rank
from mpitrace.profile.trace import Batch
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target import procfs
from mpitrace.target.process import ProcessKey, RankProcess

_TOTALS = LAYOUT.structures["mpitrace_rank_totals"]
_NO_SITES = np.zeros(0, SITE)
_NO_THREADS = np.zeros(0, LAYOUT.structures["mpitrace_thread_state"])
# A rank that was found while starting up is still loading libraries.
_LOADING_NS = 500_000_000
# How late it may be noticed that a call which samples stand in for has ended.
_DOUBT_NS = 150_000_000
_PHASE_NS = 100_000_000


class BpfBackend:
    def __init__(
        self, options: CaptureOptions, symbolizer: Symbolizer, expected_ranks: int
    ) -> None:
        support.check_architecture()
        support.check_privileges()
        support.check_lockdown()
        self._options = options
        self._symbolizer = symbolizer
        self._expected_ranks = expected_ranks
        self._ranks: dict[int, TracedRank] = {}
        self._slots = itertools.cycle(range(costs.SLOT + 1, 1 << 16))
        switches = {"EACH_CALL": options.each_call, "MESSAGES": options.messages}
        self._attacher = open_attacher(expected_ranks, switches)
        self.method = self._attacher.method
        self._tables = Tables(self._attacher.program)
        self._sampling = Sampling(options, symbolizer, self._tables)
        self._calls: CallLog | None = None
        self._messages = Messages(self._attacher.program) if options.messages else None
        try:
            if self._messages:
                self._messages.describe_as_sends(costs.PROBES)
            self.costs = costs.measure_costs(self._attacher)
        except (OSError, LookupError) as error:
            self.close()
            raise _refused("a test probe", error) from None
        try:
            if options.each_call:
                self._calls = CallLog(self._tables, symbolizer, options.functions)
        except OSError as error:
            self.close()
            raise _refused("a buffer for the trace", error) from None
        self._throttle = None
        if options.overhead is not None:
            self._throttle = Throttle(options.overhead, self.costs, self._attacher, self._sampling)
            weights = [self.costs.weights.get(name, 0.0) for name in _TOTALS.names or ()]
            budget = Budget(options.overhead, BURST_SECONDS, weights)
            self._attacher.watchdog.enforce(self._attacher.program.ranks.fd, budget)

    def add(self, process: RankProcess) -> None:
        slot = next(slot for slot in self._slots if slot not in self._ranks)
        syscall.allow_descriptors(256 + 8 * len(self._ranks))
        ranks = max(self._expected_ranks, len(self._ranks) + 1, process.identity.size or 0)
        describe = partial(self._messages.describe, process) if self._messages else None
        returns = choose_returns(self._options.returns, process.pid)
        probes = RankProbes(
            self._attacher,
            process.image,
            slot,
            self._options.functions,
            ranks,
            returns,
            describe,
            obeys_pcontrol=not self._options.each_call,
        )
        rank = self._ranks[slot] = TracedRank(
            process, probes, self._options, self._symbolizer, self._sampling.locate
        )
        try:
            self._attacher.program.ranks.reset(slot)
            rank.probe_image()
            # Had the PID been reused meanwhile, the probes would be on a stranger.
            if not procfs.is_running(process.key):
                raise ProcessLookupError(process.pid)
        except OSError as error:
            self.remove(process.key)
            if not procfs.is_running(process.key):
                raise
            raise _refused(f"the probes on process {process.pid}", error) from None
        rank.visibility.attached_at = time.monotonic_ns()
        self._sampling.add(rank)
        if self._calls:
            self._calls.add(rank)

    def tick(self) -> None:
        if not self._ranks:
            return
        self._hear_watchdog()
        totals, now = self._tables.totals(), time.monotonic_ns()
        self._note_hits(totals)
        for slot in self._note_new_sites(totals):
            self._ranks[slot].follow_loads()
        for rank in self._ranks.values():
            if now - rank.visibility.attached_at < _LOADING_NS:
                rank.follow_loads()
        # Only the samples of an interval with no pause in it count, so the intervals must be short.
        if any(totals[slot]["switches"] for slot in self._ranks):
            self._sampling.collect(unless_within_ns=_PHASE_NS)
        if self._throttle:
            self._throttle.tick(self._ranks, totals)
        self._sampling.set_rate(self._throttle.spare_share if self._throttle else 1.0)

    def read(
        self, keys: Container[ProcessKey], ended: Mapping[ProcessKey, int]
    ) -> dict[ProcessKey, Rank]:
        wanted = {slot: rank for slot, rank in self._ranks.items() if rank.process.key in keys}
        if not wanted:
            return {}
        self._hear_watchdog()
        totals = self._tables.totals()
        self._note_hits(totals)
        self._note_new_sites(totals)
        self._sampling.collect()
        if self._calls:
            self._calls.note_ended(ended)
        now = time.monotonic_ns()
        sites, threads, totals = self._tables.sites(), self._tables.threads(), self._tables.totals()
        for slot, rank in wanted.items():
            if slot in threads:
                self._check_calls_in_flight(rank, threads[slot], sites.get(slot, _NO_SITES), ended)
            rank.follow_loads()
        traffic = self._messages.read(wanted) if self._messages else {}
        paused = [slot for slot in wanted if totals[slot]["switches"]]
        resumed = (
            self._messages.read(paused, with_paused=False) if self._messages and paused else {}
        )
        figures = {}
        for slot, rank in wanted.items():
            key = rank.process.key
            reading = Reading(
                sites.get(slot, _NO_SITES),
                threads.get(slot, _NO_THREADS)["record"],
                started_at=rank.visibility.started_at or now,
                now=ended.get(key, now),
                has_ended=key in ended,
                ended_threads_ns=totals[slot]["ended_threads_ns"],
                dropped=totals[slot]["dropped"],
                state=rank.visibility.best,
                wants_sites=self._options.live_sites or key in ended,
                traffic=traffic.get(slot),
            )
            figures[key] = rank.figures(
                reading,
                self.costs.spent(totals[slot]),
                switches_in(totals[slot]),
                resumed.get(slot),
            )
        return figures

    def take_calls(self, is_last: bool) -> list[Batch]:
        if is_last:
            self._sampling.collect()
        return self._calls.take(is_last) if self._calls else []

    def remove(self, key: ProcessKey) -> None:
        slot = next(slot for slot, rank in self._ranks.items() if rank.process.key == key)
        if self._calls:
            self._calls.finish(slot)
        self._ranks.pop(slot).close()
        self._sampling.forget(key)
        if self._throttle:
            self._throttle.forget(slot)
        self._tables.drop(slot)
        if self._messages:
            self._messages.drop(slot)

    def close(self) -> None:
        while self._ranks:
            self._ranks.popitem()[1].close()
        self._sampling.close()
        if self._calls:
            self._calls.close()
        self._attacher.close()

    def _check_calls_in_flight(
        self, rank: TracedRank, threads: Records, sites: Records, ended: Container[ProcessKey]
    ) -> None:
        rank.forget_unseen_returns(threads)
        if rank.process.key in ended:
            # A thread that the rank outlived is not where it died.
            forget_ended_threads(threads, before=int(sites["last_seen"].max(initial=0)))
            return
        forget_abandoned_calls(rank.process.pid, threads)
        if threads["ended_at"].any() and procfs.is_running(rank.process.key):
            self._tables.drop_threads(rank.probes.slot, only_ended=True)

    def _hear_watchdog(self) -> None:
        try:
            lifted = self._attacher.watchdog.heartbeat()
        except OSError as error:
            for rank in self._ranks.values():
                rank.give_up(error)
            return
        if lifted:
            self._note_new_sites(self._tables.totals())
        for slot in lifted.keys() & self._ranks.keys():
            self._ranks[slot].recover(lifted[slot])

    def _note_new_sites(self, totals: Mapping[int, Totals]) -> list[int]:
        """Returns the slots that have some."""
        slots = [s for s, rank in self._ranks.items() if totals[s]["sites"] != rank.known_sites]
        sites = self._tables.sites() if slots else {}
        for slot in slots:
            self._ranks[slot].known_sites = totals[slot]["sites"]
            self._ranks[slot].note_sites(sites.get(slot))
            self._sampling.note_sites(self._ranks[slot], sites.get(slot, _NO_SITES))
        return slots

    def _note_hits(self, totals: Mapping[int, Totals]) -> None:
        every = {slot: rank.visibility for slot, rank in self._ranks.items()}
        news = [slot for slot in every if every[slot].has_news(totals[slot]["entries"])]
        if any(every[slot].is_in_doubt for slot in news):
            self._sampling.collect(unless_within_ns=_DOUBT_NS)
        for slot in news:
            every[slot].note_hits(totals[slot]["entries"], totals[slot]["first_hit_at"])


def _refused(what: str, error: Exception) -> BackendUnavailableError:
    reason = error.strerror if isinstance(error, OSError) else error
    return BackendUnavailableError(
        f"the kernel refused {what} ({reason}).",
        "See what `mpitrace doctor` says,",
        or_launch=True,
    )
