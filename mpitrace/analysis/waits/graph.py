"""Builds the wait graph of a job, and finds the ranks that nothing can release."""

import re
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from mpitrace.analysis import policy
from mpitrace.analysis.activity import Activity
from mpitrace.analysis.waits import transfers
from mpitrace.analysis.waits.calls import Calls
from mpitrace.analysis.waits.collectives import Collectives
from mpitrace.analysis.waits.functions import FINALIZE
from mpitrace.analysis.waits.model import Action, Certainty, Group, Need, Wait
from mpitrace.analysis.waits.one_sided import OneSided
from mpitrace.analysis.waits.tally import Tally
from mpitrace.profile.classes import function_class
from mpitrace.profile.operations import Operation

LOCKS = ("file_lock", "mutex")
# After these, a process that is not one of the job's ranks can complete a call.
_OUTSIDERS = re.compile(r"MPI_(Comm_(spawn.*|accept|connect|join)|Grequest_start)|MPIX_Grequest.*")


class WaitGraph:
    """A rank can act if any of its threads can, and a thread once its needs are met."""

    def __init__(self, activities: Sequence[Activity], has_unseen: bool) -> None:
        self.calls = calls = Calls(activities, has_unseen)
        self.tally = Tally(calls)
        self.transfers = transfers.Transfers(calls, self.tally)
        self.collectives = Collectives(calls, self.tally)
        self.one_sided = OneSided(calls)
        self.waits: dict[int, list[Wait]] = {}
        for wait in calls.waits:
            self.waits.setdefault(wait.number, []).append(wait)
        # The ranks that will begin no more calls.
        self.ended = {
            number
            for number, each in calls.activities.items()
            if each.kind in ("dead", "finished") or (each.is_waiting and each.function == FINALIZE)
        }
        for number, waits in self.waits.items():
            if number not in self.ended:
                limit = _most_certain(waits)
                for wait in waits:
                    wait.needs = self._needs(wait)
                    for need in wait.needs:
                        is_proved = need.certainty == Certainty.COUNTED and limit > need.certainty
                        need.certainty = limit if is_proved else min(need.certainty, limit)
        # How surely each rank is stuck for good. The others can go on, or wait for one that can.
        self.stuck = _stuck(self.waits, self.ended)

    @cached_property
    def free(self) -> set[int]:
        """The ranks that were seen and wait for no other."""
        return {
            number
            for number in self.calls.activities.keys() - self.ended
            if number not in self.waits or not all(wait.needs for wait in self.waits[number])
        }

    @cached_property
    def awaited(self) -> set[int]:
        """The free ranks that some thread waits for, other than an idle one."""
        groups = {need.awaited for number in self.waits for need in self.needs_of(number)}
        return self.free & {number for group in groups for number in group.ranks}

    def needs_of(self, number: int) -> list[Need]:
        """Those of its threads that are not idle."""
        waits = self.waits.get(number, ())
        return [need for wait in waits if not wait.is_idle for need in wait.needs]

    def whereabouts(self, number: int) -> Action:
        """What the rank waits for or, failing that, the call that it is in."""
        if needs := self.needs_of(number):
            return needs[0].action
        activity = self.calls.activities[number]
        operation = Operation(activity.function or "", "other")
        return Action(number, activity, operation, None, None, activity.frames, activity.function)

    def _needs(self, wait: Wait) -> list[Need]:
        if wait.activity.kind == "blocked":
            [held], holder = wait.actions, wait.activity.snapshots[-1].holder
            # Other processes may have a pipe's or a socket's other end as well.
            is_lock = holder is not None and holder.holds in LOCKS
            assert isinstance(held.peer, int)
            return [Need(held, Group((held.peer,)), Certainty(is_lock))]
        if locks := self.one_sided.locks_of(wait):
            return list(filter(None, map(self.one_sided.lock_need, locks)))
        is_poll = function_class(wait.function) == "poll"
        actions = [each for each in wait.actions if not each.operation.is_complete]
        messages = [each for each in actions if each.operation.kind in transfers.KINDS]
        found = list(self.transfers.needs(wait, messages)) if messages else []
        for action in actions:
            kind = action.operation.kind
            if kind == "collective":
                found.append(self.collectives.need_of.get(action))
            elif kind == "epoch":
                found += self.one_sided.epoch_needs(action)
            elif kind == "other" and wait.has_all_actions:
                found.append(None)
        needs = list(filter(None, found))
        is_under_way = len(needs) < len(found)
        if not wait.has_all_actions and not (wait.needs_all and any(e.is_pending for e in needs)):
            unread = Operation(wait.function, "other")
            action = Action(
                wait.number, wait.activity, unread, None, None, wait.activity.frames, wait.function
            )
            needs.append(self.transfers.unknown_need(action))
        if not wait.needs_all:
            return [] if is_under_way and not is_poll else needs
        return _likeliest(needs, self.transfers, is_under_way)


def _likeliest(needs: list[Need], known: transfers.Transfers, is_under_way: bool) -> list[Need]:
    """Of requests that may have completed, keeps those that are least likely to have."""
    if pending := [each for each in needs if each.is_pending]:
        return pending
    lonely = [each for each in needs if not known.has_counterpart(each.action)]
    receives = [each for each in lonely if each.action.operation.kind != "send"]
    if is_under_way and not lonely:
        return []
    if len(lonely) == len(needs) and len({each.peer for each in needs}) == 1 and not is_under_way:
        # Whichever of them holds the call, it needs the same rank.
        for each in receives:
            each.certainty, each.is_pending = Certainty.EVIDENT, True
    return receives or lonely or needs


def _most_certain(waits: Sequence[Wait]) -> Certainty:
    """What limits the certainty of all of a rank's needs."""
    activity = waits[0].activity
    rank = activity.rank
    if not activity.is_counted or any(map(_OUTSIDERS.fullmatch, rank.functions)):
        return Certainty.POSSIBLE
    if any(function_class(wait.function) == "poll" for wait in waits):
        return Certainty.POSSIBLE
    if activity.has_thread_outside:
        # A rank that called MPI_Init, and not MPI_Init_thread, calls MPI from one thread only.
        return Certainty.EVIDENT if "MPI_Init" in rank.functions else Certainty.POSSIBLE
    return Certainty.PROVED if is_idle(activity) else Certainty.COUNTED


def is_idle(activity: Activity) -> bool:
    """Whether it is in MPI, is seen to do no work there, and has no other thread that can act."""
    latest = activity.snapshots[-policy.IDLE_SNAPSHOTS :]
    return (
        activity.kind == "waiting"
        and activity.is_counted
        and len(latest) == policy.IDLE_SNAPSHOTS
        and all(
            each.function == latest[-1].function
            and each.state in ("running", "sleeping")
            and not each.moving_data
            for each in latest
        )
        and not activity.has_thread_outside
        and not any(map(_OUTSIDERS.fullmatch, activity.rank.functions))
    )


def _stuck(waits: dict[int, list[Wait]], ended: set[int]) -> dict[int, Certainty]:
    """Releases what the free ranks can release, and then takes ever surer needs for met.

    A rank that is left at some stage is stuck with that certainty. Each edge is followed once.
    """
    held = {number: own for number, own in waits.items() if number not in ended}
    waiters: defaultdict[Group, list[Need]] = defaultdict(list)
    by_certainty: list[list[Need]] = [[] for _ in Certainty]
    wait_of: dict[Need, Wait] = {}
    left: dict[Wait | Group, int] = {}
    for wait in (each for own in held.values() for each in own):
        left[wait] = len(wait.needs) if wait.needs_all else 1
        for need in wait.needs:
            wait_of[need] = wait
            waiters[need.awaited].append(need)
            by_certainty[need.certainty].append(need)
    groups: defaultdict[int, list[Group]] = defaultdict(list)
    for group in waiters:
        left[group] = len(group.ranks) if group.needs_all else 1
        for number in group.ranks:
            groups[number].append(group)

    def meet(needs: Sequence[Need]) -> None:
        for need in needs:
            if wait := wait_of.pop(need, None):
                left[wait] -= 1
                if left[wait] == 0:
                    acting.append(wait.number)

    acting = [number for number in groups if number not in held and number not in ended]
    acting += (number for number, own in held.items() if not all(each.needs for each in own))
    stuck: dict[int, Certainty] = {}
    for certainty in Certainty:
        while acting:
            held.pop(number := acting.pop(), None)
            for group in groups.pop(number, ()):
                left[group] -= 1
                if left[group] == 0:
                    meet(waiters[group])
        stuck.update(dict.fromkeys(held, certainty))
        meet(by_certainty[certainty])
    return stuck
