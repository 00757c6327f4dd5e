"""A rank that belongs on a node that was looked at has no process there."""

from collections import Counter

from mpitrace.analysis.stall import Hang, Stall
from mpitrace.analysis.totals import missing_ranks
from mpitrace.analysis.waits.tally import was_seen_from_init
from mpitrace.profile.classes import INIT_FUNCTIONS


class MissingRank(Hang):
    kind = "missing_rank"
    count: int
    # Their numbers, if those are known.
    numbers: list[range]
    hosts: list[str]

    @property
    def culprit_numbers(self) -> list[int | None]:
        return [number for run in self.numbers for number in run]


def explain(stall: Stall) -> Hang | None:
    absent: Counter[str] = Counter()
    for rank in stall.job.ranks:
        if rank.inspection and rank.inspection.absent_ranks:
            absent[rank.host] = rank.inspection.absent_ranks
    absent.subtract(rank.host for rank in stall.job.ranks if rank.state != "running")
    hosts = sorted(host for host, number in absent.items() if number > 0)
    if not hosts or not stall.unseen or not stall.waiters:
        return None
    number, missing = sum(absent[host] for host in hosts), missing_ranks(stall.job)
    is_starting = any(activity.function in INIT_FUNCTIONS for activity in stall.waiters)
    # No rank leaves MPI_Init before all have started, so the missing ones have ended.
    has_ended = not is_starting and all(map(was_seen_from_init, stall.job.ranks))
    is_proved = has_ended and number == stall.unseen and stall.survivors_are_idle
    return MissingRank(
        stall,
        [],
        number,
        # If other nodes were not seen, the numbers of the ranks that belong here are unknown.
        missing if sum(map(len, missing)) == number else [],
        hosts,
        # While the others are in MPI_Init, a missing rank may still be loading.
        verdict="inconclusive" if is_starting else "hung",
        confidence="medium",
        unknowns=[] if has_ended else ["ended_or_never_started"],
        proof="dead_rank" if is_proved else None,
    )
