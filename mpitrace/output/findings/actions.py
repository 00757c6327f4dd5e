"""How an operation of the wait graph is spelled: its call, arguments, communicator and place."""

from collections.abc import Sequence
from dataclasses import replace

from mpitrace.analysis.communicators import Shared
from mpitrace.analysis.hangs.habits import Departure
from mpitrace.analysis.places import calling_frames, own_indices
from mpitrace.analysis.waits.model import Action, Need
from mpitrace.output.findings.phrases import Line, at_place
from mpitrace.output.places import frame_name
from mpitrace.output.wording import UNKNOWN, place, plural, rank_list, run_list, runs, size
from mpitrace.profile.values import Location

_PEERS: dict[object, str] = {"any": "any rank", None: "an unknown rank"}
_TAGS: dict[object, str] = {"any": "any tag", None: ""}
_VERBS = {"send": "send to", "receive": "receive from", "probe": "probe for"}
_LISTED_STEPS = 5


def name_of(communicator: Shared) -> str:
    """`MPI_COMM_WORLD`, or `the communicator made at grid.c:40`."""
    kind = communicator.kind
    if name := communicator.name:
        return name if name.startswith("MPI_COMM_") else f"{kind} '{name}'"
    at = communicator.made_at or Location()
    if at.line:
        return f"the {kind} made at {place(replace(at, function=None))}"
    if made_by := communicator.made_by:
        return f"the {kind} from {made_by}" + (f" in {frame_name(at)}" if at.function else "")
    number = (communicator.key or "").rpartition(":")[2]
    members = f" of ranks {run_list(runs(communicator.members))}" if communicator.members else ""
    return f"{kind} {number}{members}" if number.isdecimal() else f"a {kind}{members}"


def on(communicator: Shared | None) -> str:
    return f" on {name_of(communicator)}" if communicator else ""


def function_of(action: Action) -> str:
    """A request that was read from a library's memory does not say which call began it."""
    return action.operation.function or "a nonblocking collective"


def peer_of(action: Action) -> str:
    return _PEERS.get(action.peer, f"rank {action.peer}")


def tag_of(action: Action) -> str:
    return _TAGS.get(action.operation.tag, f"tag {action.operation.tag}")


def lock_of(action: Action) -> str:
    """`an exclusive lock on rank 0`."""
    modes = {True: "an exclusive", False: "a shared", None: "a"}
    every = " on every rank" if action.operation.function.endswith("_all") else ""
    target = every if action.peer is None else f" on {peer_of(action)}"
    return f"{modes[action.operation.is_exclusive]} lock{target}"


def spelled(action: Action, *shown: str) -> str:
    """`in MPI_Waitall: send to rank 1, tag 7, on MPI_COMM_WORLD`. `shown` are further arguments."""
    operation, call = action.operation, action.call
    if action.activity.kind == "finished" and call:
        return f"finished with {call}"
    parts = []
    if operation.kind in _VERBS and (action.peer, operation.tag) != (None, None):
        parts += [f"{_VERBS[operation.kind]} {peer_of(action)}", tag_of(action)]
    elif operation.kind == "lock" and action.communicator:
        parts.append(lock_of(action))
    elif operation.kind == "epoch" and action.peer is not None:
        parts.append(f"an epoch with {peer_of(action)}")
    elif operation.kind == "collective":
        parts.append(function_of(action) if call not in (None, operation.function) else "")
        parts.append("" if action.root is None else f"root {action.root}")
        parts.append(size(operation.size_bytes) if "size" in shown else "")
        parts.append((operation.operator or "") if "operator" in shown else "")
    if not (call or operation.function):
        return f"has begun a {', '.join(filter(None, parts))},{on(action.communicator)}".rstrip(",")
    verb = "polling" if action.activity.kind == "polling" else "in"
    lead = f"{verb} {call}" if call else f"called {operation.function}"
    details = ", ".join(filter(None, parts))
    if not details:
        return lead + on(action.communicator)
    return f"{lead}: {details}{',' * bool(action.communicator)}{on(action.communicator)}"


def side(actions: Sequence[Action], *shown: str) -> str:
    """What some ranks do alike, with the place and its caller."""
    first = actions[0]
    who = rank_list({id(each.rank): each.rank for each in actions}.values())
    return f"{who} {spelled(first, *shown)}{at_place(first.place)}{_caller(first)}"


def _caller(action: Action) -> str:
    """The same line can be reached for different ends, which its caller tells apart."""
    where = action.place
    calling = calling_frames(action.frames, where.function)
    own = [calling[index] for index in own_indices(calling)]
    outer = own[len(where.wrappers) + 1 :]
    return f", from {place(outer[0])}" if outer and outer[0].line and not where.wrappers else ""


def chain(cycle: Sequence[Need]) -> str:
    """`0 -> 2 -> 1 -> 0`."""
    labels = [need.action.rank.label for need in cycle]
    if len(labels) > _LISTED_STEPS + 1:
        labels[_LISTED_STEPS - 1 : -1] = ["..."]
    return " -> ".join([*labels, labels[0]])


def steps(actions: Sequence[Action]) -> list[str]:
    """A line for each, or for the first few and the last."""

    def step(action: Action) -> str:
        return f"rank {action.rank.label} {spelled(action)}{at_place(action.place)}"

    if len(actions) <= _LISTED_STEPS:
        return list(map(step, actions))
    first = list(map(step, actions[: _LISTED_STEPS - 2]))
    left_out = plural(len(actions) - len(first) - 1, "more rank")
    return [*first, f"... {left_out} ...", step(actions[-1])]


def departure_lines(departure: Departure | None) -> list[Line]:
    if departure is None:
        return []
    before, usual, instead = departure.before, departure.usual, departure.instead
    times = "once" if departure.times == 1 else f"{departure.times:,} times"
    has_moved = usual.communicator is not instead.communicator and usual.place == instead.place
    then, now = (_briefly(e) + on(e.communicator) * has_moved for e in (usual, instead))
    who = f"rank {instead.rank.label}"
    return [("History", f"after {_briefly(before)} {who} called {then} {times}, and then {now}")]


def _briefly(action: Action) -> str:
    """`MPI_Isend to 3 (halo.c:31)`."""
    operation, frame = action.operation, action.place.frame
    text = operation.function
    if isinstance(action.peer, int):
        text += f" {'from' if operation.kind in ('receive', 'probe') else 'to'} {action.peer}"
    if action.root is not None:
        text += f" with root {action.root}"
    line = place(replace(frame, function=None))
    return text if line == UNKNOWN else f"{text} ({line})"
