"""The MPI time that no other rule explains, split by call site into waiting and transfer."""

from collections import defaultdict

from mpitrace.analysis.sites import Site, each_site, program_site
from mpitrace.analysis.workload import Waste, Workload
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS

_LISTED_SITES = 3
_HARDLY_WORKING = 0.2


class Communication(Waste):
    kind = "communication"
    # The busiest rank's.
    mpi_share: float
    # The costliest, each with its share of all time, and the most of that which can be waiting.
    sites: list[tuple[Site, float, float | None]]


def find(work: Workload, explained_seconds: float) -> Waste | None:
    lost = (1 - (work.efficiency.parallel or 0.0)) * work.core_seconds
    wasted = work.notable_waste(lost - explained_seconds)
    # A rank that is kept off its CPU makes the others wait, through no fault of the messages.
    is_held_back = work.contended and work.busiest_share > _HARDLY_WORKING
    if is_held_back or not wasted or wasted < explained_seconds / 2:
        return None
    return Communication(
        1 - work.busiest_share,
        _costliest_sites(work),
        confidence="low" if work.contended else "medium",
        waiting=work.ranks,
        wasted_core_seconds=wasted,
        unknowns=["message_sizes", *work.contention_unknowns],
    )


def _costliest_sites(work: Workload) -> list[tuple[Site, float, float | None]]:
    seconds: defaultdict[Site, float] = defaultdict(float)
    # Calls times the shortest call, on each rank. It is known only if every call was timed.
    transfer: defaultdict[Site, float] = defaultdict(float)
    untimed = set()
    for site, stats, each in each_site(work.ranks):
        if site.function not in LIFECYCLE_FUNCTIONS:
            seconds[site] += each.seconds or 0.0
        is_timed = stats.calls_exact and stats.state == "timed"
        if is_timed and each.calls is not None and each.min_seconds is not None:
            transfer[site] += min(each.calls * each.min_seconds, each.seconds or 0.0)
        else:
            untimed.add(site)
    return [
        (
            program_site(work.ranks, site),
            seconds[site] / work.core_seconds,
            None if site in untimed else 1 - transfer[site] / seconds[site],
        )
        for site in sorted(seconds, key=lambda site: -seconds[site])[:_LISTED_SITES]
        if seconds[site] >= 0.02 * work.core_seconds
    ]
