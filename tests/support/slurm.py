"""A real Slurm on a private cluster. Each node has its own network and its own PIDs."""

import contextlib
import os
from pathlib import Path

import psutil

from support.nodes import Cluster
from support.processes import Process, as_user, run, wait_until
from support.requirements import require_program

_SETTINGS = """
ClusterName=test
SlurmctldHost=head
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdSpoolDir={folder}/%n
SlurmdPidFile={folder}/%n.pid
TmpFS={folder}/%n
MailProg=/bin/true
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,bf_interval=1
KillWait=1
ReturnToService=2
NodeName=n[1-2] CPUs=8
PartitionName=all Nodes=ALL Default=YES
"""


class Slurm:
    """Nodes n1 and n2. `settings` are more lines for slurm.conf."""

    def __init__(self, folder, *settings):
        for program in ("munged", "slurmctld", "slurmd"):
            require_program(program)
        self.folder = Path(folder)
        self.env = {"SLURM_CONF": self.folder / "slurm.conf"}
        self._slurmds = {}
        with contextlib.ExitStack() as self._stack:
            self._boot(settings)
            self._stack = self._stack.pop_all()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def head(self, user=None):
        """A prefix for Slurm's commands, which also need `env`."""
        return [*self._cluster.head.prefix, *(as_user(user) if user else [])]

    def node(self, name):
        """A prefix that runs a command on a node, as a child."""
        pid = self.slurmd(name).pid
        return ["nsenter", f"--target={pid}", "--pid", "--net", "--uts", "--mount", "--wd=."]

    def slurmd(self, name):
        [first] = psutil.Process(self._slurmds[name].pid).children()
        [slurmd] = [child for child in first.children() if child.name() == "slurmd"]
        return slurmd

    def ask(self, *command, user=None):
        return run([*self.head(user), *command], env=self.env, cwd="/").stdout.strip()

    def _boot(self, settings):
        folder = self.folder
        self._cluster = self._stack.enter_context(Cluster(2, folder))
        self.env["SLURM_CONF"].write_text("\n".join([_SETTINGS.format(folder=folder), *settings]))
        (folder / "cgroup.conf").write_text("CgroupPlugin=cgroup/v1\n")
        (folder / "munge.key").touch(0o600)
        (folder / "munge.key").write_bytes(os.urandom(128))
        files = [f"--{kind}-file={folder}/munge.{kind}" for kind in ("key", "pid", "seed")]
        self._start(self._cluster.head, "munged", "-Ff", f"--socket={folder}/munge.socket", *files)
        wait_until((folder / "munge.socket").exists, "munged")
        self._start(self._cluster.head, "slurmctld", "-D")
        wait_until(lambda: ":6817 " in self.ask("ss", "-ltn"), "slurmctld")
        for node in self._cluster.nodes:
            (folder / node.name).mkdir()
            (folder / node.name).chmod(0o1777)
            # The shell stays, as the first process, to reap orphans.
            own_pids = ["unshare", "--pid", "--kill-child", "--mount-proc"]
            self._slurmds[node.name] = self._start(node, *own_pids, "sh", "-c", "slurmd -D; exit")
        wait_until(lambda: self.ask("sinfo", "-h", "-o", "%t %D") == "idle 2", "idle nodes")

    def _start(self, node, *command):
        daemon = Process([*node.prefix, *command], env=self.env, cwd="/", time_limit=3600)
        self._stack.enter_context(daemon)
        self._stack.callback(daemon.send_signal, 9)
        return daemon
