"""The calls that the threads of a job are in, and the requests and locks that they have open."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

from mpitrace.analysis.activity import Activity
from mpitrace.analysis.communicators import Communicators, Shared
from mpitrace.analysis.places import function_key
from mpitrace.analysis.waits.functions import kinds_of, waits_for_one
from mpitrace.analysis.waits.model import UNSEEN, Action, Frames, Group, Wait
from mpitrace.profile.classes import function_class, listens
from mpitrace.profile.model import Call
from mpitrace.profile.operations import Operation
from mpitrace.profile.owners import owner_of
from mpitrace.profile.values import Location, Stack

_NOWHERE = Location()
# How an MPI library passes the time while it waits for other ranks.
_IDLING = re.compile(r"poll|yield|select|sleep|futex")


class Calls:
    """`waits` are those of the ranks that only wait. `posted` has every rank's open operations."""

    def __init__(self, activities: Sequence[Activity], has_unseen: bool) -> None:
        self.activities: dict[int, Activity] = {}
        for activity in activities:
            number = activity.rank.rank
            is_own = number is not None and number not in self.activities
            key = number if is_own and number is not None else UNSEEN - 1 - len(self.activities)
            self.activities[key] = activity
        self.ranks = {number: each.rank for number, each in self.activities.items()}
        self.has_unseen = has_unseen
        self.communicators = Communicators(list(self.ranks.values()))
        self.waits: list[Wait] = []
        self.posted: list[Action] = []
        self._anyone: dict[Shared | None, Group] = {}
        for number, activity in self.activities.items():
            self._add(number, activity)
        # The receivers' unexpected messages, as their senders' actions.
        self.arrivals = list(self._arrivals())
        self._address_sends()

    def members(self, communicator: Shared | None) -> Sequence[int]:
        """All ranks, where the communicator or its members are not known."""
        return self.anyone(communicator).ranks

    def anyone(self, communicator: Shared | None) -> Group:
        if communicator is not None and not communicator.members:
            communicator = None
        if communicator not in self._anyone:
            known = communicator and communicator.members
            ranks = known or [*self.activities, *[UNSEEN] * self.has_unseen]
            self._anyone[communicator] = Group(ranks, needs_all=False)
        return self._anyone[communicator]

    def action(
        self, number: int, operation: Operation, call: str | None = None, at: Frames = _NOWHERE
    ) -> Action:
        """`at` is the place of `call`, which waits for the operation."""
        activity, known = self.activities[number], self.communicators
        communicator = known.of(activity.rank, operation.communicator)
        peer = None if operation.peer is None else known.world_rank(activity.rank, operation)
        frames = _frames(operation, call, at)
        return Action(number, activity, operation, communicator, peer, frames, call)

    def _add(self, number: int, activity: Activity) -> None:
        waits = [self._wait(number, *each) for each in _calls(activity)]
        flight = activity.rank.flight
        for wait in waits:
            if not flight or function_class(wait.function) not in ("wait", "poll"):
                self.posted += wait.actions
        opened = flight.open if flight else activity.rank.epochs or ()
        self.posted += (self.action(number, each) for each in opened)
        if activity.is_waiting and not _is_in_file_system(activity):
            if len(waits) > 1:
                _mark_listeners(waits, activity)
            self.waits += waits
        elif activity.kind == "blocked" and (holder := self._holder(activity)) not in (
            None,
            number,
        ):
            # Its helper threads in MPI cannot end this wait.
            name = activity.snapshots[-1].system_call or ""
            lock = Action(number, activity, Operation("", "lock"), None, holder, activity.frames)
            self.waits.append(Wait(number, activity, name, [lock], True, True))

    def _arrivals(self) -> Iterator[Action]:
        for number, rank in self.ranks.items():
            for operation in rank.unexpected or ():
                action = self.action(number, replace(operation, function=""))
                if isinstance(action.peer, int) and action.peer in self.activities:
                    action.activity = self.activities[action.peer]
                    action.number, action.peer = action.peer, number
                    yield action

    def _address_sends(self) -> None:
        """Some libraries keep a pending send's envelope only at its receiver. It is a large one."""
        arrived: defaultdict[int, list[Action]] = defaultdict(list)
        for each in sorted(self.arrivals, key=lambda each: each.operation.size_bytes or 0):
            arrived[each.number].append(each)
        for send in self.posted if arrived else ():
            own, left = send.operation, arrived.get(send.number)
            is_open = own.kind == "send" and send.peer is None and own.is_complete is False
            if is_open and left and own.size_bytes in (None, left[-1].operation.size_bytes):
                message = left.pop()
                send.peer, send.communicator = message.peer, message.communicator
                send.operation = replace(own, tag=message.operation.tag)

    def _holder(self, activity: Activity) -> int | None:
        """The rank that has the lock, or the pipe's other end, if nothing else may end the wait."""
        last = activity.snapshots[-1]
        if not last.holder or any(each.timeout or each.child for each in activity.snapshots[-2:]):
            return None
        return self._numbers.get((activity.rank.host, last.holder.pid))

    @cached_property
    def _numbers(self) -> dict[tuple[str, int | None], int]:
        return {(rank.host, rank.pid): number for number, rank in self.ranks.items()}

    def _wait(self, number: int, call: Call, at: Frames) -> Wait:
        activity, name = self.activities[number], call.function
        actions = [self.action(number, each, name, at) for each in call.operations]
        has_all = call.has_all_operations

        def unread(operation: Operation) -> Action:
            return Action(number, activity, operation, None, None, at, name)

        if call.waits_for and (not actions or any(map(_lacks_peer, actions))):
            actions = [unread(Operation(name, t.direction, tag=t.tag)) for t in call.waits_for]
            for action, transfer in zip(actions, call.waits_for, strict=True):
                action.peer = transfer.peer
            has_all = all(action.peer is not None for action in actions)
        elif not actions and not has_all:
            actions = [unread(Operation(name, kind)) for kind in kinds_of(name)]
        has_all = has_all or kinds_of(name) != ("other",)
        return Wait(number, activity, name, actions, has_all, not waits_for_one(name))


def _lacks_peer(action: Action) -> bool:
    return action.peer is None and action.operation.kind in ("send", "receive", "probe", "other")


def _calls(activity: Activity) -> Iterator[tuple[Call, Frames]]:
    """The call that stands for the rank comes first, and then those of its other threads."""
    rank, name, own = activity.rank, activity.function, activity.thread
    if activity.kind in ("dead", "finished"):
        return
    if name or activity.kind == "polling":
        known = [own and own.call, rank.current_call, activity.kind == "polling" and rank.last_call]
        calls = [call for call in known if call and _is_like(call.function, name)]
        told = (call for call in calls if call.operations or call.waits_for)
        unread = calls[0] if calls else Call(name or "MPI_Test", activity.location)
        yield next(told, unread), activity.frames
    for thread in rank.threads:
        if thread is not own and (call := thread.call):
            yield call, thread.stack or call.location


def _is_like(function: str, name: str | None) -> bool:
    return function == name or function_class(function) == function_class(name or "_test") == "poll"


def _is_in_file_system(activity: Activity) -> bool:
    """A file server may hold a rank for long inside MPI-IO, with no other rank to blame."""
    return function_class(activity.function or "") == "io" and any(
        each.state == "uninterruptible"
        or (each.system_call and not _IDLING.search(each.system_call))
        for each in activity.snapshots
    )


def _mark_listeners(waits: Sequence[Wait], activity: Activity) -> None:
    """A helper thread's receive is idle, unless the rank's leading thread does the same work."""
    leading = waits[0]
    is_main = activity.thread is not None and activity.thread.id == activity.rank.pid
    is_alike = listens(leading.function) and not is_main
    for wait in waits[1:]:
        takes_any = any(each.peer == "any" for each in wait.actions)
        is_elsewhere = wait.actions and wait.actions[0].place.key != activity.place.key
        wait.is_idle = listens(wait.function) and bool(not is_alike or takes_any or is_elsewhere)


def _frames(operation: Operation, call: str | None, at: Frames) -> Frames:
    """Where a request was begun, if that is known to be in the user's code, or else `at`."""
    begun = operation.location
    if isinstance(at, Stack) and operation.function == call:
        return at
    if begun.module is None and begun.file is None:
        return at
    if not isinstance(at, Stack):
        return operation.stack or begun
    if owner_of(begun) != "user":
        return at
    # A request that is awaited in the function that began it has the wait's callers.
    for index, frame in enumerate(at.frames):
        if function_key(frame) == function_key(begun):
            return Stack((begun, *at.frames[index + 1 :]))
    return operation.stack or begun
