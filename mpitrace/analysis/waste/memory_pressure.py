"""The ranks swap, wait for memory to be reclaimed, or are about to run out of it."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from mpitrace.analysis.places import UserPlace
from mpitrace.analysis.resources import (
    cpu_share,
    kernel_share,
    per_second,
    run_queue_share,
    surroundings,
)
from mpitrace.analysis.system_calls import heaviest_place
from mpitrace.analysis.waste.cause import Cause, lost_core_seconds
from mpitrace.analysis.workload import NOTABLE_SHARE, Workload
from mpitrace.profile.model import Rank
from mpitrace.profile.surroundings import MemoryLimit, Usage

# From best to worst.
State = Literal["full", "growing", "reclaiming", "swapping"]

_FULL_SHARE = 0.9
# A job that ran to its end with less than this was never in danger.
_HARMLESS_SHARE = 0.2
_LEAST_MAJOR_FAULTS_A_SECOND = 20
# Growth is steady if each of this many parts of the later watch has its share of it.
_PARTS = 4
_SHORTEST_GROWTH_SECONDS = 1.0
# It is projected for at most this many times as long as it was seen.
_FARTHEST = 30
# A program that is starting up grows too. So while the node is less than half full, growth counts
# only against a cgroup's limit, or after this long.
_START_UP_SECONDS = 300.0


class Growth(NamedTuple):
    bytes_per_second: float
    seconds: float


class MemoryPressure(Cause):
    kind = "memory_pressure"
    # These are of the limit that is the worst off.
    state: State
    host: str
    limit: MemoryLimit
    charged_bytes: int
    swap_bytes: int
    major_faults_per_second: float
    growth: Growth | None
    # Where new memory is first touched, if it grows.
    source: UserPlace | None

    @property
    def seconds_left(self) -> float | None:
        room = max(self.limit.limit_bytes - self.charged_bytes, 0)
        return room / self.growth.bytes_per_second if self.growth else None


def find(work: Workload) -> MemoryPressure | None:
    groups: defaultdict[tuple[str, str | None], list[Rank]] = defaultdict(list)
    for rank in work.everyone:
        if limit := surroundings(rank).memory_limit:
            groups[rank.host, limit.cgroup].append(rank)
    useful = {id(rank): share for rank, share in work.useful}
    stalls = {id(rank): _stalled_share(rank, useful.get(id(rank), 1.0)) for rank in work.everyone}
    delays = {rank: share for rank, share in stalls.items() if share >= NOTABLE_SHARE}
    found = [each for ranks in groups.values() if (each := _judge(ranks, delays))]
    if not found:
        return None
    worst = min(found, key=lambda each: (not each.delays, each.seconds_left or float("inf")))
    alike = [each for each in found if each.state == worst.state]
    worst.culprits = [rank for each in alike for rank in each.culprits]
    worst.delays = delays
    worst.wasted_core_seconds = lost_core_seconds(work, delays)
    return worst


def _stalled_share(rank: Rank, useful: float) -> float:
    """A cgroup that writes files is always at its limit, at little cost. Major faults tell."""
    seen = surroundings(rank)
    if not seen.memory_limit:
        return 0.0
    asleep = max(1 - cpu_share(rank) - run_queue_share(rank), 0.0)
    lost = min(asleep + kernel_share(rank, useful), useful)
    if seen.memory_limit.stall_seconds is not None:
        return min(per_second(rank, seen.memory_limit.stall_seconds), lost)
    is_short = _is_swapped(rank) or seen.memory_limit.hits or _is_full(rank)
    faults = per_second(rank, seen.usage.major_faults)
    return lost if is_short and faults >= _LEAST_MAJOR_FAULTS_A_SECOND else 0.0


def _is_swapped(rank: Rank) -> bool:
    """Idle pages are swapped out at no cost, but they are few."""
    usage = surroundings(rank).usage
    return (usage.swap_bytes or 0) > (usage.resident_bytes or 0) / 20


def _is_full(rank: Rank) -> bool:
    limit = surroundings(rank).memory_limit
    return bool(limit and _charged_bytes(rank) >= _FULL_SHARE * limit.limit_bytes)


def _course(rank: Rank) -> Sequence[Usage]:
    """Without the last readings, if the rank was freeing its memory in order to end."""
    seen = surroundings(rank)
    course = [*seen.history, seen.usage]
    late = [usage for usage in course if usage.seconds >= 0.8 * seen.usage.seconds]
    least = 0.98 * max(usage.charged_bytes or 0 for usage in late) if rank.ending else 0
    end = max(usage.seconds for usage in late if (usage.charged_bytes or 0) >= least)
    return [usage for usage in course if usage.seconds <= end]


def _charged_bytes(rank: Rank) -> int:
    return _course(rank)[-1].charged_bytes or 0


def _resident_bytes(ranks: list[Rank]) -> int:
    return sum(_course(rank)[-1].resident_bytes or 0 for rank in ranks)


def _judge(ranks: list[Rank], delays: dict[int, float]) -> MemoryPressure | None:
    fullest = max(ranks, key=_charged_bytes)
    limit, charged = surroundings(fullest).memory_limit, _charged_bytes(fullest)
    assert limit
    stalled = [rank for rank in ranks if id(rank) in delays]
    swapped = sum(surroundings(rank).usage.swap_bytes or 0 for rank in ranks)
    growth = _growth(_course(fullest), "charged_bytes")
    has_finished = all(rank.state == "finalized" for rank in ranks)
    if has_finished and charged < _HARMLESS_SHARE * limit.limit_bytes:
        growth = None
    growing = _growing(ranks, growth) if growth and _will_fill(limit, charged, growth) else []
    growth = growth if growing else None
    state: State
    if stalled:
        state, culprits = "swapping" if any(map(_is_swapped, stalled)) else "reclaiming", stalled
    elif growth:
        state, culprits = "growing", growing
    elif limit.cgroup and _is_full(fullest) and _resident_bytes(ranks) >= charged / 2:
        state, culprits = "full", ranks
    else:
        return None
    paths = (path for rank in culprits if growth for path in rank.fault_paths)
    source = heaviest_place((path.stack, path.faults) for path in paths)
    return MemoryPressure(
        state,
        fullest.host,
        limit,
        charged,
        swapped,
        sum(per_second(rank, surroundings(rank).usage.major_faults) for rank in culprits),
        growth,
        source[0] if source else None,
        # Without the kernel's figure for stalls, major faults may be those of reading a file once.
        confidence="high" if stalled and limit.stall_seconds else "medium",
        culprits=culprits,
        unknowns=["memory_growth"] if state == "growing" else [],
        delays={id(rank): delays[id(rank)] for rank in stalled},
    )


def _growth(course: Sequence[Usage], level: str) -> Growth | None:
    """Over the last three quarters of the watch, which leaves start-up out."""
    points = [(u.seconds, size) for u in course if (size := getattr(u, level)) is not None]
    if len(points) <= _PARTS:
        return None
    times, sizes = zip(*points, strict=True)
    start, end = max(times[-1] / 4, times[0]), times[-1]
    marks = np.interp(np.linspace(start, end, _PARTS + 1), times, sizes).tolist()
    gain, least = marks[-1] - marks[0], min(after - before for before, after in pairwise(marks))
    if end - start < _SHORTEST_GROWTH_SECONDS or gain <= 0 or least < gain / _PARTS / 4:
        return None
    return Growth(gain / (end - start), end - start)


def _growing(ranks: list[Rank], whole: Growth) -> list[Rank]:
    """Those that grow the most, or none if the growth is mostly that of other processes."""
    growths = [_growth(_course(rank), "resident_bytes") for rank in ranks]
    speeds = [each.bytes_per_second if each else 0.0 for each in growths]
    if sum(speeds) < whole.bytes_per_second / 2:
        return []
    least = max(speeds) / 4
    return [rank for rank, speed in zip(ranks, speeds, strict=True) if speed >= least]


def _will_fill(limit: MemoryLimit, charged: int, growth: Growth) -> bool:
    room = limit.limit_bytes - charged
    is_settled = charged > room or growth.seconds >= _START_UP_SECONDS
    is_near = room <= growth.bytes_per_second * growth.seconds * _FARTHEST
    return is_near and (is_settled or limit.cgroup is not None)
