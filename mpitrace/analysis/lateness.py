"""Which ranks came last to collectives, and what they ran meanwhile."""

import math
from dataclasses import dataclass

from mpitrace.analysis.arrivals import Lateness, Split
from mpitrace.analysis.call_tree import evenly_chosen
from mpitrace.analysis.excess import Excess, excess
from mpitrace.analysis.places import UserPlace
from mpitrace.analysis.sites import hot_totals
from mpitrace.profile.model import Rank

_LISTED = 3
_ENOUGH_RANKS = 512
# Shares: of all waiting, what makes a rank worth naming; of a delay, what can explain it.
_NOTABLE, _MOST = 0.1, 0.7


@dataclass(frozen=True, slots=True)
class LateRank:
    rank: Rank
    lateness: Lateness
    # Where the others waited for it most.
    site: UserPlace
    # Where it spends more than they do. None does if all ranks take turns at the same work.
    excess: list[Excess]

    @property
    def is_held_up(self) -> bool:
        return self.lateness.passed_on_seconds > self.lateness.own_seconds


@dataclass(frozen=True, slots=True)
class Latecomers:
    split: Split
    ranks: list[LateRank]
    # If no rank spends more anywhere: the functions that run for long enough to explain the delay
    # at the first site, each with its seconds on all ranks. The closest to that delay is first.
    suspects: list[tuple[UserPlace, float]]


def latecomers(split: Split) -> Latecomers:
    least = _NOTABLE * split.total.waiting_seconds
    notable = [pair for pair in split.total.latest() if pair[1].caused_seconds >= least]
    ranks = [_late_rank(split, *pair) for pair in notable[:_LISTED]]
    first = next(iter(split.sites))
    is_explained = any(each.excess and each.site == first for each in ranks)
    return Latecomers(split, ranks, [] if is_explained else _suspects(split, first))


def _late_rank(split: Split, number: int, lateness: Lateness) -> LateRank:
    rank = split.ranks[number]
    rest = [each for each in split.ranks.values() if each is not rank]
    caused = {
        at: s.last[number].caused_seconds for at, s in split.sites.items() if number in s.last
    }
    found = excess([rank], rest, lateness.delay_seconds)
    # Turns at the same work make it late as well, so only part of its delay may be its excess.
    found = found or excess([rank], rest)
    return LateRank(rank, lateness, max(caused, key=caused.__getitem__), found)


def _suspects(split: Split, site: UserPlace) -> list[tuple[UserPlace, float]]:
    waiting = split.sites[site]
    delay = sum(each.delay_seconds for each in waiting.last.values())
    if not delay or sum(x.own_seconds for x in waiting.last.values()) < waiting.waiting_seconds / 2:
        return []
    late = [split.ranks[number] for number in sorted(waiting.last)]
    chosen = evenly_chosen(late, _ENOUGH_RANKS)
    totals = ((hot.place, hot.seconds * len(late) / len(chosen)) for hot in hot_totals(chosen))
    enough = [(place, seconds) for place, seconds in totals if seconds >= _MOST * delay]
    enough.sort(key=lambda each: abs(math.log(each[1] / delay)))
    return enough if len(enough) <= _LISTED else []
