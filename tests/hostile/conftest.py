"""One agent, with only the unit's capabilities, meets every case and must go on serving."""

import itertools
import json
import pwd
import signal
import tempfile
from pathlib import Path

import pytest

from support.agent import UNIT_CAPABILITIES, Node, holding
from support.jobs import Job
from support.namespaces import PidNamespace, inner_pid
from support.paths import ROOT
from support.processes import UNPRIVILEGED, as_user, wait_until
from support.product import Mpitrace
from support.programs import build
from support.prometheus import check_metrics, get, wait_until_traced

PROGRAMS = Path(__file__).with_name("programs")
SMALL_MPI = ROOT / "tests/conformance/programs/small_mpi.c"
BYSTANDER = "daemon"
_job_ids = itertools.count(1000)


class Scene:
    """The agent's node, during one test."""

    def __init__(self, node, agent, cleanup, workdir):
        self.node, self.agent, self._cleanup, self._workdir = node, agent, cleanup, workdir
        self.library = build(None, SMALL_MPI, flags=["-shared", "-fPIC"], name="libsmall_mpi.so")
        self._log_start = len(agent.stderr)

    def program(self, with_mpi):
        flags = ["-DWITH_MPI", self.library] if with_mpi else []
        return build(None, PROGRAMS / "holder.c", flags=flags)

    def start(self, *arguments, with_mpi=False, user=UNPRIVILEGED, env=None, at="ready", **how):
        """programs/holder.c as a rank, paused. It has an `id`, and the agent's `inner_pid`.

        `how` may give another `program`, a `prefix`, and a prefix that runs `as_root`.
        """
        program = how.get("program") or self.program(with_mpi)
        prefix = [*how.get("as_root", ()), *as_user(user), *how.get("prefix", ())]
        job_id = str(next(_job_ids))
        env = {"SLURM_JOB_ID": job_id, "PMI_RANK": 0, **(env or {})}
        command = [*self.node.prefix, *prefix, program, *arguments]
        job = self._cleanup.enter_context(Job(command, ranks=1, env=env, cwd=self._workdir))
        job.id, job.inner_pid = job_id, inner_pid(*job.wait_at(at))
        return job

    def traced(self, *arguments, **options):
        job = self.start(*arguments, with_mpi=True, **options)
        wait_until_traced(self.node.address, [job.inner_pid])
        return job

    def message_about(self, job):
        def found():
            lines = self.agent.stderr[self._log_start :].split("\n")[:-1]
            words = {f"{job.inner_pid}{end}" for end in ("", ":")}
            return next((line for line in lines if words & set(line.split())), None)

        return wait_until(found, f"a message about process {job.inner_pid}", timeout=60)

    def saved_rank(self, job, user=UNPRIVILEGED):
        folder = self.node.spool / str(pwd.getpwnam(user).pw_uid) / job.id
        wait_until(lambda: not list(folder.glob(".*.pending")), "the last save")
        [path] = wait_until(lambda: list(folder.glob("*.json")), "the profile")
        [rank] = json.loads(path.read_text())["jobs"][0]["ranks"]
        return rank

    def check_that_others_are_served(self):
        """Another user's job, started now, is found, counted exactly and saved."""
        job = self.traced(user=BYSTANDER)
        job.advance_to("done")
        wait_until(lambda: self.node.barriers(job.id) == 31, "the other user's barriers")
        assert get(self.node.address, "/healthz") == "ok\n"
        job.finish()
        assert self.saved_rank(job, BYSTANDER)["functions"]["MPI_Barrier"]["calls"] == 31
        assert self.node.value("agent_errors_total") == 0
        assert "Traceback" not in self.agent.stderr and "\x1b" not in self.agent.stderr


@pytest.fixture(scope="module")
def serving():
    with PidNamespace() as namespace, tempfile.TemporaryDirectory(prefix="mpitrace-") as folder:
        Path(folder).chmod(0o755)
        node = Node(namespace.prefix, Mpitrace, None, Path(folder, "spool"))
        settings = ("--keep-finished", "1s")
        with node.start_agent(
            *settings, prefix=holding(UNIT_CAPABILITIES), time_limit=900
        ) as agent:
            yield node, agent
            check_metrics(get(node.address))
            agent.stop(signal.SIGTERM)


@pytest.fixture
def scene(serving, cleanup, workdir):
    return Scene(*serving, cleanup, workdir)
