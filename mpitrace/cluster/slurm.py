"""Gathers what every node of a Slurm job sees of it."""

import os
import pwd
import re
import shutil
import socket
import subprocess
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from mpitrace.cluster.silence import with_silent_nodes
from mpitrace.cluster.srun import Answers, Step
from mpitrace.errors import MpitraceError, TargetError
from mpitrace.profile.decoding import Decoder
from mpitrace.profile.merge import merge
from mpitrace.profile.model import Profile
from mpitrace.target.process import user_name

# A job's id, as in 4812, 4812_7 (an array's task) or 4812+1, and then perhaps a step's.
_JOB = re.compile(r"([0-9]+(?:[_+][0-9]+)?)(\.[0-9]+\S*)?")
# One dead node fails its whole step, so each has its own, as far as that is polite to Slurm.
_MAX_STEPS = 32
_MAX_ROUNDS = 3
# For Slurm to start the step, and Python to start on a busy node.
_START_SECONDS = 45.0
_QUERY_SECONDS = 30.0
_FROM_METRICS = "`mpitrace diagnose --prometheus URL --job ID`"


@dataclass(frozen=True, slots=True)
class Allocation:
    job_id: str
    # The job, or one launch of it, as the nodes name it.
    target: str
    uid: int
    nodes: tuple[str, ...]

    @property
    def is_local(self) -> bool:
        return len(self.nodes) == 1 and _is_here(self.nodes[0])


def job_nodes(job: str) -> Allocation | None:
    """None if there is no Slurm, or it does not answer or does not know the job."""
    match = _JOB.fullmatch(job)
    if not match or not shutil.which("squeue"):
        return None
    rows = _ask("squeue", "--noheader", "--all", f"--jobs={match[1]}", "--format=%A|%i|%U|%T|%N")
    for job_id, shown, uid, state, nodes in (row.split("|") for row in rows if row.count("|") == 4):
        if match[1] not in (job_id, shown):
            continue
        if state not in ("RUNNING", "COMPLETING"):
            raise TargetError(
                f"job {match[1]} is {state.lower()}, not running.",
                "Diagnose a job while it runs, or give the profile that it left.",
            )
        names = tuple(_ask("scontrol", "show", "hostnames", nodes))
        return Allocation(job_id, job_id + (match[2] or ""), int(uid), names) if names else None
    return None


def gather(allocation: Allocation, arguments: Sequence[str], seconds: float) -> Profile:
    """Runs `mpitrace ARGUMENTS`, which takes `seconds` and prints a profile, on every node."""
    _check_access(allocation)
    command = [sys.executable, "-m", "mpitrace", *arguments]
    decoder = Decoder()
    profiles: list[Profile] = []
    silent: dict[str, str] = {}
    pending = list(allocation.nodes)
    for _ in range(_MAX_ROUNDS):
        results = _run_steps(allocation, pending, command, seconds + _START_SECONDS)
        pending = []
        for nodes, answers in results:
            for node in nodes:
                try:
                    if node in answers.by_node:
                        profiles.append(decoder.decode(answers.by_node[node], "its answer"))
                        silent.pop(node, None)
                        continue
                    silent[node] = answers.complaint
                except MpitraceError as error:
                    silent[node] = error.cause.rstrip(".")
                # It may only have shared a step with a dead node.
                pending += [node] * (len(nodes) > 1)
        if not pending or not profiles:
            break
    if not profiles:
        node, reason = next(iter(silent.items()))
        raise TargetError(
            f"no node of job {allocation.job_id} answered ({node}: {reason}).",
            f"Each node needs mpitrace at {sys.prefix}, readable by the job's owner. "
            f"Otherwise use {_FROM_METRICS}.",
        )
    profile = with_silent_nodes(merge(profiles), silent)
    if not profile.jobs:
        raise TargetError(
            " ".join([f"no MPI rank of job {allocation.target} was seen.", *profile.warnings]),
            f"`squeue --steps --jobs {allocation.job_id}` shows what the job is running.",
        )
    return profile


def _run_steps(
    allocation: Allocation, nodes: list[str], command: list[str], limit: float
) -> list[tuple[Sequence[str], Answers]]:
    """All at once, so that the nodes watch the same seconds."""
    here = [node for node in nodes if _is_here(node)][:1]
    remote = [node for node in nodes if node not in here]
    groups = filter(None, (remote[start::_MAX_STEPS] for start in range(_MAX_STEPS)))
    steps = [Step(None, allocation.uid, here, command, limit)] if here else []
    with ThreadPoolExecutor(_MAX_STEPS + 1) as pool:
        try:
            for group in groups:
                steps.append(Step(allocation.job_id, allocation.uid, group, command, limit))
            return list(pool.map(lambda step: (step.nodes, step.answers()), steps))
        finally:
            for step in steps:
                step.cancel()


def _check_access(allocation: Allocation) -> None:
    if os.geteuid() not in (0, allocation.uid):
        raise TargetError(
            f"job {allocation.job_id} belongs to {user_name(allocation.uid)}, and Slurm lets "
            "no one else start a step in it.",
            f"Run the command with sudo, or use {_FROM_METRICS}.",
        )
    try:
        pwd.getpwuid(allocation.uid)
    except KeyError:
        raise TargetError(
            f"the owner of job {allocation.job_id}, user {allocation.uid}, is unknown here.",
            f"Run the command on a login node, or use {_FROM_METRICS}.",
        ) from None


def _is_here(node: str) -> bool:
    host = socket.gethostname()
    return node in (host, host.partition(".")[0])


def _ask(*command: str) -> list[str]:
    # SQUEUE_ variables would filter the answer.
    env = {name: value for name, value in os.environ.items() if not name.startswith("SQUEUE_")}
    try:
        return subprocess.run(
            command, capture_output=True, text=True, env=env, timeout=_QUERY_SECONDS
        ).stdout.splitlines()
    except (OSError, subprocess.TimeoutExpired):
        return []
