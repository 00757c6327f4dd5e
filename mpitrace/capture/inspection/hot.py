"""Samples the ranks that record their own calls, and so are sampled by no backend."""

import contextlib
from collections.abc import Sequence

from mpitrace.capture.paths import with_paths
from mpitrace.capture.sample.sampler import Sampler
from mpitrace.capture.sample.totals import SampleTotals
from mpitrace.errors import MpitraceError
from mpitrace.profile.model import HotFunction, Rank
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target.process import ProcessKey

_SAMPLES_A_SECOND = 50
_NODE_SAMPLES_A_SECOND = 1000


class HotFunctions:
    def __init__(self, symbolizer: Symbolizer) -> None:
        self._symbolizer = symbolizer
        self._sampler = Sampler(symbolizer)
        self._totals: dict[ProcessKey, SampleTotals] = {}

    def follow(self, keys: Sequence[ProcessKey]) -> None:
        for key in keys:
            if key not in self._totals:
                self._totals[key] = SampleTotals()
                self._sampler.max_rate = min(
                    _SAMPLES_A_SECOND * len(self._totals), _NODE_SAMPLES_A_SECOND
                )
                with contextlib.suppress(MpitraceError):
                    self._sampler.add(key)
        self._drain()

    def collect(self) -> None:
        if self._totals:
            self._drain()
            self._symbolizer.settle(1.0)

    def of(self, rank: Rank) -> tuple[HotFunction, ...]:
        totals = (totals for key, totals in self._totals.items() if key.pid == rank.pid)
        return with_paths(rank, [s for each in totals for s in each.paths.samples()]).hot_functions

    def close(self) -> None:
        self._sampler.close()

    def _drain(self) -> None:
        for key, threads in self._sampler.drain().items():
            self._totals[key].add(threads)
