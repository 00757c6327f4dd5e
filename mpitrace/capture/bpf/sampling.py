"""Runs the stack sampler on probed ranks, for call paths and for what the probes leave out."""

import contextlib
import time
from dataclasses import dataclass, field

from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.bpf.rank import TracedRank
from mpitrace.capture.bpf.tables import Tables, switches_in
from mpitrace.capture.records import Records
from mpitrace.capture.sample.sampler import affordable_rate, open_sampler
from mpitrace.errors import MpitraceError
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target.process import ProcessKey

# Of the budget: what is set aside for samples that stand in for probes, and for those that serve
# only for paths; and the most that they take where the probes leave it.
_BUDGET_SHARE, _PATHS_BUDGET_SHARE, _LARGEST_SHARE = 0.3, 0.075, 0.65
_WORLD_LIFECYCLE = {"MPI_Init", "MPI_Init_thread", "MPI_Finalize"}
_LIFECYCLE_NS = 50_000_000


@dataclass(slots=True)
class _Run:
    rank: TracedRank
    collected_at: int
    lifecycle_calls: set[str] = field(default_factory=set)


class Sampling:
    def __init__(self, options: CaptureOptions, symbolizer: Symbolizer, tables: Tables) -> None:
        self._tables = tables
        self._options = options
        self._sampler = open_sampler(options, symbolizer)
        self._collected_at = 0
        self._spare_share = 1.0
        # What is set aside for samples now.
        self.budget_share = _BUDGET_SHARE
        self.locate = self._sampler.locate
        self._runs: dict[ProcessKey, _Run] = {}

    def add(self, rank: TracedRank) -> None:
        self._runs[rank.process.key] = _Run(rank, time.monotonic_ns())
        self.set_rate(self._spare_share)
        # The time of a rank that cannot be sampled is reported as unobserved.
        with contextlib.suppress(MpitraceError):
            self._sampler.add(rank.process.key)

    def set_rate(self, spare_share: float) -> None:
        """Exact figures come first, so paths get what the probes leave of the budget."""
        self._spare_share = spare_share
        is_needed = any(run.rank.visibility.needs_samples for run in self._runs.values())
        self.budget_share = _BUDGET_SHARE if is_needed else _PATHS_BUDGET_SHARE
        share = min(max(spare_share, self.budget_share), _LARGEST_SHARE)
        self._sampler.max_rate = affordable_rate(self._options, len(self._runs), share)

    def note_sites(self, rank: TracedRank, sites: Records) -> None:
        if rank.probes.returns == "return":
            self._sampler.set_hidden_returns(rank.process.key, sites["return_address"].tolist())
        run = self._runs[rank.process.key]
        for name in sorted(rank.called & _WORLD_LIFECYCLE - run.lifecycle_calls, reverse=True):
            self.collect(unless_within_ns=_LIFECYCLE_NS)
            rank.resumed_estimates.note_lifecycle(name)
            run.lifecycle_calls.add(name)

    def collect(self, unless_within_ns: int = 0) -> None:
        if not self._runs or time.monotonic_ns() - self._collected_at < unless_within_ns:
            return
        drained, now = self._sampler.drain(), time.monotonic_ns()
        self._collected_at = now
        is_in_doubt = any(run.rank.visibility.is_in_doubt for run in self._runs.values())
        sites = self._tables.sites() if is_in_doubt else {}
        totals = self._tables.totals()
        for key, run in self._runs.items():
            own_sites = sites.get(run.rank.probes.slot)
            switches = switches_in(totals[run.rank.probes.slot])
            run.rank.take_samples(drained.get(key, {}), run.collected_at, now, own_sites, switches)
            run.collected_at = now
            if key in drained:
                status = self._sampler.status(key)
                run.rank.sampling_seconds = status.overhead_seconds
                run.rank.lacks_python = status.lacks_python
                run.rank.fault_paths = status.fault_paths

    def forget(self, key: ProcessKey) -> None:
        if self._runs.pop(key, None):
            self._sampler.remove(key)

    def close(self) -> None:
        self._sampler.close()
