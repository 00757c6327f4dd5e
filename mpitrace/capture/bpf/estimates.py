"""Fills in, from stack samples, the time that probes did not see."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from mpitrace.capture.paths import with_paths
from mpitrace.capture.sample.sampler import ThreadSamples
from mpitrace.capture.sample.totals import Locate, SampleTotals
from mpitrace.profile.classes import INIT_FUNCTIONS, LIFECYCLE_FUNCTIONS
from mpitrace.profile.model import Call, CallSite, FunctionStats, Rank, Thread

_NEVER_COUNTED = FunctionStats(calls=0, seconds=0.0)


class Estimates:
    """For one rank."""

    def __init__(self, locate: Locate) -> None:
        self._locate = locate
        self._work = SampleTotals()
        self._lifecycle: dict[str, float] = {}
        # Over the intervals in which some call depended on samples for its time.
        self._needed_seconds = 0.0
        self._seen_seconds = 0.0
        self._unobserved_seconds = 0.0

    @property
    def has_samples(self) -> bool:
        return self._work.seen_seconds > 0

    def credit(
        self,
        threads: Mapping[int, ThreadSamples],
        seconds: float,
        is_untimed: Callable[[str], bool] | None,
    ) -> None:
        """Takes the samples of an interval. `is_untimed` is None if probes timed every call."""
        kept = {}
        for tid, thread in threads.items():
            calls = {
                call: s for call, s in thread.calls.items() if is_untimed and is_untimed(call[0])
            }
            for call in [call for call in calls if call[0] in LIFECYCLE_FUNCTIONS]:
                self._lifecycle[call[0]] = self._lifecycle.get(call[0], 0.0) + calls.pop(call)
            kept[tid] = replace(thread, calls=calls)
        seen_before = self._work.seen_seconds
        self._work.add(kept)
        if is_untimed:
            self._needed_seconds += seconds
            self._seen_seconds += self._work.seen_seconds - seen_before

    def note_gap(self, seconds: float) -> None:
        """Nothing watched the rank for this long."""
        self._needed_seconds += seconds

    def note_lifecycle(self, name: str) -> None:
        """What runs before Init and after Finalize is no part of the observed time."""
        if name in INIT_FUNCTIONS:
            self._work.paths.forget_hot_code()
        else:
            self._work.paths.takes_hot_code = False

    def with_stacks(self, threads: tuple[Thread, ...], sampled_within: float) -> tuple[Thread, ...]:
        """A call that is older than the latest samples, in seconds, has their stack."""
        old = {
            t.id: t.call.function
            for t in threads
            if t.call and (t.call.seconds or 0) > sampled_within
        }
        if not old:
            return threads
        sampled = self._work.calling_threads(self._locate)
        stacks = {t.id: t.stack for t in sampled if t.call and t.call.function == old.get(t.id)}
        return tuple(replace(thread, stack=stacks.get(thread.id)) for thread in threads)

    def with_paths(self, rank: Rank) -> Rank:
        return with_paths(rank, self._work.paths.samples())

    def call_in_flight(self) -> Call | None:
        if not (self._work.in_call and self._work.latest_call):
            return None
        name, place = self._work.latest_call
        return Call(name, self._locate(place), seconds_exact=False)

    def complete(self, rank: Rank, was_untimed: Callable[[str], bool]) -> Rank:
        """Adds the estimates to what the probes measured."""
        sampled = self._work.function_seconds | self._lifecycle
        functions = dict(rank.functions)
        for name in sorted({*filter(was_untimed, functions), *sampled}):
            stats = functions.get(name, _NEVER_COUNTED)
            if name not in sampled and self.has_samples and not stats.seconds_exact:
                continue
            functions[name] = self._function(
                stats, sampled.get(name, 0.0), self._work.sites(name, self._locate)
            )
        if not self._needed_seconds and functions == rank.functions:
            return rank

        init = sum(self._lifecycle.get(name, 0.0) for name in INIT_FUNCTIONS)
        # Finalize has begun before the attach if it was sampled and never counted.
        early = [
            s for n, s in self._lifecycle.items() if n not in {*INIT_FUNCTIONS, *rank.functions}
        ]
        observed = max(rank.observed_seconds - init - sum(early), rank.mpi_seconds or 0.0)
        mpi = min((rank.mpi_seconds or 0.0) + self._work.mpi_seconds, observed)
        unseen = self._needed_seconds - self._seen_seconds
        self._unobserved_seconds = min(max(unseen, self._unobserved_seconds), observed - mpi)
        work = [stats for name, stats in functions.items() if name not in LIFECYCLE_FUNCTIONS]
        return replace(
            rank,
            functions=functions,
            observed_seconds=observed,
            mpi_seconds=None if any(stats.seconds is None for stats in work) else mpi,
            mpi_seconds_exact=rank.mpi_seconds_exact and all(s.seconds_exact for s in work),
            unobserved_seconds=self._unobserved_seconds,
        )

    def _function(
        self, stats: FunctionStats, seconds: float, sampled_sites: tuple[CallSite, ...]
    ) -> FunctionStats:
        if not self.has_samples:
            sites = tuple(replace(site, seconds=None) for site in stats.sites)
            return replace(stats, seconds=None, seconds_exact=False, sites=sites, errors=None)
        by_place = {(site.location.module, site.location.offset): site for site in stats.sites}
        for site in sampled_sites:
            place = site.location.module, site.location.offset
            if known := by_place.get(place):
                site = replace(known, seconds=(known.seconds or 0.0) + (site.seconds or 0.0))
            by_place[place] = site
        return replace(
            stats,
            seconds=(stats.seconds or 0.0) + seconds,
            seconds_exact=False,
            errors=None,
            sites=tuple(sorted(by_place.values(), key=lambda site: -(site.seconds or 0.0))),
        )
