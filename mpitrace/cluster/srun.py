"""Runs one command on some nodes of a running Slurm job, as a step beside the job's own."""

import base64
import contextlib
import math
import os
import pwd
import subprocess
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

# srun interleaves the nodes' output and breaks long lines, so each sends short, named ones.
_NAME_EACH_LINE = '"$@" | base64 | sed "s/^/$SLURMD_NODENAME: /"'
_STEP_OPTIONS = (
    "--overlap",
    "--mem=0",
    "--gres=none",
    "--mpi=none",
    "--cpu-bind=none",
    "--kill-on-bad-exit=0",
    "--wait=0",
    "--input=none",
    "--chdir=/",
    "--job-name=mpitrace",
    "--quiet",
)
# The rest would change the step, or show root's environment to the job's owner.
_PASSED_VARIABLES = ("PATH", "LD_LIBRARY_PATH", "SLURM_CONF", "SLURM_CONF_SERVER")
_MAX_BYTES_A_NODE = 64 << 20
_TIMED_OUT = (124, -9)


@dataclass(frozen=True, slots=True)
class Answers:
    by_node: dict[str, bytes]
    # What srun or the command said last, to explain a node that is missing.
    complaint: str


class Step:
    """Starts at once. The local node is better served without srun: pass None for the job."""

    def __init__(
        self, job: str | None, uid: int, nodes: Sequence[str], command: Sequence[str], limit: float
    ) -> None:
        self.nodes = nodes
        self._limit = limit
        words = ["sh", "-c", _NAME_EACH_LINE, "sh", *command]
        options: dict[str, Any] = {"env": {**os.environ, "SLURMD_NODENAME": nodes[0]}}
        if job:
            count = len(nodes)
            place = [f"--jobid={job}", f"--nodes={count}", f"--ntasks={count}"]
            place += ["--ntasks-per-node=1", f"--nodelist={','.join(nodes)}"]
            words = ["srun", *place, f"--time={math.ceil(limit / 60)}", *_STEP_OPTIONS, *words]
            passed = {name: os.environ[name] for name in _PASSED_VARIABLES if name in os.environ}
            options = {"env": passed, **_acting_as(uid)}
        self._process = subprocess.Popen(
            ["timeout", "--kill-after=3", f"{limit:.1f}", *words],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            cwd="/",
            # With our terminal, a process of the job's owner could type into root's shell.
            start_new_session=True,
            **options,
        )

    def answers(self) -> Answers:
        """Waits for the end."""
        assert self._process.stdout
        with self._process.stdout as stream:
            output = stream.read(_MAX_BYTES_A_NODE * len(self.nodes))
        status = self._process.wait()
        pieces: defaultdict[str, list[str]] = defaultdict(list)
        remarks, nodes = [], set(self.nodes)
        for line in output.decode(errors="replace").splitlines():
            node, _, piece = line.partition(": ")
            if node in nodes:
                pieces[node].append(piece)
            elif line.strip():
                remarks.append(line)
        by_node = {}
        for node, own in pieces.items():
            with contextlib.suppress(ValueError):
                by_node[node] = base64.b64decode("".join(own))
        errors = [line for line in remarks if "error" in line.lower()] or remarks[-1:]
        if status in _TIMED_OUT:
            errors = [f"no answer within {self._limit:.0f} s"]
        return Answers(by_node, (errors[0] if errors else "no output")[:300].rstrip("."))

    def cancel(self) -> None:
        self._process.terminate()


def _acting_as(uid: int) -> dict[str, Any]:
    """Slurm lets only a job's owner start a step in it, and refuses root too."""
    if uid == os.geteuid():
        return {}
    account = pwd.getpwuid(uid)
    groups = os.getgrouplist(account.pw_name, account.pw_gid)
    return {"user": uid, "group": account.pw_gid, "extra_groups": groups}
