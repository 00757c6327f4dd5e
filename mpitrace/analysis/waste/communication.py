"""The MPI time that no other rule explains, split by call site into waiting and transfer."""

from collections import defaultdict
from dataclasses import dataclass

from mpitrace.analysis.phrases import at, numbers
from mpitrace.analysis.result import Finding
from mpitrace.analysis.sites import program_site
from mpitrace.analysis.workload import NOTABLE_SHARE, Workload
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.model import CallSite
from mpitrace.profile.values import Location

_LISTED_SITES = 3
_HARDLY_WORKING = 0.2


@dataclass(slots=True)
class _Site:
    seconds: float = 0.0
    # Calls times the shortest call, on each rank; None unless every call was timed.
    transfer_seconds: float | None = 0.0


def find(work: Workload, explained_seconds: float) -> Finding | None:
    figures = work.efficiency
    lost = (1 - (figures.parallel or 0.0)) * work.core_seconds
    wasted = min(lost - explained_seconds, (1 - max(work.shares)) * work.core_seconds)
    # A rank that is kept off its CPU makes the others wait, through no fault of the messages.
    if work.contended and max(work.shares) > _HARDLY_WORKING:
        return None
    if wasted < max(NOTABLE_SHARE * work.core_seconds, explained_seconds / 2):
        return None
    sites = sorted(_sites(work).items(), key=lambda item: -item[1].seconds)[:_LISTED_SITES]
    facts = [
        ("Calls", f"{name}{at(program_site(work.ranks, name, where))}: {_split(site, work)}")
        for (name, where), site in sites
        if site.seconds >= 0.02 * work.core_seconds
    ]
    return Finding(
        kind="communication",
        verdict="inefficient",
        confidence="low" if work.contended else "medium",
        summary=f"even the busiest rank spends {1 - max(work.shares):.0%} of its time in MPI",
        evidence=tuple(facts),
        advice="where it is transfer, send less or overlap it with work; where it may be waiting, "
        "look for uneven work just before the call",
        waiting=numbers(work.ranks),
        wasted_core_seconds=wasted,
        unknowns=("how much of the waiting is due to larger messages", *work.contention_doubts),
    )


def _sites(work: Workload) -> dict[tuple[str, Location], _Site]:
    sites: defaultdict[tuple[str, Location], _Site] = defaultdict(_Site)
    for rank in work.ranks:
        for name, stats in rank.functions.items():
            if name in LIFECYCLE_FUNCTIONS:
                continue
            is_timed = stats.calls_exact and stats.state == "timed"
            whole = CallSite(Location(), stats.calls, stats.seconds, stats.min_seconds)
            for each in stats.sites or (whole,):
                site = sites[name, each.location]
                site.seconds += each.seconds or 0.0
                if not is_timed or each.calls is None or each.min_seconds is None:
                    site.transfer_seconds = None
                elif site.transfer_seconds is not None:
                    site.transfer_seconds += min(each.calls * each.min_seconds, each.seconds or 0.0)
    return sites


def _split(site: _Site, work: Workload) -> str:
    text = f"{site.seconds / work.core_seconds:.0%} of the time"
    if site.transfer_seconds is None:
        return text
    waiting = 1 - site.transfer_seconds / site.seconds
    return f"{text}, of which at most {waiting:.0%} is waiting and the rest transfer"
