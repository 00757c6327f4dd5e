"""Lines up the collectives that the ranks have made on one communicator, window or file."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import NamedTuple

from mpitrace.analysis.communicators import Shared
from mpitrace.profile.model import Rank
from mpitrace.profile.operations import Operation
from mpitrace.profile.values import line_key


@dataclass(frozen=True, slots=True)
class Parting:
    # How many collectives came before.
    sequence: int
    # By world rank, for those that got so far.
    calls: dict[int, Operation]
    # False if some of the collectives before it are no longer known.
    is_first: bool = True


class _Gist(NamedTuple):
    """What must agree among ranks. None is unknown, and agrees with anything."""

    function: str
    root: int | None
    operator: str | None
    place: Hashable | None

    def differs(self, other: "_Gist") -> bool:
        pairs = zip(self, other, strict=True)
        return any(None not in (own, theirs) and own != theirs for own, theirs in pairs)


class _History(NamedTuple):
    """A communicator's `turns`, with channels numbered as they come, so that ranks are alike."""

    turns: tuple[tuple[int, int], ...]
    gists: tuple[_Gist, ...]
    length: int


def calls_by_function(shared: Shared, rank: Rank) -> Counter[str] | None:
    """The collectives that the rank has begun."""
    if rank.rank not in shared.indices or not (rank.flight and rank.flight.has_all_channels):
        return None
    index = shared.indices[rank.rank]
    counts: Counter[str] = Counter()
    for channel in rank.flight.channels:
        if channel.operation.kind == "collective" and channel.operation.communicator == index:
            counts[channel.operation.function] += channel.calls
    return counts


def first_parting(shared: Shared, ranks: Mapping[int, Rank], by_line: bool) -> Parting | None:
    """The first collective whose function, root or operator is not the same on all that made it.

    With `by_line`, the line and its inlined callers count too, unless the call has a root, which
    often calls from a branch.
    """
    seen = {number: ranks[number] for number in shared.views if number in ranks}
    histories = {number: _history(shared, number, rank, by_line) for number, rank in seen.items()}
    distinct = {history for history, _ in histories.values()}
    if not distinct:
        return None
    longest = max(distinct, key=lambda history: history.length)
    partings = [each for history in distinct if (each := _parting(longest, history)) is not None]
    recent = {number: _recent(shared, number, rank) for number, rank in seen.items()}
    gists: dict[int, _Gist] = {}
    for calls in recent.values():
        for sequence, operation in calls.items():
            gist = _gist(operation, by_line)
            if gists.setdefault(sequence, gist).differs(gist):
                partings.append(sequence)
    if not partings:
        return None

    sequence, found, is_first = min(partings), {}, True
    for number, (history, operations) in histories.items():
        channel = _channel_at(history, sequence)
        if sequence in recent[number]:
            found[number] = recent[number][sequence]
        elif channel is not None:
            found[number] = replace(operations[channel], sequence=sequence, at=None)
        made = min(shared.views[number].collectives or 0, sequence)
        is_first &= history.length >= made or history.length in recent[number]
    return Parting(sequence, found, is_first)


def _gist(operation: Operation, by_line: bool) -> _Gist:
    function = operation.function.removesuffix("_c").replace("_at_all", "_all")
    frames = operation.stack.frames if operation.stack else (operation.location,)
    place = tuple(line_key(at) for at in frames if at.line or at.module) or None
    has_root = any(each in function.lower() for each in ("bcast", "_gather", "igather", "scatter"))
    is_by_line = by_line and operation.root is None and not has_root
    return _Gist(function, operation.root, operation.operator, place if is_by_line else None)


def _history(
    shared: Shared, number: int, rank: Rank, by_line: bool
) -> tuple[_History, list[Operation]]:
    view, channels = shared.views[number], rank.flight.channels if rank.flight else ()
    numbers: dict[int, int] = {}
    turns: list[tuple[int, int]] = []
    length = view.turns_cover
    for sequence, channel in view.turns:
        if channel >= len(channels) or (turns and sequence <= turns[-1][0]):
            length = min(length, sequence)
            break
        turns.append((sequence, numbers.setdefault(channel, len(numbers))))
    operations = [channels[channel].operation for channel in numbers]
    gists = tuple(_gist(each, by_line) for each in operations)
    return _History(tuple(turns), gists, length if turns else 0), operations


def _recent(shared: Shared, number: int, rank: Rank) -> dict[int, Operation]:
    return {
        each.sequence: each
        for thread in rank.threads
        for each in (*thread.recent, *(thread.call.operations if thread.call else ()))
        if each.sequence is not None and each.communicator == shared.indices[number]
    }


def _parting(first: _History, second: _History) -> int | None:
    for sequence, (one, other) in _replay((first, second), min(first.length, second.length)):
        if first.gists[one].differs(second.gists[other]):
            return sequence
    return None


@lru_cache(maxsize=64)
def _channel_at(history: _History, sequence: int) -> int | None:
    steps = _replay((history,), sequence + 1) if sequence < history.length else ()
    return next((channels[0] for at, channels in steps if at == sequence), None)


def _replay(histories: Sequence[_History], length: int) -> Iterator[tuple[int, tuple[int, ...]]]:
    """Each history's channel at each collective, but for the repeats of a loop. It has the last."""
    turns = [dict(history.turns) for history in histories]
    stops = sorted(
        {length - 1, *(at for each in turns for at in each if at < length)}, reverse=True
    )
    successors: list[dict[int, int]] = [{} for _ in histories]
    channels: tuple[int, ...] = (-1,) * len(histories)
    sequence, seen = 0, dict[tuple[int, ...], int]()
    while sequence < length:
        for own, successor, latest in zip(turns, successors, channels, strict=True):
            if sequence in own:
                successor[latest] = own[sequence]
        channels = tuple(each.get(at, -1) for each, at in zip(successors, channels, strict=True))
        if -1 in channels:
            return
        yield sequence, channels
        if sequence == stops[-1]:
            stops.pop()
            seen.clear()
        elif channels in seen:
            period = sequence - seen[channels]
            sequence += (stops[-1] - 1 - sequence) // period * period
            seen.clear()
        seen[channels] = sequence
        sequence += 1
