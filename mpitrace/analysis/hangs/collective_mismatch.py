"""The ranks did not all make the same collective call, and Finalize is one."""

from collections import Counter
from collections.abc import Iterator, Sequence
from heapq import nlargest
from typing import NamedTuple

from mpitrace.analysis.communicators import Shared
from mpitrace.analysis.finding import Confidence, Unknown
from mpitrace.analysis.hangs.deadlock import Deadlock, Knot
from mpitrace.analysis.hangs.habits import Departure, sole_departure
from mpitrace.analysis.histories import calls_by_function
from mpitrace.analysis.stall import Hang
from mpitrace.analysis.waits.collectives import Argument, Clash, Meeting, camps_by, clash_of
from mpitrace.analysis.waits.functions import is_synchronizing, stem
from mpitrace.analysis.waits.model import Action
from mpitrace.profile.model import Rank
from mpitrace.profile.operations import Operation


class Tallied(NamedTuple):
    """Ranks that have begun equally many collectives on the communicator."""

    ranks: Sequence[Rank]
    calls: int


class CollectiveMismatch(Deadlock, kw_only=True):
    kind = "collective_mismatch"
    difference: Argument
    # What the ranks called, in sets that agree. The smallest comes first.
    camps: Sequence[Sequence[Action]]
    communicator: Shared | None = None
    # Empty if they are equal or unknown. They are of `counted` alone, if only its counts differ.
    counts: Sequence[Tallied] = ()
    counted: str | None = None
    # The first collective at which the ranks' histories part, and what each set called there.
    parted_at: int | None = None
    parting: Sequence[Sequence[Action]] = ()


class ArgumentMismatch(CollectiveMismatch):
    kind = "argument_mismatch"


def of_unlike_calls(knot: Knot) -> Hang | None:
    """Calls that are wrong whatever the other ranks wait for."""
    meetings = [each for each in _meetings(knot, whole=True) if each.communicator]
    if strayed := _on_two_communicators(knot):
        return _finding(knot, strayed, None)
    for meeting in meetings:
        if clash := _first_clash(knot, meeting):
            return _finding(knot, clash, meeting)
    for meeting in meetings:
        ended = [each for each in meeting.absent if each in knot.graph.ended]
        if ended and (meeting.is_counted or is_synchronizing(meeting.function)):
            return _finding(knot, _against_ended(knot, meeting, ended), meeting)
    return None


def of_knot(knot: Knot) -> Hang | None:
    """Ranks in different collectives, each of which lacks a rank that is in another."""
    graph, meetings = knot.graph, list(_meetings(knot, whole=False))
    if not meetings:
        return None
    first = meetings[0]
    if first.clash:
        return _finding(knot, first.clash, first)
    camps = [[each for each in meeting.calls if each.number in knot.core] for meeting in meetings]
    if ended := sorted({n for each in meetings for n in each.absent if n in graph.ended}):
        camps.append(list(map(graph.whereabouts, ended)))
    camps.sort(key=len, reverse=True)
    usual = max(meetings, key=lambda meeting: len(meeting.calls))
    return _finding(knot, Clash("function", camps), usual)


def _meetings(knot: Knot, whole: bool) -> Iterator[Meeting]:
    """Those of the knot's core come first."""
    meeting_of = knot.graph.collectives.meeting_of
    parts = (knot.core, knot.needs) if whole else (knot.core,)
    actions = (need.action for part in parts for needs in part.values() for need in needs)
    return iter(dict.fromkeys(meeting_of[each] for each in actions if each in meeting_of))


def _first_clash(knot: Knot, meeting: Meeting) -> Clash | None:
    """Ranks can pass a collective that does not match, and hang only in a later one."""
    graph, communicator = knot.graph, meeting.communicator
    is_counted = communicator is not None and meeting.sequence is not None
    if not (parting := is_counted and graph.collectives.parting(communicator, False)):
        return meeting.clash
    # A call that is still in flight has its stack.
    waiting = {e.number: e for e in meeting.calls if parting.sequence == meeting.sequence}
    calls = [waiting.get(n) or graph.calls.action(n, each) for n, each in parting.calls.items()]
    return clash_of(calls) or meeting.clash


def _on_two_communicators(knot: Knot) -> Clash | None:
    """Ranks that wait for each other make the same call from the same line."""
    meeting_of = knot.graph.collectives.meeting_of
    inner = (need.action for needs in knot.core.values() for need in needs)
    placed = [each for each in inner if each in meeting_of and meeting_of[each].communicator]
    for alike in camps_by(placed, lambda each: each.place.key):
        camps = camps_by(alike, lambda each: each.communicator)
        if len(camps) > 1:
            absent = set(meeting_of[camps[0][0]].absent)
            if strays := [camp for camp in camps[1:] if camp[0].number in absent]:
                return Clash("communicator", [camps[0], *strays])
    return None


def _against_ended(knot: Knot, meeting: Meeting, ended: Sequence[int]) -> Clash:
    """Ranks that have passed a collective with a root side with those that wait in it."""
    graph, present = knot.graph, {each.number for each in meeting.calls}
    others = set(graph.calls.members(meeting.communicator)) - present - set(meeting.absent)
    seen = sorted(others & graph.calls.activities.keys())
    passed = [graph.calls.action(each, Operation("", "other")) for each in seen]
    camps = [[*meeting.calls, *passed], list(map(graph.whereabouts, ended))]
    return Clash("function", sorted(camps, key=len, reverse=True))


def _finding(knot: Knot, clash: Clash, meeting: Meeting | None) -> Hang:
    camps, difference = clash.camps, clash.argument
    communicator = meeting.communicator if meeting else None
    is_counted = any(each.operation.sequence is not None for camp in camps for each in camp[:1])
    named, confidence, unknowns, departure = _blame(knot, camps, is_counted)
    if meeting and not communicator and not meeting.is_counted:
        unknowns.append("communicators")
    firsts = [camp[0] for camp in camps]
    if difference in ("size", "operator") and len({each.place.key for each in firsts}) > 1:
        # Two lines of code mean two collectives, of which a rank has skipped one.
        difference = "place"
    is_argument = difference not in ("function", "place")
    finding = (ArgumentMismatch if is_argument else CollectiveMismatch)(
        knot.stall,
        knot.activities(*sorted(named)),
        verdict="hung",
        confidence=confidence,
        unknowns=unknowns,
        sides=firsts[::-1],
        departure=departure,
        difference=difference,
        camps=[[each for each in camp if each.call or each.operation.function] for camp in camps][
            ::-1
        ],
        communicator=communicator,
    )
    if communicator and meeting and meeting.sequence is not None:
        finding.counts, finding.counted = _counts(knot, communicator)
        parting = knot.graph.collectives.parting(communicator, True)
        calls = (
            [knot.graph.calls.action(*each) for each in parting.calls.items()] if parting else []
        )
        parted = camps_by(calls, lambda e: (stem(e.operation.function), e.root, e.place.key))
        if parting and len(parted) > 1:
            finding.parted_at, finding.parting = parting.sequence, parted[::-1]
    return finding


def _blame(
    knot: Knot, camps: Sequence[Sequence[Action]], is_counted: bool
) -> tuple[set[int], Confidence, list[Unknown], Departure | None]:
    """Nothing in MPI says which side is wrong. A rank's own history does, or else the majority."""
    sides = [{each.number for each in camp} for camp in camps]
    everyone = set[int]().union(*sides)
    has_majority = len(sides) > 1 and len(sides[0]) > len(sides[1])
    odd = everyone - sides[0] if has_majority else everyone
    departure = sole_departure(knot.graph.calls, sorted(everyone))
    if departure and has_majority and odd == {departure.number}:
        return odd, "high", [], departure
    if departure:
        is_alone = len(odd) > 2 or departure.number in knot.graph.ended
        return {departure.number, *(() if is_alone else odd)}, "medium", [], departure
    if len(odd) > 2 and (missed := _most_missed(knot, camps)):
        return missed, "medium", ["by_majority"], None
    if has_majority:
        # Others can leave a call that has a root, so the rank that skipped it may be among them.
        call = camps[-1][0].operation
        is_behind = call.kind == "collective" and not (
            is_counted or is_synchronizing(call.function)
        )
        return odd, "medium", ["skipped_by_majority" if is_behind else "by_majority"], None
    if ended := everyone & knot.graph.ended:
        return ended if len(ended) < len(everyone) else everyone, "medium", ["wrong_side"], None
    return everyone if len(sides) > 1 else set(), "medium", ["wrong_side"], None


def _most_missed(knot: Knot, camps: Sequence[Sequence[Action]]) -> set[int]:
    """Where several collectives wait for each other, the two ranks that most others wait for."""
    meeting_of = knot.graph.collectives.meeting_of
    meetings = {meeting_of[camp[0]] for camp in camps if camp[0] in meeting_of}
    shares = dict.fromkeys((each.number for camp in camps for each in camp), 0.0)
    for meeting in meetings:
        for number in shares.keys() & meeting.absent:
            shares[number] += len(meeting.calls) / len(meeting.absent)
    first, second, third = nlargest(3, shares, key=shares.__getitem__)
    if shares[second] > shares[third]:
        return {first, second}
    return {first} if shares[first] > shares[second] else set()


def _counts(knot: Knot, communicator: Shared) -> tuple[list[Tallied], str | None]:
    """The smallest set first, and the one function in which they differ, if there is one."""
    ranks = knot.graph.calls.ranks
    totals: dict[int, list[Rank]] = {}
    for number, view in communicator.views.items():
        if view.collectives is not None and number in ranks:
            totals.setdefault(view.collectives, []).append(ranks[number])
    if len(totals) < 2:
        return [], None
    sets = sorted(totals.items(), key=lambda item: (len(item[1]), item[0]))
    made = [calls_by_function(communicator, alike[0]) or Counter() for _, alike in sets]
    differing = {name for own in made for name in own if len({each[name] for each in made}) > 1}
    if len(differing) == 1 and all(made):
        [name] = differing
        return [Tallied(alike, own[name]) for (_, alike), own in zip(sets, made, strict=True)], name
    return [Tallied(alike, total) for total, alike in sets], None
