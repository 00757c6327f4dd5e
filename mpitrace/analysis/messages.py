"""Sets the sends that each rank has begun against the receives that its peers have posted.

A small send completes though nobody receives it, so a wrong tag, peer or communicator may show
nowhere but in these counts.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from mpitrace.analysis.communicators import Communicators, Shared
from mpitrace.profile.classes import function_class
from mpitrace.profile.model import Rank
from mpitrace.profile.operations import WORLD, Channel, Operation

# A peer or a tag: a number, "any" for a wildcard, None for folded tags, or ALL for a total.
_Part = int | str | None
_ALL = "all"


@dataclass(frozen=True, slots=True)
class Untaken:
    """Messages that were sent, and for which no receive has been posted."""

    sender: int
    receiver: int
    communicator: Shared
    tag: int | None
    count: int
    operation: Operation


class _Tally(Counter[tuple[_Part, _Part]]):
    def add(self, peer: _Part, tag: _Part, calls: int) -> None:
        for key in ((peer, tag), (peer, _ALL), (_ALL, tag), (_ALL, _ALL)):
            self[key] = self.get(key, 0) + calls

    def overlapping(self, peer: _Part, tag: _Part) -> int:
        """All that may have this peer and this tag."""
        peers = (peer,) if peer == _ALL else (peer, "any")
        tags = (tag,) if tag == _ALL else (tag, "any", None)
        return sum(self.get((each, other), 0) for each in peers for other in tags)


@dataclass(slots=True)
class _Side:
    """Sends, or receives, by the sender's world rank."""

    calls: _Tally = field(default_factory=_Tally)
    tag_sums: Counter[_Part] = field(default_factory=Counter)
    # The peers for which `calls` is only an upper bound.
    doubted: set[_Part] = field(default_factory=set)

    def add(self, peer: _Part, channel: Channel) -> None:
        tag = channel.operation.tag
        self.calls.add(peer, tag, channel.calls)
        self.tag_sums[peer] += channel.calls * tag if isinstance(tag, int) else channel.tag_sum or 0
        if not channel.is_exact or (tag is None and channel.tag_sum is None):
            self.doubted |= {peer, _ALL}

    def at_least(self, peer: _Part, tag: _Part) -> int:
        return 0 if peer in self.doubted else self.calls[peer, tag]


@dataclass(slots=True)
class _Inbox:
    """All that concerns one receiver on one communicator."""

    sends: _Side = field(default_factory=_Side)
    receives: _Side = field(default_factory=_Side)
    # The receives that are not known to have completed.
    pending: _Side = field(default_factory=_Side)
    # The latest channel for each sender and tag.
    channels: dict[tuple[int, int | None], Channel] = field(default_factory=dict)

    def left(self, peer: _Part, tag: _Part) -> int:
        """At most so many such messages have not been received."""
        completed = self.receives.at_least(peer, tag) - self.pending.calls.overlapping(peer, tag)
        return self.sends.calls.overlapping(peer, tag) - max(completed, 0)

    def is_plain(self, sender: _Part) -> bool:
        """Whether the sums of the tags say something about this sender's messages."""
        wildcards = self.receives.calls["any", _ALL] + self.receives.calls[sender, "any"]
        return not (wildcards or sender in self.sends.doubted or sender in self.receives.doubted)

    def is_even(self, sender: _Part) -> bool:
        sent, posted = (
            (side.calls[sender, _ALL], side.tag_sums[sender])
            for side in (self.sends, self.receives)
        )
        return self.is_plain(sender) and sent == posted

    def tag_sum_left(self, sender: _Part) -> int:
        completed = self.receives.tag_sums[sender] - self.pending.tag_sums[sender]
        return self.sends.tag_sums[sender] - completed

    def only_tag_left(self, sender: _Part) -> int | None:
        is_one = self.is_plain(sender) and self.left(sender, _ALL) == 1
        return self.tag_sum_left(sender) if is_one else None


class Balance:
    """It holds for the moment at which the ranks were read, so they should all stand still."""

    def __init__(self, ranks: Iterable[Rank], communicators: Communicators) -> None:
        self._ranks = {rank.rank: rank for rank in ranks if rank.rank is not None}
        self._communicators = communicators
        self._inboxes: defaultdict[tuple[Shared, int], _Inbox] = defaultdict(_Inbox)
        self._unplaced: set[tuple[Shared, int]] = set()
        self._counted_by_all: dict[Shared, bool] = {}
        for number, rank in self._ranks.items():
            if rank.flight and rank.flight.has_all_channels:
                self._add(number, rank, rank.flight.channels, rank.flight.open)

    @cached_property
    def untaken(self) -> list[Untaken]:
        """Sends that are blocked or open are among them."""
        found: list[Untaken] = []
        for (shared, receiver), inbox in self._inboxes.items():
            if not self._has_counts(shared, receiver):
                continue
            for (sender, tag), channel in inbox.channels.items():
                excess = inbox.sends.at_least(sender, tag)
                excess -= inbox.receives.calls.overlapping(sender, tag)
                if tag is not None and excess > 0 and not _is_folded(inbox, sender):
                    found.append(Untaken(sender, receiver, shared, tag, excess, channel.operation))
            for sender in {sender for sender, _ in inbox.channels if _is_folded(inbox, sender)}:
                found += self._untaken_of_folded(shared, sender, receiver)
        return found

    def is_unmatched(self, rank: Rank, operation: Operation, later: int = 0) -> bool | None:
        """For a send, a receive or a probe that is open or in flight.

        True if it is certain that an operation with its communicator, peer and tag has no
        counterpart yet, False if all of them have one, and None if the counts cannot tell.
        Operations match in order, so the `later` ones that the rank has begun since are set aside.
        """
        shared = self._communicators.of(rank, operation.communicator)
        peer, number = self._communicators.world_rank(rank, operation), rank.rank
        if shared is None or peer is None or number is None or operation.tag is None:
            return None
        has_peers = (
            self._all_have_counts(shared) if peer == "any" else self._has_counts(shared, peer)
        )
        if not (has_peers and self._has_counts(shared, number)):
            return None
        if operation.kind == "send" and peer != "any":
            return self._is_send_unmatched(shared, number, peer, operation.tag, later)
        if operation.kind in ("receive", "probe"):
            return self._is_receive_unmatched(shared, peer, number, operation, later)
        return None

    def _is_send_unmatched(
        self, shared: Shared, sender: int, receiver: int, tag: _Part, later: int
    ) -> bool | None:
        inbox = self._inboxes.get((shared, receiver)) or _Inbox()
        if inbox.sends.at_least(sender, tag) - later > inbox.receives.calls.overlapping(
            sender, tag
        ):
            return True
        if self._knows_pending(receiver):
            if not later and inbox.only_tag_left(sender) == tag:
                return not inbox.pending.calls[sender, tag]
            if any(inbox.left(*each) <= later for each in self._classes(shared, sender, tag)):
                return False
        sent = inbox.sends.calls.overlapping(sender, tag) - later
        is_covered = inbox.receives.at_least(sender, tag) >= sent
        return False if is_covered or inbox.is_even(sender) else None

    def _is_receive_unmatched(
        self, shared: Shared, source: _Part, receiver: int, operation: Operation, later: int
    ) -> bool | None:
        inbox, is_probe = (
            self._inboxes.get((shared, receiver)) or _Inbox(),
            operation.kind == "probe",
        )
        peer, tag = (_ALL if each == "any" else each for each in (source, operation.tag))
        posted = inbox.receives.at_least(source, operation.tag) - later
        if posted > inbox.sends.calls.overlapping(peer, tag):
            return True
        if self._knows_pending(receiver):
            alike = 1 if is_probe else max(inbox.pending.calls[source, operation.tag] - later, 1)
            if any(inbox.left(*each) < alike for each in self._classes(shared, peer, tag)):
                return True
            if _ALL not in (peer, tag) and inbox.only_tag_left(peer) not in (None, tag):
                return True
        rivals = inbox.receives.calls.overlapping(peer, tag) - later
        if inbox.sends.at_least(peer, tag) >= max(rivals + is_probe, 1):
            return False
        return False if not is_probe and peer != _ALL and inbox.is_even(peer) else None

    def _classes(self, shared: Shared, peer: _Part, tag: _Part) -> list[tuple[_Part, _Part]]:
        """The sets of messages that hold all with this peer and tag, and whose sends are known."""
        peers = (peer, _ALL) if self._all_have_counts(shared) else (peer,)
        return [(each, other) for each in peers for other in (tag, _ALL)]

    def _untaken_of_folded(self, shared: Shared, sender: int, receiver: int) -> Iterator[Untaken]:
        """The tags are no longer kept apart, but their sum may tell which messages are left."""
        inbox, rank = self._inboxes[shared, receiver], self._ranks[sender]
        if not (inbox.is_plain(sender) and self._knows_pending(receiver)):
            return
        left = inbox.left(sender, _ALL)
        sends = [
            each
            for thread in rank.threads
            for each in thread.recent
            if each.kind == "send"
            and self._communicators.of(rank, each.communicator) is shared
            and self._communicators.world_rank(rank, each) == receiver
        ]
        sends.sort(key=lambda each: each.at or 0.0)
        tags = [each.tag for each in sends[-left:] if isinstance(each.tag, int)] if left > 0 else []
        if (only := inbox.only_tag_left(sender)) is not None:
            tags = [only]
        latest = {each.tag: each for each in sends}
        fallback = next(each for key, each in inbox.channels.items() if key[0] == sender)
        fallback = inbox.channels.get((sender, None), fallback)
        if len(tags) == left and sum(tags) == inbox.tag_sum_left(sender):
            for tag, count in Counter(tags).items():
                if (excess := count - inbox.pending.calls[sender, tag]) > 0:
                    operation = (
                        latest.get(tag) or inbox.channels.get((sender, tag), fallback).operation
                    )
                    yield Untaken(sender, receiver, shared, tag, excess, operation)
        elif (excess := left - inbox.pending.calls[sender, _ALL]) > 0:
            yield Untaken(sender, receiver, shared, None, excess, fallback.operation)

    def _add(
        self, number: int, rank: Rank, channels: Iterable[Channel], opened: Iterable[Operation]
    ) -> None:
        for channel in channels:
            if not (route := self._route(number, rank, channel.operation)):
                continue
            shared, peer = route
            tag = channel.operation.tag
            if channel.operation.kind == "receive":
                self._inboxes[shared, number].receives.add(peer, channel)
            elif isinstance(peer, int) and tag != "any":
                inbox = self._inboxes[shared, peer]
                inbox.sends.add(number, channel)
                known = inbox.channels.setdefault((number, tag), channel)
                if (channel.last_at or 0.0) > (known.last_at or 0.0):
                    inbox.channels[number, tag] = channel
        calls = (thread.call for thread in rank.threads if thread.call)
        blocking = (call for call in calls if function_class(call.function) not in ("wait", "poll"))
        for operation in (*opened, *(each for call in blocking for each in call.operations)):
            if operation.kind == "receive" and (route := self._route(number, rank, operation)):
                self._inboxes[route[0], number].pending.add(route[1], Channel(operation, 1))

    def _route(self, number: int, rank: Rank, operation: Operation) -> tuple[Shared, _Part] | None:
        shared = self._communicators.of(rank, operation.communicator)
        if shared is None or operation.kind not in ("send", "receive"):
            return None
        peer = self._communicators.world_rank(rank, operation)
        if peer is None:
            self._unplaced.add((shared, number))
        return None if peer is None else (shared, peer)

    def _has_counts(self, shared: Shared, number: int) -> bool:
        rank = self._ranks.get(number)
        if not (rank and rank.flight and rank.flight.has_all_channels):
            return False
        # A rank lists the world only once it has used it. Another that it lacks, it may have freed.
        is_listed = shared.key == WORLD or number in shared.views
        return is_listed and (shared, number) not in self._unplaced

    def _all_have_counts(self, shared: Shared) -> bool:
        if shared not in self._counted_by_all:
            self._counted_by_all[shared] = bool(shared.members) and all(
                self._has_counts(shared, each) for each in shared.members or ()
            )
        return self._counted_by_all[shared]

    def _knows_pending(self, number: int) -> bool:
        flight = self._ranks[number].flight
        return bool(flight and flight.has_all_open)


def _is_folded(inbox: _Inbox, sender: int) -> bool:
    is_folded = inbox.sends.calls[sender, None] or inbox.receives.calls[sender, None]
    return bool(is_folded) and inbox.is_plain(sender)
