"""Runs one command on some nodes of a running Slurm job, as a step beside the job's own."""

import math
import os
import pwd
import subprocess
from collections.abc import Sequence
from typing import Any

from mpitrace.cluster.answers import Receiver

_STEP_OPTIONS = (
    # Before Slurm 22.05 this shares only CPUs. With the next two, the step waits for nothing.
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
_TIMED_OUT = (124, -9)


class Step:
    """Starts at once. `job` is srun's options for it, or None for the local node and no srun."""

    def __init__(
        self,
        job: Sequence[str] | None,
        uid: int,
        nodes: Sequence[str],
        command: Sequence[str],
        limit: float,
    ) -> None:
        self.nodes = nodes
        self._limit = limit
        self.receiver = Receiver(nodes)
        # Why a node is missing, once the step has ended.
        self.complaint = "no output"
        # Through a shell, a node that lacks the command says so, and does not fail the step.
        words = ["sh", "-c", '"$@" || :', "sh", *command]
        options: dict[str, Any] = {"env": {**os.environ, "SLURMD_NODENAME": nodes[0]}}
        if job:
            count = len(nodes)
            place = [*job, f"--nodes={count}", f"--ntasks={count}"]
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

    def wait(self) -> None:
        """Feeds the receiver until the end."""
        assert self._process.stdout
        with self._process.stdout as stream:
            self.receiver.read(stream)
        if self._process.wait() in _TIMED_OUT:
            self.complaint = f"no answer within {self._limit:.0f} s"
        elif self.receiver.remark:
            self.complaint = self.receiver.remark[:300].rstrip(".")

    def cancel(self) -> None:
        self._process.terminate()


def _acting_as(uid: int) -> dict[str, Any]:
    """Slurm lets only a job's owner start a step in it, and refuses root too."""
    if uid == os.geteuid():
        return {}
    account = pwd.getpwuid(uid)
    groups = os.getgrouplist(account.pw_name, account.pw_gid)
    return {"user": uid, "group": account.pw_gid, "extra_groups": groups}
