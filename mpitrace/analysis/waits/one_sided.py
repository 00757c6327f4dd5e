"""Whom a call on a window waits for: the holders of a lock, or the other side of an epoch."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache

from mpitrace.analysis.communicators import Shared
from mpitrace.analysis.waits.calls import Calls
from mpitrace.analysis.waits.functions import stem
from mpitrace.analysis.waits.model import Action, Certainty, Group, Need, Wait
from mpitrace.analysis.waits.tally import calls_of, is_fully_counted
from mpitrace.profile.classes import function_class


class OneSided:
    def __init__(self, calls: Calls) -> None:
        self._calls = calls
        # By window and target, which is None for MPI_Win_lock_all.
        self._held: defaultdict[object, defaultdict[object, list[Action]]]
        self._held = defaultdict(lambda: defaultdict(list))
        self._open: defaultdict[int, list[Action]] = defaultdict(list)
        for each in calls.posted:
            if each.operation.kind in ("lock", "epoch") and not each.call:
                self._open[each.number].append(each)
        # MPI may take a lock as late as the call that releases it. So a rank that waits in a call
        # under a lock has only asked for it.
        asked: set[Action] = set()
        self._late_askers: set[Shared | None] = set()
        for wait in calls.waits:
            is_first = stem(wait.function).startswith("win_lock")
            for lock in self.locks_of(wait):
                asked.update(e for e in self._open[wait.number] if _is_asked(e, lock, is_first))
                self._late_askers.update(() if is_first else (lock.communicator,))
        for each in (action for actions in self._open.values() for action in actions):
            if each.operation.kind == "lock" and each not in asked:
                self._held[each.communicator][each.peer].append(each)
        self._holders = cache(self._find_holders)

    def locks_of(self, wait: Wait) -> list[Action]:
        """Those that it asks for, or under which it moves data."""
        if function_class(wait.function) != "one-sided":
            return []
        if own := [each for each in wait.actions if each.operation.kind == "lock"]:
            return own
        moves = [each for each in wait.actions if each.operation.kind == "other"]
        return [
            replace(lock, call=wait.function, frames=move.frames)
            for move in moves
            for lock in self._open.get(wait.number, ())
            if lock.operation.kind == "lock" and lock.communicator is move.communicator
            if move.peer is None or lock.peer in (move.peer, None)
        ]

    def holders(self, lock: Action) -> list[Action]:
        return self._holders(lock.communicator, lock.peer, lock.operation.is_exclusive)[0]

    def lock_need(self, lock: Action) -> Need | None:
        holders, group = self._holders(lock.communicator, lock.peer, lock.operation.is_exclusive)
        if not holders or not lock.communicator:
            is_known = lock.rank.flight and lock.communicator
            anyone = self._calls.anyone(lock.communicator)
            return None if is_known else Need(lock, anyone, Certainty.POSSIBLE)
        if not lock.rank.flight:
            is_conflict = lock.operation.is_exclusive or holders[0].operation.is_exclusive
            is_evident = is_conflict and lock.communicator not in self._late_askers
            return Need(lock, group, Certainty(bool(is_evident)))
        # A call that also moves data may have the lock, and be slow.
        is_sure = lock.communicator not in self._late_askers
        return Need(lock, group, Certainty.COUNTED if is_sure else Certainty.EVIDENT)

    def epoch_needs(self, epoch: Action) -> Iterator[Need]:
        """MPI_Win_wait needs each origin's Win_complete. An origin needs each target's Win_post."""
        calls, rank = self._calls, epoch.rank
        group = calls.communicators.of(rank, epoch.operation.group)
        if not (group and group.members):
            yield Need(epoch, calls.anyone(epoch.communicator), Certainty.POSSIBLE)
            return
        is_target = stem(epoch.call or "") in ("win_wait", "win_test")
        own = calls_of(rank, "MPI_Win_post" if is_target else "MPI_Win_start")
        # Epochs are counted for each rank and not for each pair, so this is only likely.
        behind = [each for each in group.members if self._epochs_done(each, is_target) < own]
        if not (behind or is_target):
            behind = [each for each in group.members if not self._has_posted(each, epoch)]
        for number in behind:
            yield Need(replace(epoch, peer=number), Group((number,)), Certainty.POSSIBLE)
        if is_target and not behind:
            yield Need(epoch, calls.anyone(group), Certainty.POSSIBLE)

    def _epochs_done(self, number: int, is_origin: bool) -> float:
        activity = self._calls.activities.get(number)
        if activity is None or not is_fully_counted(activity.rank):
            return float("inf")
        name = "MPI_Win_complete" if is_origin else "MPI_Win_post"
        return calls_of(activity.rank, name) - (activity.function == name)

    def _has_posted(self, number: int, epoch: Action) -> bool:
        return any(
            each.operation.function == "MPI_Win_post" and each.communicator is epoch.communicator
            for each in self._open.get(number, ())
        )

    def _find_holders(
        self, window: Shared | None, target: object, is_exclusive: bool | None
    ) -> tuple[list[Action], Group]:
        held = self._held[window]
        rivals = held.values() if target is None else (held[target], held[None])
        # A lock whose type is not known may be an exclusive one.
        holders = [
            each
            for some in rivals
            for each in some
            if (is_exclusive, each.operation.is_exclusive) != (False, False)
        ]
        # Some may have asked for it without blocking, so any one may be the true holder.
        return holders, Group([each.number for each in holders], needs_all=False)


def _is_asked(own: Action, lock: Action, is_first: bool) -> bool:
    """MPI_Win_lock asks for a new lock, which an earlier one of the same rank can keep from it."""
    is_same = own.communicator is lock.communicator and own.peer in (lock.peer, None)
    is_new = own.operation.at is not None and own.operation.at == lock.operation.at
    return is_same and (is_new or not is_first)
