"""An entry for each deadlock of collectives, and for a lock that a rank holds."""

from collections.abc import Sequence

from mpitrace.analysis.hangs.collective_mismatch import ArgumentMismatch, CollectiveMismatch
from mpitrace.analysis.hangs.held_lock import BlockedOnRank, HeldLock, HeldOutside
from mpitrace.analysis.waits.collectives import Argument, camps_by
from mpitrace.analysis.waits.functions import FINALIZE
from mpitrace.analysis.waits.model import Action
from mpitrace.output.findings.actions import (
    departure_lines,
    function_of,
    lock_of,
    name_of,
    on,
    side,
)
from mpitrace.output.findings.outside import holder_lines
from mpitrace.output.findings.phrases import Line, Words, at_place, doing, subject, words
from mpitrace.output.places import frame_name
from mpitrace.output.wording import plural, rank_list, size

_LISTED_CAMPS = 3
_LISTED_COUNTS = 3


def _who(camp: Sequence[Action]) -> str:
    return rank_list({id(each.rank): each.rank for each in camp}.values())


def _camp_lines(hang: CollectiveMismatch) -> list[Line]:
    """The smallest sets, and the largest."""
    accused = set(map(id, hang.culprits))
    alike = [
        part
        for camp in hang.camps
        for part in camps_by(camp, lambda each: (each.call, each.place.key))[::-1]
    ]
    shown = [*alike[: _LISTED_CAMPS - 1], alike[-1]] if len(alike) > _LISTED_CAMPS else alike
    return [
        ("Culprit" if id(part[0].rank) in accused else "Against", side(part, hang.difference))
        for part in shown
    ]


def _history_lines(hang: CollectiveMismatch) -> list[Line]:
    lines = []
    if hang.counts:
        first, *others = hang.counts
        noun = f"{hang.counted} call" if hang.counted else "collective"
        rest = [f"{rank_list(each.ranks)} {each.calls:,}" for each in others[: _LISTED_COUNTS - 1]]
        rest = (
            [f"the others {others[0].calls:,}"] if len(others[0].ranks) > len(rest) == 1 else rest
        )
        made = f"{rank_list(first.ranks)} made {plural(first.calls, noun)}{on(hang.communicator)}"
        lines.append(("Counts", ", ".join([made, *rest])))
    # Where they part at the calls that they are in, the lines above have said so.
    present = {each.operation.sequence if each.call else None for each in hang.sides}
    if hang.parted_at is not None and present != {hang.parted_at}:
        odd, usual = hang.parting[0], hang.parting[-1]
        calls = (f"{_who(c)} called {_call(c[0])}{at_place(c[0].place)}" for c in (odd, usual))
        lines.append(
            ("History", f"they part at collective {hang.parted_at + 1:,}: {'; '.join(calls)}")
        )
        return lines
    return lines + departure_lines(hang.departure)


def _call(action: Action) -> str:
    return function_of(action) + ("" if action.root is None else f" with root {action.root}")


def _entry(action: Action) -> str:
    """`H5Fclose (MPI_Barrier)`, where the program reached MPI through a library."""
    named = [call for call in action.place.library_calls if call.function]
    return f"{frame_name(named[0])} ({function_of(action)})" if named else function_of(action)


@words.register
def _collective_mismatch(hang: CollectiveMismatch) -> Words:
    odd, usual = hang.camps[0], hang.camps[-1]
    if FINALIZE in (odd[0].call, usual[0].call) and len(hang.camps) > 1:
        ended, waiting = (odd, usual) if odd[0].call == FINALIZE else (usual, odd)
        call = function_of(waiting[0])
        inside = [each.rank for each in waiting if function_of(each) == call]
        summary = (
            f"{subject([each.rank for each in ended], 'has', 'have')} reached {FINALIZE} without "
            f"the {call} that {subject(inside, 'waits', 'wait')} in"
        )
    elif len(hang.camps) == 1:
        summary = "the ranks wait in collectives that do not match"
    elif function_of(odd[0]) == function_of(usual[0]):
        summary = (
            f"{_who(odd)} and {_who(usual)} wait for each other in {function_of(odd[0])}, "
            "at different places"
        )
    else:
        first, second = (f"{_who(camp)} called {_entry(camp[0])}" for camp in (odd, usual))
        summary = f"{first} where {second}"
    return Words(
        summary,
        "look for a branch or an early exit by which ranks skip a call that the others make",
        _camp_lines(hang) + _history_lines(hang),
    )


def _value(action: Action, argument: Argument) -> str:
    operation = action.operation
    if argument == "communicator" and action.communicator:
        return f"on {name_of(action.communicator)}"
    if argument == "root":
        return f"with root {operation.root if action.root is None else action.root}"
    return f"with {size(operation.size_bytes) if argument == 'size' else operation.operator}"


@words.register
def _argument_mismatch(hang: ArgumentMismatch) -> Words:
    odd, usual, argument = hang.camps[0], hang.camps[-1], hang.difference
    noun = "count and datatype" if argument == "size" else argument
    return Words(
        f"{_who(odd)} called {function_of(odd[0])} {_value(odd[0], argument)}, "
        f"and {_who(usual)} {_value(usual[0], argument)}",
        f"give the call the same {noun} on all of its ranks",
        _camp_lines(hang) + _history_lines(hang),
    )


@words.register
def _held_lock(hang: HeldLock) -> Words:
    asked, holder = hang.asked, hang.holder
    waiter = f"rank {asked.rank.label}"
    if holder is None:
        return Words(
            f"{waiter} waits in {asked.call} for a window's lock, which another rank seems to hold",
            "look for an MPI_Win_lock whose MPI_Win_unlock is missing, or follows a blocking call",
            [("Asking", side([asked]))],
        )
    held, owner = hang.held[0], f"rank {holder.rank.label}"
    summary = f"{owner} holds a window's lock in {holder.call}, and {waiter} waits for that lock"
    if holder.rank is asked.rank:
        summary = f"{waiter} waits for a window's lock that it holds itself"
    lines = [("Holder", f"{_who(hang.held)} took {lock_of(held)}{at_place(held.place)}")]
    lines += [("Holder", side([holder]))] * (holder.rank is not asked.rank)
    return Words(
        summary,
        f"release the lock on {owner} before it calls {holder.call}",
        [*lines, ("Asking", side([asked])), *departure_lines(hang.departure)],
    )


@words.register(HeldOutside)
@words.register(BlockedOnRank)
def _held_outside(hang: HeldOutside) -> Words:
    blocked, holder = hang.asked.activity, hang.holder.activity
    waiter, owner = f"rank {blocked.rank.label}", f"rank {holder.rank.label}"
    file, call = blocked.snapshots[-1].file, holder.function or "its own wait"
    summary = f"{owner} holds the lock on {file or 'a mutex'} in {call}, and {waiter} waits for it"
    advice = f"release the lock on {owner} before {call}"
    if isinstance(hang, BlockedOnRank):
        summary = f"{waiter} waits on {file} for {owner}, which waits for it in {call}"
        advice = f"let {owner} serve {file} before {call}"
    lines = [("Blocked", f"{waiter}: {doing(blocked)}"), *holder_lines(blocked, hang.stall.job)]
    return Words(summary, advice, lines)
