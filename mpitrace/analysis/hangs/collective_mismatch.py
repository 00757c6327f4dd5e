"""The ranks did not all make the same collective call, and Finalize is one."""

import re
from collections import defaultdict

from mpitrace.analysis import waits
from mpitrace.analysis.activity import Activity
from mpitrace.analysis.finding import Unknown
from mpitrace.analysis.hangs.proof import calls_cannot_match, has_subsets, is_collective
from mpitrace.analysis.stall import Deadlock, Hang, Stall
from mpitrace.profile.classes import FINALIZE_FUNCTIONS

_ROOTED = re.compile(r"MPI_(Bcast|Gatherv?|Scatterv?|Reduce)(_c)?")


class CollectiveMismatch(Deadlock):
    kind = "collective_mismatch"
    # The call of most ranks. None stands for point-to-point calls.
    usual_call: str | None
    # All are in the same function, and differ only in where they call it.
    by_place: bool


def explain(stall: Stall) -> Hang | None:
    if not any(is_collective(activity) for activity in stall.activities):
        return None
    groups = _groups(stall, by_place=False)
    by_place = len(groups) == 1
    if by_place:
        groups = _groups(stall, by_place=True)
    largest = max(groups, key=len)
    has_majority = 2 * len(largest) > len(stall.activities)
    odd = [each for group in groups if group is not largest for each in group if has_majority]
    # Ranks can leave a call that has a root, or a send, while others still have data to move.
    is_clear = (
        not by_place
        and stall.is_counted
        and len(groups) == 2
        and not has_subsets(stall.job.ranks)
        and all(is_collective(each) and not has_root(each.function) for each, *_ in groups)
    )
    unknowns: list[Unknown] = []
    if not odd:
        unknowns.append("wrong_side")
    elif odd[0].function not in FINALIZE_FUNCTIONS:
        has_peers = any(map(waits.transfers, odd))
        unknowns.append("extra_or_skipped_call" if has_peers else "skipped_by_majority")
    is_proved = calls_cannot_match(stall)
    if has_subsets(stall.job.ranks) and not is_proved:
        unknowns.append("communicators")
    return CollectiveMismatch(
        stall,
        odd,
        largest[0].function if is_collective(largest[0]) else None,
        by_place,
        verdict="hung",
        confidence="high" if odd and is_clear else "medium",
        unknowns=unknowns,
        proof="unmatched_calls" if is_proved else None,
    )


def has_root(function: str | None) -> bool:
    return _ROOTED.fullmatch(function or "") is not None


def _groups(stall: Stall, by_place: bool) -> list[list[Activity]]:
    groups: defaultdict[object, list[Activity]] = defaultdict(list)
    for activity in stall.activities:
        call = activity.function if is_collective(activity) else None
        place = (activity.location.function, activity.location.line) if by_place else None
        groups[call, place].append(activity)
    return list(groups.values())
