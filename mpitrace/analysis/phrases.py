"""The phrases that several rules need."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence

from mpitrace.analysis.activity import Activity
from mpitrace.analysis.result import Fact
from mpitrace.output.wording import UNKNOWN, place, rank_list
from mpitrace.profile.inspection import Snapshot
from mpitrace.profile.model import Rank
from mpitrace.profile.values import Location

_LISTED_GROUPS = 4


def numbers(ranks: Iterable[Rank]) -> tuple[int | None, ...]:
    return tuple(rank.rank for rank in ranks)


def ranks_of(activities: Iterable[Activity]) -> list[Rank]:
    return [activity.rank for activity in activities]


def subject(ranks: Sequence[Rank], singular: str, plural: str) -> str:
    """`rank 3 is`, or `ranks 3-4 are`."""
    return f"{rank_list(ranks)} {singular if len(ranks) == 1 else plural}"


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
    where = at(activity.location)
    last = activity.snapshots[-1] if activity.snapshots else None
    if activity.kind == "finished":
        return "finished with MPI_Finalize"
    if activity.kind == "polling":
        return f"polling {activity.function or 'MPI'}{where}"
    if activity.function:
        moving = "moving data " if activity.kind == "moving data" else ""
        return f"{moving}in {activity.function}{where}"
    if last and last.system_call and activity.kind != "stopped":
        return f"{_system_call(last)}{where}"
    if activity.kind == "unknown":
        return "in a place that could not be seen"
    if activity.kind == "outside":
        hottest = activity.rank.hot_functions[:1]
        return "outside MPI" + "".join(f", mostly in {place(hot.location)}" for hot in hottest)
    return f"{'outside MPI' if activity.kind == 'stopped' else activity.kind}{where}"


def _system_call(snapshot: Snapshot) -> str:
    """`read() on a pipe, waiting for its child process sleep`."""
    text = f"{snapshot.system_call}()" + (f" on {snapshot.file}" if snapshot.file else "")
    if snapshot.child:
        text += f", waiting for its child process {snapshot.child}"
    is_sleep = "sleep" in (snapshot.system_call or "")
    return text + ", with a timeout" * (snapshot.timeout == "set" and not is_sleep)


def grouped(
    heading: str,
    activities: Sequence[Activity],
    describe: Callable[[Activity], str] = doing,
    with_processes: bool = False,
) -> list[Fact]:
    """A line for each set of ranks that are in the same place, the smallest set first."""
    groups: defaultdict[str, list[Rank]] = defaultdict(list)
    for activity in activities:
        groups[describe(activity)].append(activity.rank)
    ordered = sorted(groups.items(), key=lambda group: len(group[1]))
    if len(ordered) > _LISTED_GROUPS:
        rest = [rank for _, ranks in ordered[_LISTED_GROUPS - 2 : -1] for rank in ranks]
        others = f"in {len(ordered) - _LISTED_GROUPS + 1:,} other places"
        ordered = [*ordered[: _LISTED_GROUPS - 2], ordered[-1], (others, rest)]
    return [
        (
            heading,
            f"{whereabouts(ranks)}: {what}" if with_processes else f"{rank_list(ranks)} {what}",
        )
        for what, ranks in ordered
    ]
