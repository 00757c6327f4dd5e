"""Runs the stack sampler on the ranks whose probes leave something out."""

import contextlib
import time
from collections.abc import Iterable
from dataclasses import dataclass

from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.bpf.rank import TracedRank
from mpitrace.capture.bpf.tables import Tables
from mpitrace.capture.sample.sampler import affordable_rate, open_sampler
from mpitrace.errors import MpitraceError
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target.process import ProcessKey

SAMPLING_BUDGET_SHARE = 0.3
_LINGER_NS = 500_000_000


@dataclass(slots=True)
class _Run:
    rank: TracedRank
    collected_at: int
    earlier_cost: float
    needed_at: int = 0


class Sampling:
    def __init__(self, options: CaptureOptions, symbolizer: Symbolizer, tables: Tables) -> None:
        self._tables = tables
        self._options = options
        self._sampler = open_sampler(options, symbolizer)
        self._collected_at = 0
        self.locate = self._sampler.locate
        self._runs: dict[ProcessKey, _Run] = {}

    def follow(self, ranks: Iterable[TracedRank]) -> None:
        """Starts and stops sampling to suit what each rank's probes now cover."""
        now = time.monotonic_ns()
        for rank in ranks:
            run = self._runs.get(rank.process.key)
            if self._options.hot_functions or rank.visibility.needs_samples:
                (run or self._start(rank)).needed_at = now
            elif run:
                # The sampler's files close with it, so places get time to be named first.
                rank.estimates.name_places()
                if now - run.needed_at > _LINGER_NS:
                    self.forget(rank.process.key)

    @property
    def budget_share(self) -> float:
        """What is set aside for samples now. While none are taken, the probes may have it all."""
        return SAMPLING_BUDGET_SHARE if self._runs else 0.0

    def collect(self, unless_within_ns: int = 0) -> None:
        if not self._runs or time.monotonic_ns() - self._collected_at < unless_within_ns:
            return
        drained, now = self._sampler.drain(), time.monotonic_ns()
        self._collected_at = now
        is_in_doubt = any(run.rank.visibility.is_in_doubt for run in self._runs.values())
        sites = self._tables.sites() if is_in_doubt else {}
        for key, run in self._runs.items():
            own_sites = sites.get(run.rank.probes.slot)
            run.rank.take_samples(drained.get(key, {}), run.collected_at, now, own_sites)
            run.collected_at = now
            if key in drained:
                cost = self._sampler.status(key).overhead_seconds
                run.rank.sampling_seconds = run.earlier_cost + cost

    def forget(self, key: ProcessKey) -> None:
        if self._runs.pop(key, None):
            self._sampler.remove(key)
            self._limit_rate()

    def close(self) -> None:
        self._sampler.close()

    def _start(self, rank: TracedRank) -> _Run:
        run = self._runs[rank.process.key] = _Run(rank, time.monotonic_ns(), rank.sampling_seconds)
        self._limit_rate()
        # The time of a rank that cannot be sampled is reported as unobserved.
        with contextlib.suppress(MpitraceError):
            self._sampler.add(rank.process.key)
        return run

    def _limit_rate(self) -> None:
        self._sampler.max_rate = affordable_rate(
            self._options, len(self._runs), SAMPLING_BUDGET_SHARE
        )
