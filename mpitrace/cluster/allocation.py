"""Which job of Slurm's a name stands for, and where it runs."""

import socket
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mpitrace.errors import TargetError
from mpitrace.target import squeue
from mpitrace.target.squeue import Row

_LISTED_TASKS = 12


@dataclass(frozen=True, slots=True)
class Allocation:
    # Of a heterogeneous job, its leader's.
    job_id: str
    # The job, or one launch of it, as the nodes name it.
    target: str
    uid: int
    # Each with its component, if the job is heterogeneous.
    nodes: Mapping[str, int | None]

    @property
    def is_local(self) -> bool:
        return len(self.nodes) == 1 and all(map(is_here, self.nodes))

    def srun_options(self, node: str) -> list[str]:
        """What puts a step in the part of the job that has this node."""
        group = self.nodes[node]
        return [f"--jobid={self.job_id}", *([] if group is None else [f"--het-group={group}"])]


def job_nodes(job: str) -> Allocation | None:
    """None if there is no Slurm, or it does not answer or does not know the job.

    One world may span a heterogeneous job, so any component stands for the whole.
    """
    match = squeue.JOB_NAME.fullmatch(job)
    if not match or not (rows := _rows(match[1])):
        return None
    name, step = match[1], match[2] or ""
    _refuse_array(name, rows)
    active = [row for row in rows if row.state in ("RUNNING", "COMPLETING")]
    if not active:
        raise TargetError(
            f"job {name} is {rows[0].state.lower()}, not running.",
            "Give the profile that it left, or ask on a node whose agent has kept it.",
        )
    nodes: dict[str, int | None] = {}
    for row in active:
        for node in squeue.host_names(row.nodes):
            nodes.setdefault(node, row.het_group)
    first = active[0]
    job_id = first.job_id if first.het_group is None else squeue.without_component(first.name)
    return Allocation(job_id, job_id + step, int(first.uid), nodes) if nodes else None


def is_running(job: str) -> bool:
    match = squeue.JOB_NAME.fullmatch(job)
    return match is not None and any(row.state == "RUNNING" for row in _rows(match[1]))


def as_on_nodes(job: str) -> str:
    """The name that its ranks have. That of an array's task is known while Slurm has the task."""
    match = squeue.JOB_NAME.fullmatch(job)
    if match and "+" not in match[1] and (rows := _rows(match[1])):
        _refuse_array(match[1], rows)
        if "_" in match[1]:
            return rows[0].job_id + (match[2] or "")
    return squeue.without_component(job)


def is_here(node: str) -> bool:
    host = socket.gethostname()
    return node in (host, host.partition(".")[0])


def _rows(name: str) -> list[Row]:
    rows = squeue.rows_of(name)
    if not rows or rows[0].het_group is None:
        return [row for row in rows if name in (row.job_id, row.name, row.name.partition("_")[0])]
    leader = squeue.without_component(rows[0].name)
    components = rows if name == leader else squeue.rows_of(leader)
    names = {leader, *(each for row in components for each in (row.job_id, row.name))}
    if components and name not in names:
        raise TargetError(
            f"job {leader} has no component {name}.",
            f"It has {', '.join(row.name for row in components)}; --job {leader} covers them all.",
        )
    return components


def _refuse_array(name: str, rows: Sequence[Row]) -> None:
    if rows[0].het_group is None and (len(rows) > 1 or name not in rows[0][:2]):
        raise _many_tasks(name, rows)


def _many_tasks(array: str, rows: Sequence[Row]) -> TargetError:
    # Those that run come first, and 4812_9 before 4812_10.
    tasks = sorted(rows, key=lambda row: (row.state != "RUNNING", len(row.name), row.name))
    listing = ", ".join(f"{row.name} ({row.state.lower()})" for row in tasks[:_LISTED_TASKS])
    if len(tasks) > _LISTED_TASKS:
        listing += f" and {len(tasks) - _LISTED_TASKS:,} more"
    example = f", as in --job {tasks[0].name}" if tasks[0].state == "RUNNING" else " once it runs"
    # The last task to start keeps the array's id, and `ps` and the metrics show it by that.
    namesake = next((row for row in tasks if (row.job_id, row.state) == (array, "RUNNING")), None)
    return TargetError(
        f"{array} is an array, whose tasks are jobs of their own: {listing}.",
        f"Name one of them{example}."
        + (f" The one that `mpitrace ps` calls {array} is {namesake.name}." if namesake else ""),
    )
