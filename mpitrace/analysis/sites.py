"""Where in the program's code a set of ranks spends its time."""

import re
from collections import Counter
from collections.abc import Collection, Sequence

from mpitrace.analysis.phrases import at
from mpitrace.analysis.result import Fact
from mpitrace.analysis.totals import hot_totals
from mpitrace.output.wording import place
from mpitrace.profile.model import Job, Rank
from mpitrace.profile.values import Location

_BINDING_LIBRARY = re.compile(r"libmpi(ch)?(_mpifh|_usempi|fort|_cxx|cxx)")
_LISTED_FUNCTIONS = 3
# More ranks than this would not change which function or site comes first.
_ENOUGH_RANKS = 512


def hottest_functions(ranks: Sequence[Rank]) -> list[Fact]:
    ranks = _some(ranks)
    totals = hot_totals(Job("", "", None, tuple(ranks)))
    whole = sum(total.seconds for total in totals)
    listed = [
        f"{place(total.location)} ~{total.seconds / whole:.0%}"
        for total in totals[:_LISTED_FUNCTIONS]
        if total.seconds > 0.05 * whole > 0
    ]
    return [("Hottest", ", ".join(listed))] if listed else []


def costliest_call(ranks: Sequence[Rank], names: Collection[str] | None = None) -> str:
    """`; mostly in MPI_Allreduce, in main (solver.c:141)`, or nothing."""
    ranks = _some(ranks)
    seconds: dict[tuple[str, Location], float] = {}
    for rank in ranks:
        for name, stats in rank.functions.items():
            if name.startswith("MPI_Init") or (names is not None and name not in names):
                continue
            parts = [(site.location, site.seconds) for site in stats.sites]
            for location, part in parts or [(Location(), stats.seconds)]:
                seconds[name, location] = seconds.get((name, location), 0.0) + (part or 0.0)
    if not any(seconds.values()):
        return ""
    name, location = max(seconds, key=seconds.__getitem__)
    return f"; mostly in {name}{at(program_site(ranks, name, location))}"


def program_site(ranks: Sequence[Rank], function: str, location: Location) -> Location:
    """A probe sees a Fortran call come from the binding library. The stack shows the program."""
    if location.module and not _BINDING_LIBRARY.match(location.module):
        return location
    seen = Counter(
        snapshot.location
        for rank in _some(ranks)
        for snapshot in (rank.inspection.snapshots if rank.inspection else ())
        if snapshot.function == function and snapshot.location.module
    )
    return seen.most_common(1)[0][0] if seen else location


def _some(ranks: Sequence[Rank]) -> Sequence[Rank]:
    return ranks[:: len(ranks) // _ENOUGH_RANKS + 1]
