"""The form of a finding's words, and the phrases that several findings share."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from functools import singledispatch
from typing import NamedTuple, TypeVar

from mpitrace.analysis.actions import Action, action, culprit_action
from mpitrace.analysis.activity import Activity
from mpitrace.analysis.finding import Finding
from mpitrace.output.wording import UNKNOWN, call_at, place, plural, rank_list
from mpitrace.profile.model import Call, Rank
from mpitrace.profile.values import Location

# A heading, such as "Culprit", and a sentence.
Line = tuple[str, str]

_Key = TypeVar("_Key", bound=Hashable)
_LISTED_GROUPS = 4
_DETAILS = {
    "debugger": "held by a debugger, {}",
    "signal": "stopped by a signal, {}",
    "io_rising": "{}; its I/O counters are rising",
}


class Words(NamedTuple):
    summary: str
    advice: str
    evidence: Sequence[Line] = ()


@singledispatch
def words(finding: Finding) -> Words:
    """Each class of finding registers an entry, in `hangs` or `waste`."""
    raise NotImplementedError(type(finding))


def subject(ranks: Iterable[Rank | Activity], one: str, several: str) -> str:
    """`rank 3 is`, or `ranks 3-4 are`."""
    listed = [each if isinstance(each, Rank) else each.rank for each in ranks]
    return f"{rank_list(listed)} {one if len(listed) == 1 else several}"


def and_others_wait(number: int) -> str:
    return f" and {plural(number, 'rank')} wait{'s' * (number == 1)} in MPI" if number else ""


def wait_for_child(ranks: Sequence[Rank], child: str) -> str:
    return f"{subject(ranks, 'waits for its', 'wait for their')} child process {child}"


def whereabouts(ranks: Sequence[Rank]) -> str:
    """`rank 17 on n01, pid 20743`."""
    hosts = {rank.host for rank in ranks}
    nodes = next(iter(hosts)) if len(hosts) == 1 else f"{len(hosts):,} nodes"
    pid = f", pid {ranks[0].pid}" if len(ranks) == 1 and ranks[0].pid else ""
    return f"{rank_list(ranks)} on {nodes}{pid}"


def at(location: Location) -> str:
    """`, in solve (solver.c:141)`, or nothing."""
    where = place(location)
    return "" if where == UNKNOWN else f", in {where}"


def doing(what: Action) -> str:
    """`in MPI_Allreduce, in main (solver.c:141)`, or `read() on FIFO input, in load (io.c:88)`."""
    text: str = what.kind
    match what.kind:
        case "finished":
            text = "finished with MPI_Finalize"
        case "polling":
            text = f"polling {what.function or 'MPI'}"
        case "waiting":
            text = f"in {what.function}"
        case "moving data":
            text = f"moving data in {what.function}"
        case "blocked" if what.function:
            text = f"{what.function}()" + (f" on {what.file}" if what.file else "")
            text += f", waiting for its child process {what.child}" if what.child else ""
            text += ", with a timeout" * what.has_timeout
        case "unknown":
            text = "in a place that could not be seen"
        case "outside":
            text = "outside MPI" + (f", mostly in {place(what.hottest)}" if what.hottest else "")
    return _DETAILS.get(what.detail or "", "{}").format(text + at(what.location))


def _culprit_doing(what: Action) -> str:
    if what.kind != "dead":
        return doing(what)
    when = "during" if what.detail == "died_during" else "after"
    return f"died {when} {call_at(Call(what.function, what.location))}" if what.function else "died"


def grouped(
    activities: Iterable[Activity], key: Callable[[Activity], _Key], say: Callable[[_Key], str]
) -> list[tuple[list[Rank], str]]:
    """The sets of ranks that have one key, the smallest first, each with what it does."""
    groups: defaultdict[_Key, list[Rank]] = defaultdict(list)
    for activity in activities:
        groups[key(activity)].append(activity.rank)
    ordered = [(groups[k], say(k)) for k in sorted(groups, key=lambda k: len(groups[k]))]
    if len(ordered) <= _LISTED_GROUPS:
        return ordered
    rest = [rank for ranks, _ in ordered[_LISTED_GROUPS - 2 : -1] for rank in ranks]
    others = f"in {len(ordered) - _LISTED_GROUPS + 1:,} other places"
    return [*ordered[: _LISTED_GROUPS - 2], ordered[-1], (rest, others)]


def group_lines(heading: str, activities: Iterable[Activity]) -> list[Line]:
    groups = grouped(activities, action, doing)
    return [(heading, f"{rank_list(ranks)} {what}") for ranks, what in groups]


def culprit_lines(activities: Iterable[Activity], heading: str = "Culprit") -> list[Line]:
    groups = grouped(activities, culprit_action, _culprit_doing)
    return [(heading, f"{whereabouts(ranks)}: {what}") for ranks, what in groups]


def held_up(activities: Iterable[Activity]) -> str:
    """`rank 0 in read() on a pipe, in main (io.c:8); rank 1 stopped, outside MPI`."""
    openings = {"blocked": "in ", "stopped": "stopped, "}
    groups = grouped(
        activities,
        lambda each: ("blocked" if each.kind == "asleep" else each.kind, action(each)),
        lambda key: openings.get(key[0], "") + doing(key[1]),
    )
    return "; ".join(f"{rank_list(ranks)} {what}" for ranks, what in groups)
