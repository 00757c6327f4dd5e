import ctypes
import re
import secrets
import shutil
import time
from pathlib import Path

import pytest
import yaml

from support.grafana import DASHBOARDS, Viewer
from support.mpis import OPENMPI4
from support.paths import ROOT
from support.processes import wait_until
from support.programs import build
from support.prometheus import wait_until_traced

SPEED = 30
_SECONDS = {"s": 1, "m": 60, "h": 3600}


def hasten(text):
    """Divides every duration by SPEED: those such as `5m`, and seconds written as `5 * 60`."""
    text = re.sub(r"\b(\d+) \* 60\b", lambda found: str(int(found[1]) * 60 / SPEED), text)
    return re.sub(
        r"\b(\d+)([smh])\b",
        lambda found: f"{int(found[1]) * _SECONDS[found[2]] * 1000 // SPEED}ms",
        text,
    )


class HastyViewer(Viewer):
    def _expand(self, query):
        return super()._expand(hasten(query))


class Site:
    """Two nodes with an agent each, and a Prometheus on the head with the shipped files."""

    speed = SPEED

    def __init__(self, cluster, workdir, start_mpitrace, launch, prometheus):
        self._cluster, self._workdir, self._launch = cluster, workdir, launch
        self.started_at = time.time()
        # Nodes share their PIDs, so each agent takes only the program that is named for its node.
        self._program = f"p{secrets.token_hex(4)}"
        self.agents = {}
        for node in cluster.nodes:
            command = f"{self._program}-{node.name}"
            shutil.copy(build(OPENMPI4, Path(__file__).with_name("phases.c")), workdir / command)
            self.agents[node.name] = start_mpitrace(
                *("agent", "--listen", f"{node.address}:10971", "--commands", command),
                *("--spool", workdir / f"spool-{node.name}", "--stall-time", "3"),
                prefix=node.prefix,
            )
        folder = workdir / "prometheus"
        folder.mkdir()
        for path in ROOT.glob("deploy/prometheus/*.yml"):
            (folder / path.name).write_text(hasten(path.read_text()))
        self._addresses = [f"{node.address}:10971" for node in cluster.nodes]
        self.instances = [node.address for node in cluster.nodes]
        (folder / "nodes.yml").write_text(yaml.dump([{"targets": self._addresses}]))
        self.prometheus = prometheus(config=yaml.safe_load((folder / "prometheus.yml").read_text()))
        for agent in self.agents.values():
            agent.wait_until_tracing()

    def start_job(self, job_id, steps=10, wrapper=()):
        """Ranks 0 and 2 on the first node and rank 1 on the second, traced and scraped."""
        program = [
            "sh",
            "-c",
            f'exec "$@" {self._workdir}/{self._program}-$(hostname) {steps}',
            "sh",
        ]
        job = self._launch(
            OPENMPI4,
            *("env", f"SLURM_JOB_ID={job_id}", *program, *wrapper),
            ranks=3,
            cluster=self._cluster,
        )
        pids = job.wait_at("ready")
        wait_until_traced(self._addresses[0], pids[::2])
        wait_until_traced(self._addresses[1], pids[1::2])
        [(labels, _)] = self.prometheus.wait_for(f'mpitrace_rank_info{{pid="{pids[1]}"}}')
        self.chosen = {name: labels[name] for name in ("job_id", "launch")}
        self.chosen |= {"node": self.instances[0], "rank": "2"}
        return job

    def view(self, seconds=None):
        """Of the latest job: the last seconds, or all the time so far."""
        now = time.time()
        seconds = seconds or now - self.started_at
        return HastyViewer(self.prometheus.address, now, seconds, self.chosen, 30 / SPEED)

    def panel(self, dashboard, title):
        [panel] = [
            panel
            for panel in DASHBOARDS[dashboard]["panels"]
            if panel["title"] == title and panel["type"] != "row"
        ]
        return panel

    def eventually(self, check):
        """Repeats a function until it passes. A busy machine misses scrapes, and so lacks rows."""
        failures = []

        def passes():
            try:
                check()
            except (AssertionError, ValueError) as failure:
                failures.append(failure)
                time.sleep(0.5)
                return False
            return True

        try:
            wait_until(passes, check.__name__, timeout=90)
        except AssertionError:
            raise failures[-1] from None


@pytest.fixture
def on_head(cluster):
    """Moves the test, and what it starts, into the head node's network."""

    def enter(namespace):
        assert ctypes.CDLL(None).setns(namespace.fileno(), 0) == 0

    with (
        open("/proc/thread-self/ns/net") as home,
        open(f"/proc/{cluster.head.holder.pid}/ns/net") as head,
    ):
        enter(head)
        yield
        enter(home)


@pytest.fixture
def site(on_head, cluster, workdir, start_mpitrace, launch, prometheus):
    return Site(cluster, workdir, start_mpitrace, launch, prometheus)
