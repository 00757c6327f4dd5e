"""An entry for each deadlock of sends and receives."""

from mpitrace.analysis.hangs.near_miss import MessageMismatch, NearMiss, TagMismatch
from mpitrace.analysis.hangs.point_to_point_deadlock import PointToPointDeadlock, WaitCycle
from mpitrace.analysis.hangs.unmatched_message import EndlessPolling, UnmatchedMessage
from mpitrace.analysis.waits.functions import FINALIZE, stem
from mpitrace.analysis.waits.model import Action
from mpitrace.output.findings import actions
from mpitrace.output.findings.actions import (
    departure_lines,
    function_of,
    name_of,
    on,
    peer_of,
    side,
    tag_of,
)
from mpitrace.output.findings.phrases import Line, Words, culprit_lines, subject, words
from mpitrace.output.wording import duration, rank_list

_SENDS_FIRST = "a large MPI_Send waits for its receive: use MPI_Sendrecv, or post MPI_Irecv first"


def _both_ends(hang: NearMiss) -> list[Line]:
    send, receive, _ = hang.pair
    untaken = "" if send.call else "; nobody has received it"
    lines = [("Sender", side([send]) + untaken), ("Receiver", side([receive]))]
    if hang.likewise:
        lines.append(("Likewise", f"{subject(hang.likewise, 'is', 'are')} in such a mismatch too"))
    return lines


@words.register
def _tag_mismatch(hang: TagMismatch) -> Words:
    send, receive, _ = hang.pair
    sender, receiver = f"rank {send.rank.label}", f"rank {receive.rank.label}"
    history = departure_lines(hang.departure)
    advice = "make the two tags agree, or send the messages in the order that they are received"
    if hang.agreed:
        ago = duration((receive.rank.ended_at or 0.0) - (hang.agreed.last_at or 0.0))
        agreed = f"their tags agreed up to tag {hang.agreed.operation.tag}, {ago} ago"
        history.insert(0, ("History", agreed))
        advice = "find why one rank's tag moved on without a message, or a message was skipped"
    return Words(
        f"{sender} sends {tag_of(send)} to {receiver}, which expects {tag_of(receive)}",
        advice,
        _both_ends(hang) + history,
    )


@words.register
def _message_mismatch(hang: MessageMismatch) -> Words:
    send, receive, difference = hang.pair
    sender, receiver = f"rank {send.rank.label}", f"rank {receive.rank.label}"
    if difference == "communicator":
        assert send.communicator and receive.communicator
        summary = (
            f"{sender} sends to {receiver} on {name_of(send.communicator)}, "
            f"but it receives on {name_of(receive.communicator)}"
        )
        advice = "give the send and the receive the same communicator"
    elif difference == "destination":
        summary = f"{sender} sends to {peer_of(send)}, while {receiver} waits for that message"
        advice = f"check how {sender} works out its destination"
    else:
        summary = f"{receiver} receives from {peer_of(receive)}, while {sender} sent that message"
        advice = f"check how {receiver} works out its source"
    return Words(summary, advice, _both_ends(hang) + departure_lines(hang.departure))


def _awaiting(action: Action) -> str:
    """`waits for a message from rank 0`."""
    verb = "polls" if action.activity.kind == "polling" else "waits"
    if action.operation.kind == "send":
        return f"{verb} to send to {peer_of(action)}"
    if action.operation.kind == "epoch":
        return f"{verb} in {action.call} for {peer_of(action)}"
    return f"{verb} for a message from {peer_of(action)}"


@words.register(UnmatchedMessage)
@words.register(EndlessPolling)
def _unmatched_message(hang: UnmatchedMessage) -> Words:
    awaited, peer = hang.awaited, hang.peer
    waiter, kind = f"rank {awaited.rank.label}", awaited.operation.kind
    history = departure_lines(hang.departure)
    if hang.stray:
        history.insert(0, ("Untaken", side([hang.stray])))
    if peer is None:
        return _without_peer(hang)._replace(evidence=[*_waiter_lines(hang), *history])
    if peer.call == FINALIZE:
        summary = f"{waiter} {_awaiting(awaited)}, which has reached {FINALIZE}"
    else:
        call = function_of(peer) + on(peer.communicator)
        who = subject(hang.gathered or [peer.rank], "waits", "wait")
        summary = f"{who} in {call} for {waiter}, which {_awaiting(awaited)}"
        if not hang.is_missed:
            summary = f"{waiter} {_awaiting(awaited)}, which waits in {call}"
    missing = {"send": "the receive", "epoch": "its side of the epoch"}.get(kind, "the send")
    return Words(
        summary,
        f"find why rank {peer.rank.label} has not made {missing} before {peer.call}, "
        f"or why {waiter} expects it",
        [*_waiter_lines(hang), ("Peer", side([peer])), *history],
    )


def _waiter_lines(hang: UnmatchedMessage) -> list[Line]:
    if hang.awaited.peer is None:
        return culprit_lines(hang.accused)
    return [
        ("Sender" if hang.awaited.operation.kind == "send" else "Receiver", side([hang.awaited]))
    ]


def _without_peer(hang: UnmatchedMessage) -> Words:
    awaited = hang.awaited
    if polling := hang.stall.of("polling"):
        summary = f"{subject(polling, 'polls', 'poll')} for something that does not come"
    elif awaited.peer == "any":
        summary = f"rank {awaited.rank.label} {_awaiting(awaited)}, and none is left to send it"
    else:
        summary = f"rank {awaited.rank.label} waits in {awaited.call} for a rank that has gone on"
    return Words(summary, "find the call that should match it: its peer, tag and communicator")


@words.register
def _point_to_point_deadlock(hang: PointToPointDeadlock) -> Words:
    if hang.has_pair:
        advice = "a send and a receive agree in ranks and tag: check their communicators"
    elif all(each.call == "MPI_Send" for each in hang.sides):
        advice = _SENDS_FIRST
    else:
        advice = "check that each receive has a send before it, with the same tag and communicator"
    known = [each for each in hang.sides if (each.peer, each.operation.tag) != (None, None)]
    lines = [("Peers", step) for step in actions.steps(known)]
    return Words("every rank waits for another, and none can go on", advice, lines)


@words.register
def _wait_cycle(hang: WaitCycle) -> Words:
    cycle, ranks = hang.cycle, rank_list(hang.culprits)
    verb = "seem to wait" if "pending_transfer" in hang.unknowns else "wait"
    summary = f"{ranks} {verb} for each other in a cycle, {actions.chain(cycle)}"
    kinds = {each.operation.kind for each in hang.sides}
    if any(each.peer == "any" for each in hang.sides):
        advice = "the receive from any rank is a message short: find the rank that owes it"
    elif hang.departure:
        advice = f"find why rank {hang.departure.instead.rank.label} left its usual order of calls"
    elif kinds == {"send"} and all(stem(each.call or "") == "send" for each in hang.sides):
        advice = _SENDS_FIRST
    elif kinds == {"receive"} and not any("sendrecv" in stem(e.call or "") for e in hang.sides):
        advice = "one of them must send before it waits: use MPI_Sendrecv, or MPI_Isend first"
    else:
        advice = "give each call its counterpart, in the same order on both ranks"
    lines = [("Cycle", step) for step in actions.steps(hang.sides)]
    return Words(
        summary if len(hang.culprits) > 1 else f"{ranks} waits for itself",
        advice,
        lines + departure_lines(hang.departure),
    )
