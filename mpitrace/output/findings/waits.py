"""Who waits for whom, in words."""

from collections.abc import Sequence

from mpitrace.analysis.activity import Activity
from mpitrace.analysis.waits import Wait, transfers
from mpitrace.output.findings.phrases import Line, at
from mpitrace.output.wording import plural
from mpitrace.profile.model import Transfer

_PEERS: dict[object, str] = {"any": "any rank", None: "an unknown rank"}
_TAGS: dict[object, str] = {"any": ", any tag", None: ""}
_LISTED_WAITS = 6
_LISTED_TRANSFERS = 3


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
