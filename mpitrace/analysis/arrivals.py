"""Splits the time in synchronising collectives into waiting for the last rank, and transfer.

Every figure is an estimate. It takes durations alone, so the nodes' clocks need not agree.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from mpitrace.analysis.attribution import Places
from mpitrace.analysis.communicators import Communicators, Shared
from mpitrace.analysis.instances import Calls, Floats, Instances
from mpitrace.analysis.places import UserPlace
from mpitrace.profile.classes import function_class
from mpitrace.profile.collectives import SampledCalls
from mpitrace.profile.model import Rank
from mpitrace.profile.values import Location, line_key

# The share of a site's time by which one of its callers stands for it.
_MAIN_CALLER = 0.8

_SiteKey = tuple[str, object]
_Sampled = list[tuple[int, SampledCalls]]


@dataclass(slots=True)
class Lateness:
    """Of one rank, where it came last."""

    # The other ranks' waiting for it, summed.
    caused_seconds: float = 0.0
    # The part of that for which it had itself been kept in other MPI calls.
    passed_on_seconds: float = 0.0
    # By how long it was late in all, without that part.
    delay_seconds: float = 0.0

    @property
    def own_seconds(self) -> float:
        return self.caused_seconds - self.passed_on_seconds

    def add(self, other: "Lateness", scale: float = 1.0) -> None:
        self.caused_seconds += other.caused_seconds * scale
        self.passed_on_seconds += other.passed_on_seconds * scale
        self.delay_seconds += other.delay_seconds * scale


@dataclass(slots=True)
class Waiting:
    """Sums over ranks."""

    seconds: float = 0.0
    waiting_seconds: float = 0.0
    # By world rank.
    last: defaultdict[int, Lateness] = field(default_factory=lambda: defaultdict(Lateness))

    @property
    def transfer_seconds(self) -> float:
        return max(self.seconds - self.waiting_seconds, 0.0)

    def latest(self) -> list[tuple[int, Lateness]]:
        """Those that are most at fault first."""
        return sorted(self.last.items(), key=lambda each: (-each[1].own_seconds, each[0]))

    def add(self, other: "Waiting", seconds: float, most_waiting: float = math.inf) -> None:
        """Adds `seconds`, in the other's proportions as far as `most_waiting` allows."""
        scale = seconds / other.seconds
        if other.waiting_seconds * scale > most_waiting:
            scale = most_waiting / other.waiting_seconds
        self.seconds += seconds
        self.waiting_seconds += other.waiting_seconds * scale
        for number, lateness in other.last.items():
            self.last[number].add(lateness, scale)


@dataclass(frozen=True, slots=True)
class Split:
    ranks: dict[int, Rank]
    total: Waiting
    # The most waiting first.
    sites: dict[UserPlace, Waiting]
    # By function, the time in collectives that `total` leaves out, the most first.
    unsplit: dict[str, float]


def split_collectives(ranks: Sequence[Rank]) -> Split | None:
    """For ranks of one job. None unless all the members of some communicator have a sample."""
    numbered = {rank.rank: rank for rank in ranks if rank.rank is not None}
    if len(numbered) < 2 or not any(rank.collective_sample for rank in numbered.values()):
        return None
    sums = _Sums(numbered)
    places, (exact, shortest) = Places(ranks), _site_totals(ranks)
    total, sites = Waiting(), defaultdict[UserPlace, Waiting](Waiting)
    unsplit = _collective_seconds(ranks)
    for (function, location), waiting, unmatched in zip(
        sums.locations, sums.waiting, sums.unmatched, strict=True
    ):
        if waiting.seconds:
            # The samples give the proportions, and the site's own total is exact.
            whole, seconds = exact[function, line_key(location)], waiting.seconds
            most = math.inf
            if whole.seconds > 1e-9:
                seconds *= whole.seconds / (waiting.seconds + unmatched)
                # Transfers too short for any sample still take as long as the shortest call.
                most = seconds * max(1 - whole.calls * shortest[function] / whole.seconds, 0.0)
            sites[_place(places, function, location)].add(waiting, seconds, most)
            total.add(waiting, seconds, most)
            unsplit[function] -= seconds
    if not sites:
        return None
    return Split(
        numbered,
        total,
        dict(sorted(sites.items(), key=lambda site: -site[1].waiting_seconds)),
        {name: left for name, left in sorted(unsplit.items(), key=lambda f: -f[1]) if left > 1e-6},
    )


class _Sums:
    """Adds up the communicators by call site. The public lists have an entry for each site."""

    def __init__(self, ranks: dict[int, Rank]) -> None:
        self.locations: list[tuple[str, Location]] = []
        self.waiting: list[Waiting] = []
        self.unmatched: list[float] = []
        self._ranks = ranks
        self._sites: dict[_SiteKey, int] = {}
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
        lengths = [len(calls.sequences) for _, calls in sampled]
        rows = Calls(
            np.repeat([members[number] for number, _ in sampled], lengths),
            np.repeat([self._site(calls) for _, calls in sampled], lengths),
            np.concatenate([np.asarray(calls.sequences) for _, calls in sampled]),
            np.concatenate([_seconds(calls) for _, calls in sampled]),
        )
        samples = map(self._samples.get, members)
        thresholds = [sample.threshold_seconds if sample else 0.0 for sample in samples]
        instances = Instances(rows, thresholds, self._completed(shared))
        columns = instances.seconds, instances.waiting, instances.unmatched
        seconds, waiting, unmatched = (np.bincount(rows.site, each).tolist() for each in columns)
        for site in np.unique(rows.site).tolist():
            self.waiting[site].seconds += seconds[site]
            self.waiting[site].waiting_seconds += waiting[site]
            self.unmatched[site] += unmatched[site]
        if caused := dict(instances.caused()):
            self._blame(shared, caused)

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
                (self._ranks[number].mpi_seconds or 0.0)
                - sum(self._spent[number][each] for each in common)
                for number in shared.views
            ]
        )
        return np.asarray(elsewhere - np.sort(elsewhere)[(len(elsewhere) - 1) // 2])


def _seconds(calls: SampledCalls) -> Floats:
    return np.asarray(calls.nanoseconds, np.float64) / 1e9


@dataclass(slots=True)
class _SiteTotal:
    """Over all ranks."""

    seconds: float = 0.0
    calls: int = 0


def _site_totals(ranks: Sequence[Rank]) -> tuple[dict[_SiteKey, _SiteTotal], dict[str, float]]:
    """Of the collectives that have returned, with each function's shortest call from anywhere."""
    shortest: dict[str, float] = {}
    totals = defaultdict[_SiteKey, _SiteTotal](_SiteTotal)
    for rank in ranks:
        for name, stats in rank.functions.items():
            for site in stats.sites if function_class(name) == "collective" else ():
                total = totals[name, line_key(site.location)]
                total.seconds += max((site.seconds or 0.0) - (site.in_flight_seconds or 0.0), 0.0)
                total.calls += max((site.calls or 0) - bool(site.in_flight_seconds), 0)
                shortest[name] = min(shortest.get(name, math.inf), site.min_seconds or 0.0)
    return totals, shortest


def _collective_seconds(ranks: Sequence[Rank]) -> defaultdict[str, float]:
    seconds: defaultdict[str, float] = defaultdict(float)
    for rank in ranks:
        for name, stats in rank.functions.items():
            if function_class(name) == "collective":
                seconds[name] += stats.seconds or 0.0
    return seconds


def _place(places: Places, function: str, site: Location) -> UserPlace:
    place, share = max(places.of_site(function, site), key=lambda each: each[1])
    return place if share >= _MAIN_CALLER else places.of(site, function)
