"""Where a rank broke the order of calls that it had kept. That tells which of two sides changed."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice, pairwise

from mpitrace.analysis.waits.calls import Calls
from mpitrace.analysis.waits.functions import FINALIZE
from mpitrace.analysis.waits.model import Action
from mpitrace.profile.classes import function_class
from mpitrace.profile.operations import Operation

# A thread with more first-time turns than this has no habits. One odd call makes two.
_MAX_TURNS = 3
# So many ranks' histories are looked through, at most.
_MAX_RANKS = 64


@dataclass(frozen=True, slots=True)
class Departure:
    """After `before` the rank called `usual`, `times` times in a row, and then `instead`."""

    before: Action
    usual: Action
    instead: Action
    times: int

    @property
    def number(self) -> int:
        return self.instead.number


def sole_departure(calls: Calls, numbers: Iterable[int]) -> Departure | None:
    """That of the only one among the ranks that has any."""
    some = list(islice(dict.fromkeys(numbers), _MAX_RANKS + 1))
    if len(some) > _MAX_RANKS:
        return None
    found = list(filter(None, (_departure(calls, number) for number in some)))
    return found[0] if len(found) == 1 else None


def _departure(calls: Calls, number: int) -> Departure | None:
    for thread in calls.ranks[number].threads if number in calls.ranks else ():
        if turn := _first_turn(thread.recent):
            before, usual, instead = (calls.action(number, each) for each in turn[0])
            return Departure(before, usual, instead, turn[1])
    return None


def _first_turn(recent: Sequence[Operation]) -> tuple[tuple[Operation, ...], int] | None:
    # How many waits it takes to complete the requests varies from step to step.
    calls = [each for each in recent if function_class(each.function) not in ("wait", "poll")]
    keys = list(map(_key, calls))
    following: defaultdict[object, list[int]] = defaultdict(list)
    for index, (before, _) in enumerate(pairwise(keys)):
        following[before].append(index + 1)
    turns = []
    for indices in following.values():
        usual = indices[0]
        odd = [index for index in indices if keys[index] != keys[usual]]
        if len(odd) == 1 and not _leaves_loop(calls, odd[0]):
            turns.append((odd[0], usual, indices.index(odd[0])))
    if not 0 < len(turns) <= _MAX_TURNS:
        return None
    index, usual, times = min(turns)
    return (calls[index - 1], calls[usual], calls[index]), times


def _leaves_loop(calls: Sequence[Operation], index: int) -> bool:
    """Whether nothing from there on is a call that was made before."""
    earlier = {each.location for each in calls[:index]}
    later = calls[index:]
    return later[0].function == FINALIZE or earlier.isdisjoint(each.location for each in later)


def _key(operation: Operation) -> tuple[object, ...]:
    """Without the tag, which many programs change at every step."""
    each = operation
    return each.function, each.kind, each.location, each.communicator, each.peer, each.root
