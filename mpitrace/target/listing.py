"""The MPI jobs on this node, as `ps` and the shell's completion list them."""

from typing import Any

from mpitrace.target import procfs
from mpitrace.target.finder import Finder, Target
from mpitrace.target.process import RankProcess, user_name


def running_jobs() -> list[dict[str, Any]]:
    launches: dict[str, list[RankProcess]] = {}
    for process in Finder(Target()).poll():
        launches.setdefault(process.identity.launch, []).append(process)
    return [_describe(processes) for _, processes in sorted(launches.items())]


def _describe(processes: list[RankProcess]) -> dict[str, Any]:
    processes.sort(key=lambda process: (process.identity.rank or 0, process.pid))
    first = processes[0]
    return {
        "job_id": first.identity.job_id,
        "launch": first.identity.launch,
        "size": first.identity.size,
        "pid": _common_ancestor([process.pid for process in processes]),
        "user": user_name(first.uid),
        "mpi": first.image.mpi,
        "ranks": [
            {"rank": process.identity.rank, "pid": process.pid, "command": process.command}
            for process in processes
        ],
    }


def _common_ancestor(pids: list[int]) -> int | None:
    lines = [[pid, *(stat.key.pid for stat in procfs.ancestors(pid))] for pid in pids]
    return next((pid for pid in lines[0] if all(pid in line for line in lines)), None)
