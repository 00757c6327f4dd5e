"""The form of a finding's words, and the phrases that several findings share."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import singledispatch
from textwrap import shorten
from typing import NamedTuple

from mpitrace.analysis.activity import Activity
from mpitrace.analysis.finding import Finding
from mpitrace.analysis.places import UserPlace, user_place
from mpitrace.output.places import frame_name, route
from mpitrace.output.wording import UNKNOWN, place, plural, rank_list
from mpitrace.profile.ending import CxxException
from mpitrace.profile.model import PythonException, Rank
from mpitrace.profile.owners import owner_of

# A heading, such as "Culprit", and a sentence.
Line = tuple[str, str]

_LISTED_GROUPS = 4
_EXCEPTION_WIDTH = 120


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


def exception_text(exception: PythonException | CxxException) -> str:
    """`ValueError: too dense`, with as much of the text as a headline has room for."""
    text = shorten(exception.text, _EXCEPTION_WIDTH, placeholder="...")
    return f"{exception.type}: {text}" if text else exception.type


def whereabouts(ranks: Sequence[Rank]) -> str:
    """`rank 17 on n01, pid 20743`."""
    hosts = {rank.host for rank in ranks}
    nodes = next(iter(hosts)) if len(hosts) == 1 else f"{len(hosts):,} nodes"
    pid = f", pid {ranks[0].pid}" if len(ranks) == 1 and ranks[0].pid else ""
    return f"{rank_list(ranks)} on {nodes}{pid}"


def exported(ranks: Sequence[Rank], *settings: str) -> str:
    """How to set variables for the ranks. Open MPI passes none on to other nodes unasked."""
    started = ranks[0].invocation
    if started and started.launcher == "open_mpi" and len({rank.host for rank in ranks}) > 1:
        return f"`mpirun -x {' -x '.join(settings)}`"
    return f"`export {' '.join(settings)}`"


def at_place(where: UserPlace) -> str:
    """`, in write_step (io.c:88) > H5Dwrite`, or nothing."""
    # The sentence names the system call, so the C library's function for it adds nothing.
    calls = tuple(each for each in where.library_calls if owner_of(each) != "runtime")
    text = route(replace(where, library_calls=calls))
    return "" if text == UNKNOWN else f", in {text}"


def doing(activity: Activity) -> str:
    """`in MPI_Allreduce, in main (solver.c:141)`, or `read() on FIFO input, in load (io.c:88)`."""
    kind, function, where = activity.kind, activity.function, at_place(activity.place)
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
        if where:
            return f"outside MPI{where}{_innermost_call(activity.place)}"
        return "outside MPI" + (f", mostly in {place(hot[0].location)}" if hot else "")
    return "in a place that could not be seen" if kind == "unknown" else kind + where


def _innermost_call(where: UserPlace) -> str:
    """With no snapshots, the C library's function is all that says what the rank waits on."""
    calls = [each for each in where.library_calls if owner_of(each) == "runtime"]
    return f" > {frame_name(calls[0])}" if calls else ""


def _culprit_doing(activity: Activity) -> str:
    rank, snapshots, text = activity.rank, activity.snapshots, doing(activity)
    if rank.exception:
        raised = f"raised {rank.exception.type}{at_place(user_place(rank.exception.stack))}"
        return f"{raised}; now {f'in {activity.function}' if activity.function else activity.kind}"
    if activity.kind == "dead":
        call, when = rank.current_call or rank.last_call, "during" if rank.current_call else "after"
        if not (call and call.function):
            return "died"
        return f"died {when} {call.function}{at_place(activity.places.of_call(rank, call))}"
    if activity.kind == "stopped":
        return f"{'held by a debugger' if activity.is_debugged else 'stopped by a signal'}, {text}"
    if activity.kind == "doing I/O" and snapshots[-1].io_bytes != snapshots[0].io_bytes:
        return f"{text}; its I/O counters are rising"
    return text


def _grouped(
    activities: Iterable[Activity], say: Callable[[Activity], str], room: int = _LISTED_GROUPS
) -> list[tuple[list[Rank], str]]:
    """The sets of ranks that would get the same line, the smallest first."""
    groups: defaultdict[str, list[Rank]] = defaultdict(list)
    said: dict[object, str] = {}
    for each in activities:
        # Waiting ranks are many, and differ only in these.
        key = (each.kind, each.function, id(each.place)) if each.is_waiting else id(each)
        groups[said.get(key) or said.setdefault(key, say(each))].append(each.rank)
    ordered = [(groups[what], what) for what in sorted(groups, key=lambda what: len(groups[what]))]
    room = min(room, _LISTED_GROUPS)
    if len(ordered) <= room:
        return ordered
    if room == 1:
        return [([rank for ranks, _ in ordered for rank in ranks], f"in {len(ordered):,} places")]
    rest = [rank for ranks, _ in ordered[room - 2 : -1] for rank in ranks]
    others = f"in {len(ordered) - room + 1:,} other places"
    return [*ordered[: room - 2], ordered[-1], (rest, others)]


def group_lines(heading: str, activities: Iterable[Activity], room: int) -> list[Line]:
    groups = _grouped(activities, doing, room)
    return [(heading, f"{rank_list(ranks)} {what}") for ranks, what in groups]


def culprit_lines(activities: Iterable[Activity], heading: str = "Culprit") -> list[Line]:
    groups = _grouped(activities, _culprit_doing)
    return [(heading, f"{whereabouts(ranks)}: {what}") for ranks, what in groups]


def held_up(activities: Iterable[Activity]) -> str:
    """`rank 0 in read() on a pipe, in main (io.c:8); rank 1 stopped, outside MPI`."""
    openings = {"blocked": "in ", "asleep": "in ", "stopped": "stopped, "}
    groups = _grouped(activities, lambda each: openings.get(each.kind, "") + doing(each))
    return "; ".join(f"{rank_list(ranks)} {what}" for ranks, what in groups)
