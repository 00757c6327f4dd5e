"""What was read from a rank's memory, and how it joins what the flight recorder knows."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from mpitrace.capture.inspection.operations import Given
from mpitrace.profile.classes import function_class
from mpitrace.profile.model import Call, Rank
from mpitrace.profile.operations import Communicator, Operation, OperationKind
from mpitrace.target.objects.library import Epoch, Message, Unexpected

# The kind of object, and the rank's handle for it.
Handle = tuple[str, int | None]
# A request does not say which call began it.
_REQUEST_FUNCTIONS = {"send": "MPI_Isend", "receive": "MPI_Irecv"}


class Seen(NamedTuple):
    call: Call
    at: float
    operations: tuple[Given, ...]
    has_all: bool


@dataclass(slots=True)
class Reading:
    # By thread.
    calls: dict[int, Seen] = field(default_factory=dict)
    unexpected: Unexpected | None = None
    has_all_unexpected: bool = False
    epochs: tuple[Epoch, ...] | None = None
    # Those that the flight recorder has listed.
    recorded: dict[Handle, Communicator] = field(default_factory=dict)


def with_reading(rank: Rank, reading: Reading) -> Rank:
    """What the recorder has given stays, and only its gaps are filled."""
    table = _Communicators(rank.communicators, reading.recorded)
    threads, last_call = list(rank.threads), rank.last_call
    for index, thread in enumerate(threads):
        seen = reading.calls.get(thread.id)
        if seen and thread.call and _is_same_call(thread.call, seen, rank):
            threads[index] = replace(thread, call=_filled(thread.call, seen, table))
        elif seen and not thread.call and function_class(seen.call.function) == "poll":
            last_call = last_call or seen.call
            if last_call.function == seen.call.function:
                last_call = _filled(last_call, seen, table)
    unexpected = reading.unexpected and tuple(
        table.operation("MPI_Send", Given(message)) for message in reading.unexpected.messages
    )
    epochs = None if reading.epochs is None else tuple(map(table.epoch, reading.epochs))
    return replace(
        rank,
        threads=tuple(threads),
        last_call=last_call,
        communicators=tuple(table.all),
        unexpected=unexpected,
        has_all_unexpected=reading.has_all_unexpected,
        epochs=epochs,
    )


class _Communicators:
    """A rank's, to which those that were read are added."""

    def __init__(self, known: Iterable[Communicator], read: Mapping[Handle, Communicator]) -> None:
        self.all = [_merged(each, read.get((each.kind, each.handle))) for each in known]
        self._indices = {(each.kind, each.handle): n for n, each in enumerate(self.all)}

    def operation(self, function: str, given: Given) -> Operation:
        message = given.message
        return Operation(
            function,
            message.kind,
            communicator=self._index(message.communicator) if message.communicator else None,
            peer=message.peer,
            root=given.root,
            tag=message.tag,
            size_bytes=message.size_bytes,
            operator=given.operator,
            is_exclusive=given.is_exclusive,
            group=self._index(given.group) if given.group else None,
            is_complete=message.is_complete,
        )

    def epoch(self, epoch: Epoch) -> Operation:
        kind: OperationKind = "lock" if "lock" in epoch.function else "epoch"
        message = Message(kind, epoch.window, epoch.target)
        given = Given(message, is_exclusive=epoch.is_exclusive, group=epoch.group)
        return self.operation(epoch.function, given)

    def _index(self, communicator: Communicator) -> int:
        index = self._indices.setdefault((communicator.kind, communicator.handle), len(self.all))
        if index == len(self.all):
            self.all.append(communicator)
        return index


def _merged(own: Communicator, read: Communicator | None) -> Communicator:
    if read is None:
        return own
    members = read.members or own.members
    return replace(own, key=own.key or read.key, name=own.name or read.name, members=members)


def _is_same_call(call: Call, seen: Seen, rank: Rank) -> bool:
    """A hook may have seen a later call begin. One poll of a loop stands for the others."""
    if call.function != seen.call.function:
        return False
    if call.seconds is None or rank.ended_at is None or not call.seconds_exact:
        return True
    is_poll = function_class(call.function) == "poll"
    return rank.ended_at - call.seconds <= seen.at or (
        is_poll and call.location == seen.call.location
    )


def _filled(call: Call, seen: Seen, table: _Communicators) -> Call:
    read = tuple(
        table.operation(_REQUEST_FUNCTIONS.get(given.message.kind, ""), given)
        if given.is_request
        else replace(table.operation(call.function, given), location=call.location)
        for given in seen.operations
    )
    if not call.operations or (seen.has_all and not call.has_all_operations):
        return replace(call, operations=read, has_all_operations=seen.has_all)
    if not (seen.has_all and any(each.is_complete is not None for each in read)):
        return call
    operations = tuple(_with_completion(each, call.operations, read) for each in call.operations)
    return replace(call, operations=operations)


def _with_completion(
    request: Operation, recorded: Sequence[Operation], read: Sequence[Operation]
) -> Operation:
    """The recorder cannot see a request complete before its wait returns. `read` has them all."""
    if request.is_complete:
        return request
    candidates = [each for each in read if _may_be(each, request)]
    states = {each.is_complete for each in candidates}
    if len(states) == 1:
        return replace(request, is_complete=states.pop())
    pending = sum(_envelope(each) == _envelope(request) and not each.is_complete for each in read)
    alike = sum(_envelope(each) == _envelope(request) for each in recorded)
    return replace(request, is_complete=False) if pending >= alike else request


def _envelope(operation: Operation) -> tuple[object, ...]:
    kind = None if operation.kind == "other" else operation.kind
    return kind, operation.communicator, operation.peer, operation.tag


def _may_be(one: Operation, other: Operation) -> bool:
    """A wildcard may since have been replaced by what it matched."""
    pairs = zip(_envelope(one), _envelope(other), strict=True)
    return all(ours == theirs or {ours, theirs} & {None, "any"} for ours, theirs in pairs)
