"""Which ranks came last to collectives, and what they ran meanwhile."""

import math
from dataclasses import dataclass

from mpitrace.analysis.arrivals import Split
from mpitrace.analysis.call_tree import evenly_chosen
from mpitrace.analysis.excess import Excess, excess
from mpitrace.analysis.places import UserPlace
from mpitrace.analysis.sites import hot_totals
from mpitrace.analysis.waiting import Lateness, Waiting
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
    # Unless an excess does it: the functions that run for long enough to explain the delay
    # at the first site, each with its seconds on all ranks. The closest to that delay is first.
    suspects: list[tuple[UserPlace, float]]


def latecomers(split: Split) -> Latecomers:
    least = _NOTABLE * split.total.waiting_seconds
    notable = [pair for pair in split.total.latest() if pair[1].caused_seconds >= least]
    ranks = [_late_rank(split, *pair) for pair in notable[:_LISTED]]
    first = next(iter(split.sites))
    waiting = split.sites[first]
    explained = sum(_explained(each, waiting) for each in ranks if each.site == first)
    return Latecomers(split, ranks, _suspects(split, waiting, explained))


def _explained(late: LateRank, waiting: Waiting) -> float:
    """How much of a rank's excess is left for one site, if it first explains all the others."""
    here = next(each for number, each in waiting.last.items() if number == late.rank.rank)
    elsewhere = late.lateness.delay_seconds - here.delay_seconds
    return max(sum(part.seconds for part in late.excess) - elsewhere, 0.0)


def _late_rank(split: Split, number: int, lateness: Lateness) -> LateRank:
    rank = split.ranks[number]
    rest = [each for each in split.ranks.values() if each is not rank]
    caused = {
        at: s.last[number].caused_seconds for at, s in split.sites.items() if number in s.last
    }
    found = excess([rank], rest, lateness.delay_seconds)
    return LateRank(rank, lateness, max(caused, key=caused.__getitem__), found)


def _suspects(split: Split, waiting: Waiting, explained: float) -> list[tuple[UserPlace, float]]:
    delay = sum(each.delay_seconds for each in waiting.last.values())
    own = sum(each.own_seconds for each in waiting.last.values())
    if explained >= delay / 2 or own < waiting.waiting_seconds / 2:
        return []
    late = [split.ranks[number] for number in sorted(waiting.last)]
    chosen = evenly_chosen(late, _ENOUGH_RANKS)
    totals = ((hot.place, hot.seconds * len(late) / len(chosen)) for hot in hot_totals(chosen))
    enough = [(place, seconds) for place, seconds in totals if seconds >= _MOST * delay]
    enough.sort(key=lambda each: abs(math.log(each[1] / delay)))
    return enough if len(enough) <= _LISTED else []
