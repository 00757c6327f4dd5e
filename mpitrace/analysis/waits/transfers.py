"""Whom a send, a receive or a probe waits for, and how surely."""

from bisect import bisect_right, insort
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cache, cached_property

from mpitrace.analysis.communicators import Shared
from mpitrace.analysis.messages import Balance
from mpitrace.analysis.waits import tally
from mpitrace.analysis.waits.calls import Calls
from mpitrace.analysis.waits.functions import stem
from mpitrace.analysis.waits.model import Action, Certainty, Group, Need, Wait
from mpitrace.profile.classes import function_class

KINDS = ("send", "receive", "probe")
# With its usual settings, no MPI buffers a larger message.
_EAGER_BYTES = 128 << 10
# In an index, in place of the rank that posted the operation.
_WHOEVER = None

_Tags = dict[Shared | None, set[object]]


class Transfers:
    def __init__(self, calls: Calls, counts: tally.Tally) -> None:
        self._calls, self._tally = calls, counts
        self._posted = [each for each in calls.posted if each.operation.kind in KINDS]
        # For each rank's channel, when its operations that are still posted were begun.
        self._begun: defaultdict[tuple[object, ...], list[float]] = defaultdict(list)
        for each in self._posted:
            insort(self._begun[_channel(each)], each.operation.at or 0.0)
        self._addressees = cache(lambda number: tally.addressees(calls.ranks[number]))
        self._is_unmatched = cache(self._count)
        self._shows_all = cache(self._shows_all_it_began)

    def needs(self, wait: Wait, actions: list[Action]) -> Iterator[Need | None]:
        """One for each action. None stands for one that has its counterpart."""
        is_alone = wait.has_all_actions and len(wait.actions) == 1
        for action in actions:
            is_pending = is_alone or action.operation.is_complete is False
            is_unmatched = self._is_unmatched(action)
            if is_unmatched:
                is_pending = is_pending or not _may_be_buffered(action)
                certainty = Certainty.COUNTED if is_pending else Certainty(_is_large(action))
                yield Need(action, self._awaited(action), certainty, certainty > 0)
            else:
                yield None if is_unmatched is False else self._uncounted(action, is_pending)

    def unknown_need(self, action: Action) -> Need:
        """For requests that were not read."""
        certainty = Certainty.COUNTED if self._tally.has_only_received else Certainty.POSSIBLE
        return Need(action, self._calls.anyone(None), certainty)

    def unmatched(self) -> Iterator[Action]:
        """The sends that nobody has taken, and the receives that nothing was sent for."""
        calls = self._calls
        for wait in calls.waits:
            yield from filter(self._lacks_counterpart, wait.actions)
        yield from (e for e in self._posted if not e.call and self._lacks_counterpart(e))
        for each in self._balance.untaken:
            if each.sender in calls.ranks:
                yield calls.action(each.sender, each.operation)
        yield from calls.arrivals

    def has_counterpart(self, action: Action) -> bool:
        """Whether an operation that is posted may match it, for all that is known of the two."""
        return any(_agrees(action, tags) for tags in self._opposite(action))

    def _count(self, action: Action) -> bool | None:
        """Whether the counts since the job's start leave it without a counterpart."""
        if not action.rank.flight:
            return None
        begun = self._begun.get(_channel(action), ())
        later = len(begun) - bisect_right(begun, action.operation.at or 0.0)
        if later and action.operation.at is None:
            return None
        return self._balance.is_unmatched(action.rank, action.operation, later)

    def _lacks_counterpart(self, action: Action) -> bool:
        if action.operation.kind not in KINDS or action.peer is None:
            return False
        is_unmatched = self._is_unmatched(action)
        if is_unmatched is None:
            return not (action.operation.is_complete or self.has_counterpart(action))
        return is_unmatched

    def _uncounted(self, action: Action, is_pending: bool) -> Need | None:
        """Judges by what the other ranks have posted."""
        awaited, peer = self._awaited(action), action.peer
        if self.has_counterpart(action):
            is_sure = is_pending and self._is_read(action) and self._has_sure_counterpart(action)
            return None if is_sure else Need(action, awaited, Certainty.POSSIBLE, is_pending=False)
        other = peer if isinstance(peer, int) else _WHOEVER
        if action.operation.kind == "send":
            # Behind earlier messages, a small one may wait for room and not for a receive.
            is_first = self._tally.has_received_all or self._shows_all(action.number, True)
            is_counted = self._shows_all(other, False) and (
                is_first or not _may_be_buffered(action)
            )
            is_evident = (action.number, peer, action.operation.tag) in self._arrived
            if is_evident and not is_pending and _is_large(action):
                return Need(action, awaited, Certainty.EVIDENT)
        else:
            sent_to = self._addressees(other) if other in self._calls.ranks else None
            is_counted = self._tally.has_received_all or self._shows_all(other, True)
            is_counted = is_counted or (sent_to is not None and action.number not in sent_to)
            is_pending, is_evident = is_pending or is_counted, True
        if not is_pending or not (is_counted or is_evident):
            return Need(action, awaited, Certainty.POSSIBLE, is_pending)
        return Need(action, awaited, Certainty.COUNTED if is_counted else Certainty.EVIDENT)

    def _awaited(self, action: Action) -> Group:
        peer = action.peer
        return Group((peer,)) if isinstance(peer, int) else self._calls.anyone(action.communicator)

    @staticmethod
    def _is_read(action: Action) -> bool:
        return None not in (action.communicator, action.peer, action.operation.tag)

    def _has_sure_counterpart(self, action: Action) -> bool:
        tag = action.operation.tag
        known = (tags.get(action.communicator) for tags in self._opposite(action, is_read=True))
        return any(tags and (tag == "any" or tag in tags or "any" in tags) for tags in known)

    def _opposite(self, action: Action, is_read: bool = False) -> Iterator[_Tags]:
        is_send = action.operation.kind == "send"
        owner = action.peer if isinstance(action.peer, int) else _WHOEVER
        for peer in (action.number, "any") if is_read else (action.number, "any", None):
            if tags := self._index.get((not is_send, owner, peer)):
                yield tags

    @cached_property
    def _balance(self) -> Balance:
        return Balance(self._calls.ranks.values(), self._calls.communicators)

    @cached_property
    def _index(self) -> dict[tuple[bool, int | None, object], _Tags]:
        """By whether it is a send, who posted it, and its peer."""
        index: defaultdict[tuple[bool, int | None, object], _Tags] = defaultdict(dict)
        for each in self._posted:
            operation = each.operation
            for owner in () if operation.is_complete else (each.number, _WHOEVER):
                tags = index[operation.kind == "send", owner, each.peer]
                tags.setdefault(each.communicator, set()).add(operation.tag)
        return index

    @cached_property
    def _arrived(self) -> set[tuple[int, object, object]]:
        return {(each.number, each.peer, each.operation.tag) for each in self._calls.arrivals}

    @cached_property
    def _in_view(self) -> Counter[tuple[int, bool]]:
        """How many sends, and how many receive requests, each rank has posted now."""
        return Counter(
            (each.number, each.operation.kind == "send")
            for each in self._posted
            if each.operation.kind == "send"
            or (each.operation.kind == "receive" and function_class(each.call or "") == "wait")
        )

    def _shows_all_it_began(self, number: int | None, is_send: bool) -> bool:
        """Whether no earlier send of the rank may be on its way, or no earlier receive be open."""
        if number is _WHOEVER:
            everyone = self._calls.members(None)
            return all(self._shows_all_it_began(each, is_send) for each in everyone)
        rank = self._calls.ranks.get(number)
        if rank is None or not tally.is_fully_counted(rank):
            return False
        begun = tally.count(rank, tally.SENDS if is_send else tally.EARLY_RECEIVES)
        return begun <= self._in_view[number, is_send]


def _channel(action: Action) -> tuple[object, ...]:
    operation = action.operation
    return action.number, operation.kind, action.communicator, action.peer, operation.tag


def may_be_eager(action: Action) -> bool:
    """Whether it is a send of a size that an MPI may buffer."""
    return _may_be_buffered(action) and not _is_large(action)


def _may_be_buffered(action: Action) -> bool:
    """A standard send can complete with no receive."""
    return action.operation.kind == "send" and "ssend" not in stem(action.operation.function)


def _is_large(send: Action) -> bool:
    return (send.operation.size_bytes or 0) > _EAGER_BYTES


def _agrees(action: Action, posted: _Tags) -> bool:
    tag, communicator = action.operation.tag, action.communicator
    sets = posted.values() if communicator is None else map(posted.get, (communicator, None))
    return any(
        tags and (tag in ("any", None) or not tags.isdisjoint((tag, "any", None))) for tags in sets
    )
