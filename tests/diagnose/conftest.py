"""Starts a job, diagnoses it, and checks what the verdict says about the CPUs."""

import random
import time
from dataclasses import dataclass
from pathlib import Path

import psutil
import pytest

from support.paths import ROOT
from support.programs import build
from support.requirements import require_root

CPU_FINDINGS = ("shared_cores", "core_contention")


@dataclass
class Verdict:
    document: dict
    status: int
    # The largest share of the time that a process of the job spent in the run queue.
    run_queue_share: float

    @property
    def verdict(self):
        return self.document["verdict"]

    @property
    def findings(self):
        """Those about the program. One about the CPUs depends on the machine, and must be true."""
        findings = self.document["findings"]
        if any(finding["kind"] in CPU_FINDINGS for finding in findings):
            assert self.run_queue_share > 0.1, self.document
        return [finding for finding in findings if finding["kind"] not in CPU_FINDINGS]

    def expect(self, verdict, kind, culprits):
        """Returns the finding's evidence as one text."""
        assert self.findings, self.document
        first = self.findings[0]
        assert (self.verdict, first["kind"], first["culprits"]) == (verdict, kind, culprits), (
            self.document
        )
        assert self.status == {"hung": 3, "failed": 4}.get(verdict, 0)
        return "\n".join(first["evidence"])


@pytest.fixture
def draw(request):
    """draw(ranks) -> a rank, seeded by the test's name."""
    return random.Random(request.node.name).randrange


@pytest.fixture
def program():
    """program(mpi, name): one of examples/, or of programs/ if the name has a suffix."""

    def program(mpi, name, **options):
        own = Path(__file__).parent / "programs" / name
        return build(mpi, own if own.suffix else ROOT / "examples" / f"{name}.c", **options)

    return program


@pytest.fixture
def running(launch):
    """Like `launch`, for a job that prints "running" once every rank has started."""

    def running(*arguments, **options):
        job = launch(*arguments, **options)
        job.wait_for_line("running", "stdout")
        return job

    return running


@pytest.fixture
def diagnose(start_mpitrace):
    """diagnose(job, *arguments, seconds=, favoured=, user=) -> Verdict

    A job that is `favoured` goes before other load, as on a node of its own.
    """

    def diagnose(job, *arguments, seconds=1.5, favoured=False, **options):
        require_root()
        target = [] if "--pid" in arguments else ["--pid", job.pid]
        flags = ["--duration", seconds, "--format", "json"]
        tool = start_mpitrace("diagnose", *target, *flags, *arguments, **options)
        tool.wait_until_tracing()
        family = job.family()
        for process in [*tool.family(), *family] if favoured else ():
            _favour(process)
        before, started = _queued_seconds(family), time.monotonic()
        # A helper that starts later has a session of its own, which the job would starve.
        while favoured and tool.returncode is None:
            for process in psutil.Process(tool.pid).children(recursive=True):
                _favour(process)
            time.sleep(0.25)
        tool.wait(None)
        after, elapsed = _queued_seconds(family), min(time.monotonic() - started, 2 * seconds)
        assert tool.returncode in (0, 3, 4), tool
        queued = max(after[task] - before[task] for task in before.keys() & after.keys())
        return Verdict(tool.json(), tool.returncode, queued / elapsed)

    return diagnose


def _favour(process):
    try:
        for thread in process.threads():
            psutil.Process(thread.id).nice(-20)
        # Where sessions are scheduled as groups, a thread's own priority counts only within one.
        Path(f"/proc/{process.pid}/autogroup").write_text("-20")
    except (OSError, psutil.Error):
        return


def _queued_seconds(processes):
    queued = {}
    for process in processes:
        for path in Path(f"/proc/{process.pid}/task").glob("*/schedstat"):
            try:
                queued[path] = int(path.read_text().split()[1]) / 1e9
            except OSError:
                continue
    return queued
