"""Whom a collective waits for: the members that have not begun it, or have begun another."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from mpitrace.analysis.communicators import Shared
from mpitrace.analysis.histories import Parting, first_parting
from mpitrace.analysis.waits import functions
from mpitrace.analysis.waits.calls import Calls
from mpitrace.analysis.waits.model import Action, Certainty, Group, Need
from mpitrace.analysis.waits.tally import Tally, calls_of
from mpitrace.profile.classes import function_class
from mpitrace.profile.operations import WORLD, Operation

Argument = Literal["function", "root", "size", "operator", "communicator", "place"]

_ARGUMENTS: dict[Argument, Callable[[Operation], object]] = {
    "function": lambda each: functions.stem(each.function) or None,
    "root": lambda each: each.root,
    "size": lambda each: each.size_bytes if functions.has_one_size(each.function) else None,
    "operator": lambda each: each.operator,
}


@dataclass(frozen=True, slots=True)
class Clash:
    """Calls that should be one collective, in camps by what they differ in, the largest first."""

    argument: Argument
    camps: list[list[Action]]


@dataclass(slots=True, eq=False)
class Meeting:
    """One collective, and the calls that wait in it."""

    communicator: Shared | None
    sequence: int | None
    calls: list[Action] = field(default_factory=list)
    # The members that have not begun it or, unless `is_counted`, may have left it.
    absent: list[int] = field(default_factory=list)
    is_counted: bool = False
    clash: Clash | None = None

    @property
    def function(self) -> str:
        return self.calls[0].operation.function

    @property
    def has_members(self) -> bool:
        return bool(self.communicator and self.communicator.members)


def clash_of(actions: Sequence[Action]) -> Clash | None:
    """A value that is not known differs from none."""
    for argument, read in _ARGUMENTS.items():
        if len(found := camps_by(actions, lambda each: read(each.operation))) > 1:  # noqa: B023
            return Clash(argument, found)
    return None


def camps_by(actions: Iterable[Action], key: Callable[[Action], object]) -> list[list[Action]]:
    camps: defaultdict[object, list[Action]] = defaultdict(list)
    for action in actions:
        camps[key(action)].append(action)
    camps.pop(None, None)
    return sorted(camps.values(), key=len, reverse=True)


class Collectives:
    def __init__(self, calls: Calls, tally: Tally) -> None:
        self._calls, self._tally = calls, tally
        self.meeting_of: dict[Action, Meeting] = {}
        self.need_of: dict[Action, Need] = {}
        self.parting = cache(self._parting)
        meetings: dict[tuple[object, ...], Meeting] = {}
        # By function, the ranks that are in it on a communicator that is not known.
        self._unplaced: defaultdict[str, set[int]] = defaultdict(set)
        self._present: defaultdict[str, set[int]] = defaultdict(set)
        for action in (each for wait in calls.waits for each in wait.actions):
            operation, communicator = action.operation, action.communicator
            if operation.kind != "collective" or operation.is_complete:
                continue
            name, sequence = functions.stem(operation.function), operation.sequence
            self._present[name].add(action.number)
            if not (communicator and communicator.members):
                self._unplaced[name].add(action.number)
                communicator = sequence = None
            key = communicator, name if sequence is None else sequence
            if key not in meetings:
                meetings[key] = Meeting(communicator, sequence)
            meetings[key].calls.append(action)
            self.meeting_of[action] = meetings[key]
        for meeting in meetings.values():
            if meeting.communicator:
                self._call_the_roll(meeting, meeting.communicator)
            else:
                self._guess_the_roll(meeting)

    def _parting(self, communicator: Shared, by_line: bool) -> Parting | None:
        return first_parting(communicator, self._calls.ranks, by_line)

    def _call_the_roll(self, meeting: Meeting, communicator: Shared) -> None:
        name, sequence = meeting.function, meeting.sequence
        present = {each.number for each in meeting.calls}
        unplaced = self._unplaced.get(functions.stem(name), ())
        meeting.is_counted = sequence is not None
        for member in communicator.members or ():
            if member in present:
                continue
            begun = self._begun(member, communicator)
            if sequence is not None and begun is not None:
                meeting.absent += [member] * (begun <= sequence)
            elif member not in unplaced:
                meeting.absent.append(member)
                meeting.is_counted = meeting.is_counted and member not in self._calls.ranks
        meeting.clash = clash_of(meeting.calls)
        if meeting.clash and meeting.clash.argument in ("function", "root"):
            self._set_against_each_other(meeting, meeting.clash)
        elif meeting.absent:
            self._await_the_absent(meeting)
        elif meeting.clash and meeting.clash.argument == "size":
            self._give(meeting.calls, self._calls.anyone(communicator), Certainty.POSSIBLE)
        elif sequence is not None and (parting := self.parting(communicator, False)):
            # Those that made another call in its stead will not come back to make this one.
            clash = clash_of([self._calls.action(*each) for each in parting.calls.items()])
            if clash and clash.argument != "operator" and parting.sequence <= sequence:
                certainty = Certainty(parting.sequence == sequence)
                self._give(meeting.calls, self._calls.anyone(communicator), certainty)

    def _begun(self, number: int, communicator: Shared) -> int | None:
        if view := communicator.views.get(number):
            return view.collectives
        # The recorder lists the world only once the rank has used it.
        rank = self._calls.ranks.get(number)
        is_whole = rank is not None and rank.flight is not None and rank.flight.has_all_channels
        return 0 if is_whole and communicator.key == WORLD else None

    def _set_against_each_other(self, meeting: Meeting, clash: Clash) -> None:
        largest, *others = clash.camps
        rest = [each for camp in others for each in camp]
        for waiting, awaited in ((largest, rest), (rest, largest)):
            group = Group([each.number for each in awaited])
            for action in waiting:
                is_sure = functions.is_synchronizing(action.operation.function)
                certainty = Certainty(1 + is_sure if meeting.sequence is not None else 0)
                self._give([action], group, certainty)

    def _await_the_absent(self, meeting: Meeting) -> None:
        name, absent = meeting.function, meeting.absent
        everyone, anyone = Group(absent), Group(absent, needs_all=False)
        if not meeting.is_counted:
            if function_class(name) == "io" and not meeting.calls[0].activity.snapshots:
                return
            # An absent member may have left the call, or have begun its nonblocking form.
            is_sure = functions.is_synchronizing(name) and meeting.calls[0].call == name
            certainty = Certainty(is_sure and not any(self._unplaced.values()))
            self._give(meeting.calls, everyone if is_sure else anyone, certainty)
        elif functions.is_synchronizing(name):
            self._give(meeting.calls, everyone, Certainty.COUNTED)
        else:
            missing = set(absent)
            for action in meeting.calls:
                root = action.root
                if functions.gathers_at_root(name) and root == action.number:
                    is_needed = not functions.stem(name).endswith("v")
                    self._give(
                        [action], everyone if is_needed else anyone, Certainty(1 + is_needed)
                    )
                elif functions.spreads_from_root(name) and root is not None and root in missing:
                    self._give([action], Group((root,)), Certainty.COUNTED)
                else:
                    # Whom else it needs depends on the library's algorithm.
                    self._give([action], anyone, Certainty.EVIDENT)

    def _guess_the_roll(self, meeting: Meeting) -> None:
        """With no communicator known, any rank that is elsewhere may be the one that is missed."""
        name, ranks = meeting.function, self._calls.ranks
        if function_class(name) == "io" and not meeting.calls[0].activity.snapshots:
            return
        present = self._present[functions.stem(name)]
        meeting.absent = [each for each in self._calls.members(None) if each not in present]
        is_sure = functions.is_synchronizing(name) and meeting.calls[0].call == name
        if is_sure and self._tally.is_whole and not self._tally.has_subsets:
            made = min(calls_of(each.rank, name) for each in meeting.calls)
            if behind := [each for each in meeting.absent if calls_of(ranks[each], name) < made]:
                meeting.absent, meeting.is_counted = behind, True
                self._give(meeting.calls, Group(behind), Certainty.COUNTED)
                return
        if meeting.absent:
            # A barrier has no data, and so cannot be merely slow.
            certainty = Certainty(2 * (name == "MPI_Barrier"))
            self._give(meeting.calls, Group(meeting.absent, needs_all=False), certainty)
        elif not functions.has_root(name):
            camps = camps_by(meeting.calls, lambda each: each.place.key)
            if len(camps) > 1 and function_class(name) == "collective":
                meeting.clash = Clash("place", camps)
                self._give(meeting.calls, self._calls.anyone(None), Certainty.POSSIBLE)

    def _give(self, actions: Iterable[Action], awaited: Group, certainty: Certainty) -> None:
        for action in actions:
            self.need_of[action] = Need(action, awaited, certainty)
