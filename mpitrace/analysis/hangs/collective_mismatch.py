"""The ranks did not all make the same collective call, and Finalize is one."""

import re
from collections import defaultdict

from mpitrace.analysis import waits
from mpitrace.analysis.activity import Activity
from mpitrace.analysis.hangs.proof import calls_cannot_match, has_subsets, is_collective
from mpitrace.analysis.phrases import grouped, ranks_of, subject
from mpitrace.analysis.result import Finding
from mpitrace.analysis.stall import Stall
from mpitrace.profile.classes import FINALIZE_FUNCTIONS

_ROOTED = re.compile(r"MPI_(Bcast|Gatherv?|Scatterv?|Reduce)(_c)?")


def explain(stall: Stall) -> Finding | None:
    if not any(is_collective(activity) for activity in stall.activities):
        return None
    groups = _groups(stall, by_place=False)
    by_place = len(groups) == 1
    if by_place:
        groups = _groups(stall, by_place=True)
    largest = max(groups, key=len)
    has_majority = 2 * len(largest) > len(stall.activities)
    odd = [each for group in groups if group is not largest for each in group if has_majority]
    if odd:
        call = largest[0].function if is_collective(largest[0]) else "point-to-point calls"
        where = "elsewhere in the code" if by_place else f"not in {call}"
        summary = (
            f"{subject(ranks_of(odd), 'is', 'are')} {where}, unlike the other {len(largest):,}"
        )
    else:
        summary = "the ranks wait in calls that do not match"
    # Ranks can leave a call that has a root, or a send, while others still have data to move.
    is_clear = (
        not by_place
        and stall.is_counted
        and len(groups) == 2
        and not has_subsets(stall.job.ranks)
        and all(is_collective(each) and not has_root(each.function) for each, *_ in groups)
    )
    peers = waits.awaited_facts(odd or stall.waiters)
    if not odd:
        unknowns = ["which side is wrong: neither is a majority"]
    elif odd[0].function in FINALIZE_FUNCTIONS:
        unknowns = []
    elif peers:
        unknowns = ["whether that call is one too many, or its peer skipped the counterpart"]
    else:
        unknowns = ["whether one of the majority skipped that call: its peers are not read"]
    is_proved = calls_cannot_match(stall)
    if has_subsets(stall.job.ranks) and not is_proved:
        unknowns.append("whether the calls are on separate communicators")
    return stall.finding(
        "collective_mismatch",
        "high" if odd and is_clear else "medium",
        summary,
        "look for a branch or an early exit by which ranks skip a call that the others make",
        odd,
        grouped("Culprit", odd, with_processes=True) + peers,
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
