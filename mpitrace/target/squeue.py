"""What Slurm's controller says of a job, and the ways in which Slurm names one."""

import os
import re
import subprocess
from collections.abc import Mapping
from typing import NamedTuple

# A job's id, as in 4812, 4812_7 (an array's task) or 4812+1, and then perhaps a step's.
JOB_NAME = re.compile(r"([0-9]+(?:[_+][0-9]+)?)(\.[0-9]+\S*)?")
_COMPONENT = re.compile(r"^([0-9]+)\+([0-9]+)(?=$|\.[0-9])")
_QUERY_SECONDS = 30.0


class Row(NamedTuple):
    """A job, a task of an array, or a component of a heterogeneous job."""

    job_id: str
    # As squeue shows it, as in 4812_7, 4812_[8-15] or 4812+1.
    name: str
    uid: str
    state: str
    nodes: str

    @property
    def het_group(self) -> int | None:
        component = _COMPONENT.match(self.name)
        return int(component[2]) if component else None


def without_component(name: str) -> str:
    """The ranks of all components of a heterogeneous job carry the id of its leader."""
    return _COMPONENT.sub(r"\1", name)


def step_pattern(name: str) -> str | None:
    """For the launch of a step such as 4812.0, whose name has a suffix after a requeue."""
    step = re.fullmatch(r"([0-9]+)\.([0-9]+)", name)
    return step and f"{step[1]}[.]{step[2]}(-restart[0-9]+)?"


def rows_of(
    job: str, variables: Mapping[str, str] | None = None, seconds: float = _QUERY_SECONDS
) -> list[Row]:
    """A leader's id gives all components, and an array's all tasks. Empty if there is no answer."""
    command = ("squeue", "--noheader", "--all", f"--jobs={job}", "--format=%A|%i|%U|%T|%N")
    lines = _ask(command, variables or {}, seconds)
    return [Row(*line.split("|")) for line in lines if line.count("|") == 4]


def host_names(nodes: str) -> list[str]:
    return _ask(("scontrol", "show", "hostnames", nodes), {}, _QUERY_SECONDS)


def _ask(command: tuple[str, ...], variables: Mapping[str, str], seconds: float) -> list[str]:
    # SQUEUE_ variables would filter the answer.
    env = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        return subprocess.run(
            command, capture_output=True, text=True, env={**env, **variables}, timeout=seconds
        ).stdout.splitlines()
    except (OSError, subprocess.TimeoutExpired):
        return []
