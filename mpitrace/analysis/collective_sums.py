"""Adds up the waiting on each communicator, by call site and by the rank that came last."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from mpitrace.analysis.communicators import Communicators, Shared
from mpitrace.analysis.instances import Calls, Floats, Instances
from mpitrace.analysis.waiting import Lateness, Waiting
from mpitrace.profile.collectives import SampledCalls
from mpitrace.profile.model import Rank
from mpitrace.profile.values import Location, line_key

_BATCH_ROWS = 1 << 19
# Every so many rows tell where batches divide. It is prime, to keep step with no rank's sample.
_PROBE_STRIDE = 997

_Sampled = list[tuple[int, SampledCalls]]


class CollectiveSums:
    """The public lists have an entry for each site. `unmatched` is time that cannot be split."""

    def __init__(self, ranks: dict[int, Rank]) -> None:
        self.locations: list[tuple[str, Location]] = []
        self.waiting: list[Waiting] = []
        self.unmatched: list[float] = []
        self._ranks = ranks
        self._sites: dict[tuple[str, object], int] = {}
        self._samples = {n: r.collective_sample for n, r in ranks.items() if r.collective_sample}
        # For each rank, its time in the collectives of each communicator.
        self._spent: defaultdict[int, Counter[Shared]] = defaultdict(Counter)
        communicators = Communicators(ranks.values())
        sampled: defaultdict[Shared, _Sampled] = defaultdict(list)
        for number, sample in self._samples.items():
            for calls in sample.sites:
                shared = communicators.of(ranks[number], calls.communicator)
                seconds = np.maximum(_seconds(calls), sample.threshold_seconds).sum().item()
                if shared and calls.sequences:
                    sampled[shared].append((number, calls))
                    self._spent[number][shared] += seconds
                else:
                    self.unmatched[self._site(calls)] += seconds
        for shared, each in sampled.items():
            self._add(shared, each)

    def _site(self, calls: SampledCalls) -> int:
        site = self._sites.setdefault((calls.function, line_key(calls.location)), len(self._sites))
        if site == len(self.waiting):
            self.locations.append((calls.function, calls.location))
            self.waiting.append(Waiting())
            self.unmatched.append(0.0)
        return site

    def _add(self, shared: Shared, sampled: _Sampled) -> None:
        members = {number: at for at, number in enumerate(shared.views)}
        samples = map(self._samples.get, members)
        thresholds = [sample.threshold_seconds if sample else 0.0 for sample in samples]
        completed, caused = self._completed(shared), dict[int, Floats]()
        for rows in self._batches(sampled, members):
            instances = Instances(rows, thresholds, completed)
            columns = instances.seconds, instances.waiting, instances.unmatched
            seconds, waiting, unmatched = (np.bincount(rows.site, c).tolist() for c in columns)
            for site in np.flatnonzero(np.bincount(rows.site)).tolist():
                self.waiting[site].seconds += seconds[site]
                self.waiting[site].waiting_seconds += waiting[site]
                self.unmatched[site] += unmatched[site]
            for site, each in instances.caused():
                caused[site] = caused.get(site, 0.0) + each
        if caused:
            self._blame(shared, caused)

    def _batches(self, sampled: _Sampled, members: dict[int, int]) -> Iterator[Calls]:
        """Each has whole instances. Lining up a row takes twenty times the memory of keeping it."""
        ends = np.cumsum([len(calls.sequences) for _, calls in sampled])
        member = np.array([members[number] for number, _ in sampled])
        site = np.array([self._site(calls) for _, calls in sampled])
        sequences = np.concatenate([np.asarray(calls.sequences) for _, calls in sampled])
        nanoseconds = np.concatenate([np.asarray(calls.nanoseconds) for _, calls in sampled])
        step = _BATCH_ROWS // _PROBE_STRIDE
        edges = np.unique(np.sort(sequences[::_PROBE_STRIDE])[step::step]).tolist()
        for low, high in pairwise([0, *edges, int(sequences.max()) + 1]):
            if len(rows := np.flatnonzero((sequences >= low) & (sequences < high))):
                at = np.searchsorted(ends, rows, side="right")
                numbers = sequences[rows].astype(np.uint64)
                yield Calls(member[at], site[at], numbers, nanoseconds[rows] / 1e9)

    def _completed(self, shared: Shared) -> int:
        """The collectives that all members have finished. The last rank may be one not seen."""
        if shared.members is None or set(shared.members) != shared.views.keys():
            return 0
        return min(
            max((view.collectives or 0) - (self._ranks[number].state != "finalized"), 0)
            for number, view in shared.views.items()
        )

    def _blame(self, shared: Shared, caused: dict[int, Floats]) -> None:
        others = len(shared.views) - 1
        delays = np.sum(list(caused.values()), axis=0) / others
        held_up = self._held_up(shared)
        passed_on = np.divide(held_up, delays, out=np.zeros(len(delays)), where=delays > 0)
        shares = passed_on.clip(0.0, 1.0).tolist()
        for site, each in caused.items():
            for number, seconds, share in zip(shared.views, each.tolist(), shares, strict=True):
                if seconds > 1e-9:
                    delay = seconds * (1 - share) / others
                    self.waiting[site].last[number].add(Lateness(seconds, seconds * share, delay))

    def _held_up(self, shared: Shared) -> Floats:
        """How much longer than the median each member was in MPI calls that can make it late.

        A collective that all the members are in cannot, since they leave it together.
        """
        first = next(iter(shared.views))
        wider = [each for each in self._spent[first] if each.views.keys() >= shared.views.keys()]
        common = {shared, *wider}
        elsewhere = np.array(
            [
                _returned_seconds(self._ranks[number])
                - sum(self._spent[number][each] for each in common)
                for number in shared.views
            ]
        )
        return np.asarray(elsewhere - np.sort(elsewhere)[(len(elsewhere) - 1) // 2])


def _returned_seconds(rank: Rank) -> float:
    """The call that is still in flight has made it late for nothing so far."""
    in_flight = rank.current_call.seconds if rank.current_call else None
    return (rank.mpi_seconds or 0.0) - (in_flight or 0.0)


def _seconds(calls: SampledCalls) -> Floats:
    return np.asarray(calls.nanoseconds, np.float64) / 1e9
