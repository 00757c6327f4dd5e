"""The form of a finding's words, and the phrases that several findings share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import singledispatch
from typing import NamedTuple

from mpitrace.analysis.activity import Activity
from mpitrace.analysis.finding import Finding
from mpitrace.analysis.waits import Wait, transfers
from mpitrace.output.wording import UNKNOWN, call_at, place, plural, rank_list
from mpitrace.profile.model import Rank, Transfer
from mpitrace.profile.values import Location

# A heading, such as "Culprit", and a sentence.
Line = tuple[str, str]

_PEERS: dict[object, str] = {"any": "any rank", None: "an unknown rank"}
_TAGS: dict[object, str] = {"any": ", any tag", None: ""}
_LISTED_WAITS = 6
_LISTED_TRANSFERS = 3
_LISTED_GROUPS = 4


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


def doing(activity: Activity) -> str:
    """`in MPI_Allreduce, in main (solver.c:141)`, or `read() on FIFO input, in load (io.c:88)`."""
    kind, function, where = activity.kind, activity.function, at(activity.location)
    if kind == "finished":
        return "finished with MPI_Finalize"
    if kind == "polling":
        return f"polling {function or 'MPI'}{where}"
    if function:
        return f"{'moving data in' if kind == 'moving data' else 'in'} {function}{where}"
    if kind == "stopped":
        return f"outside MPI{where}"
    if activity.snapshots and (call := (last := activity.snapshots[-1]).system_call):
        text = f"{call}()" + (f" on {last.file}" if last.file else "")
        text += f", waiting for its child process {last.child}" if last.child else ""
        text += ", with a timeout" if last.timeout == "set" and "sleep" not in call else ""
        return text + where
    if kind == "outside":
        hot = activity.rank.hot_functions
        return "outside MPI" + (f", mostly in {place(hot[0].location)}" if hot else "")
    return "in a place that could not be seen" if kind == "unknown" else kind + where


def _culprit_doing(activity: Activity) -> str:
    rank, snapshots, text = activity.rank, activity.snapshots, doing(activity)
    if activity.kind == "dead":
        call, when = rank.current_call or rank.last_call, "during" if rank.current_call else "after"
        return f"died {when} {call_at(call)}" if call and call.function else "died"
    if activity.kind == "stopped":
        return f"{'held by a debugger' if activity.is_debugged else 'stopped by a signal'}, {text}"
    if activity.kind == "doing I/O" and snapshots[-1].io_bytes != snapshots[0].io_bytes:
        return f"{text}; its I/O counters are rising"
    return text


def _grouped(
    activities: Iterable[Activity], say: Callable[[Activity], str]
) -> list[tuple[list[Rank], str]]:
    """The sets of ranks that would get the same line, the smallest first."""
    groups: defaultdict[str, list[Rank]] = defaultdict(list)
    for activity in activities:
        groups[say(activity)].append(activity.rank)
    ordered = [(groups[what], what) for what in sorted(groups, key=lambda what: len(groups[what]))]
    if len(ordered) <= _LISTED_GROUPS:
        return ordered
    rest = [rank for ranks, _ in ordered[_LISTED_GROUPS - 2 : -1] for rank in ranks]
    others = f"in {len(ordered) - _LISTED_GROUPS + 1:,} other places"
    return [*ordered[: _LISTED_GROUPS - 2], ordered[-1], (rest, others)]


def group_lines(heading: str, activities: Iterable[Activity]) -> list[Line]:
    return [(heading, f"{rank_list(ranks)} {what}") for ranks, what in _grouped(activities, doing)]


def culprit_lines(activities: Iterable[Activity], heading: str = "Culprit") -> list[Line]:
    groups = _grouped(activities, _culprit_doing)
    return [(heading, f"{whereabouts(ranks)}: {what}") for ranks, what in groups]


def held_up(activities: Iterable[Activity]) -> str:
    """`rank 0 in read() on a pipe, in main (io.c:8); rank 1 stopped, outside MPI`."""
    openings = {"blocked": "in ", "asleep": "in ", "stopped": "stopped, "}
    groups = _grouped(activities, lambda each: openings.get(each.kind, "") + doing(each))
    return "; ".join(f"{rank_list(ranks)} {what}" for ranks, what in groups)


def chain(cycle: Sequence[Wait]) -> str:
    """`0 -> 2 -> 1 -> 0`."""
    labels = [wait.waiter.rank.label for wait in cycle]
    if len(labels) > _LISTED_WAITS:
        labels[_LISTED_WAITS - 2 : -1] = ["..."]
    return " -> ".join([*labels, labels[0]])


def cycle_steps(cycle: Sequence[Wait]) -> list[str]:
    def step(wait: Wait) -> str:
        others = len(transfers(wait.waiter)) - 1
        beside = f" (and {plural(others, 'other transfer')})" if others else ""
        return _waiting(wait.waiter, _spelled(wait.transfer) + beside)

    if len(cycle) <= _LISTED_WAITS:
        return list(map(step, cycle))
    first = list(map(step, cycle[: _LISTED_WAITS - 2]))
    return [*first, f"... {plural(len(cycle) - len(first) - 1, 'more rank')} ...", step(cycle[-1])]


def peer_lines(activities: Sequence[Activity]) -> list[Line]:
    """What each of the first few waits for."""
    known = [activity for activity in activities if transfers(activity)]
    lines = []
    for activity in known[:_LISTED_WAITS]:
        every = transfers(activity)
        parts = [_spelled(transfer) for transfer in every[:_LISTED_TRANSFERS]]
        parts += [f"{len(every) - len(parts):,} more"] * (len(every) > len(parts))
        lines.append(("Peers", _waiting(activity, "; ".join(parts))))
    if rest := len(known) - len(lines):
        lines.append(("Peers", f"... {plural(rest, 'more rank')}, in the profile's waits_for"))
    return lines


def _waiting(activity: Activity, what: str) -> str:
    call = activity.rank.current_call
    function = call.function if call else activity.function
    return f"rank {activity.rank.label} in {function}: {what}{at(activity.location)}"


def _spelled(transfer: Transfer) -> str:
    if transfer.peer is None and transfer.tag is None:
        return "a transfer that was not read"
    peer = _PEERS.get(transfer.peer, f"rank {transfer.peer}")
    tag = _TAGS.get(transfer.tag, f", tag {transfer.tag}")
    return f"{'send to' if transfer.direction == 'send' else 'receive from'} {peer}{tag}"
