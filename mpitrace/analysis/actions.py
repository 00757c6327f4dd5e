"""What a verdict shows of a rank's activity. Ranks with equal actions share a line."""

from posixpath import basename
from typing import Literal, NamedTuple

from mpitrace.analysis.activity import Activity, Kind
from mpitrace.profile.values import Location


class Action(NamedTuple):
    kind: Kind
    location: Location = Location()
    # An MPI function or, if it is blocked, a system call.
    function: str | None = None
    # What the system call waits for.
    file: str | None = None
    child: str | None = None
    has_timeout: bool = False
    # Where a rank with no snapshots spent most of its time.
    hottest: Location | None = None
    # Only for a culprit.
    detail: Literal["died_during", "died_after", "debugger", "signal", "io_rising"] | None = None


def action(activity: Activity) -> Action:
    kind, where = activity.kind, _source_line(activity.location)
    last = activity.snapshots[-1] if activity.snapshots else None
    if kind == "finished":
        return Action(kind)
    if kind == "polling" or activity.function:
        kind = kind if kind in ("polling", "moving data") else "waiting"
        return Action(kind, where, activity.function)
    if kind == "stopped":
        return Action("outside", where)
    if last and last.system_call:
        is_timed = last.timeout == "set" and "sleep" not in last.system_call
        return Action("blocked", where, last.system_call, last.file, last.child, is_timed)
    if kind == "outside":
        hottest = (_source_line(hot.location) for hot in activity.rank.hot_functions)
        return Action(kind, hottest=next(hottest, None))
    return Action(kind) if kind == "unknown" else Action(kind, where)


def culprit_action(activity: Activity) -> Action:
    rank, snapshots = activity.rank, activity.snapshots
    if activity.kind == "dead" and (call := rank.current_call or rank.last_call):
        died = Action("dead", _source_line(call.location), call.function)
        return died._replace(detail="died_during" if rank.current_call else "died_after")
    if activity.kind == "stopped":
        return action(activity)._replace(detail="debugger" if activity.is_debugged else "signal")
    if activity.kind == "doing I/O" and snapshots[-1].io_bytes != snapshots[0].io_bytes:
        return action(activity)._replace(detail="io_rising")
    return action(activity)


def _source_line(at: Location) -> Location:
    """One line has many addresses, and one file may have many paths."""
    if at.file:
        return Location(function=at.function, file=basename(at.file), line=at.line)
    return Location(basename(at.module), at.offset, at.function) if at.module else at
