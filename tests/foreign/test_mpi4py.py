"""mpi4py's own test suite has the same outcome, test by test, traced and untraced.

It runs in part. MPITRACE_TEST_WHOLE_SUITE=1 runs all, and MPITRACE_TEST_MPIS names the MPIs.
"""

import json
import os
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

import pytest

from support.jobs import Job
from support.mpis import MPIS, PYTHON
from support.paths import CACHE
from support.processes import run
from support.product import mpitrace_command
from support.programs import build

IS_WHOLE = bool(os.environ.get("MPITRACE_TEST_WHOLE_SUITE"))
CHOSEN = os.environ.get("MPITRACE_TEST_MPIS", "openmpi4").split(",")
SECONDS = 1800 if IS_WHOLE else 240
# The first start processes of their own, and the others go through every datatype.
SLOW = "spawn|dynproc|util_pool|toplevel|package|mpia[bp]i"
SLOW += r"|datatype|dtlib|msgspec|pack|ngh_buf|_io\."
PART = [] if IS_WHOLE else ["-e", SLOW, "--no-numpy"]
# Spawned processes are reached through TCP.
SPAWNING = {"OMPI_MCA_btl": "self,tcp", "OMPI_MCA_btl_tcp_if_include": "lo"} if IS_WHOLE else {}

pytestmark = [
    pytest.mark.extended,
    pytest.mark.alone,
    pytest.mark.timeout(2 * SECONDS),
    pytest.mark.parametrize("mpi", [each for each in MPIS if each.name in CHOSEN], ids=str),
]


def suite(mpi, outcomes):
    version = run([PYTHON, "-c", "import mpi4py; print(mpi4py.__version__, end='')"]).stdout
    driver = build(None, Path(__file__).with_name("mpi4py_suite.py"))
    return mpi.command(PYTHON, driver, CACHE / f"mpi4py-{version}", outcomes, *PART)


def outcomes_of(mpi, prefix=(), before_start=lambda job: None):
    """The exit status, and for each of two ranks {test: outcome}."""
    with tempfile.TemporaryDirectory() as folder:
        command = [*prefix, *suite(mpi, f"{folder}/outcomes")]
        env = {**mpi.env, **SPAWNING, "TMPDIR": folder}
        with Job(command, ranks=2, env=env, cwd=folder, time_limit=SECONDS) as job:
            job.wait_at("ready")
            before_start(job)
            job.release()
            job.wait(None, SECONDS)
        files = sorted(Path(folder).glob("outcomes.*"))
        assert len(files) == 2, job
        return job.returncode, [json.loads(file.read_text()) for file in files]


@cache
def untraced(mpi_name):
    status, ranks = outcomes_of(next(each for each in MPIS if each.name == mpi_name))
    totals = Counter(ranks[0].values())
    print(f"untraced, on rank 0: {dict(totals)}")
    assert totals["passed"] > 1000
    return status, ranks


def check_that_it_was_traced(profile, backend, flags):
    ranks = [rank for job in profile["jobs"] for rank in job["ranks"]]
    busiest = sorted(ranks, key=lambda rank: len(rank["functions"]))[-2:]
    assert {(rank["backend"], rank["state"]) for rank in busiest} == {(backend, "finalized")}
    print(f"functions seen: {len(busiest[0]['functions'])}")
    assert len(busiest[0]["functions"]) > 120
    assert all(bool(rank["peers"]) == ("--messages" in flags) for rank in busiest)


FLAGS = pytest.mark.parametrize("flags", [["--messages"], []], ids=["messages", "plain"])


@FLAGS
def test_under_run(mpi, flags, mpitrace, workdir):
    expected = untraced(mpi.name)
    options = ["--listen", "0", "--output-dir", workdir / "out", *flags]
    assert outcomes_of(mpi, [mpitrace_command(), "run", *options, "--"]) == expected
    check_that_it_was_traced(mpitrace("report", "out", "--format", "json").json(), "native", flags)


@FLAGS
def test_under_attach(mpi, flags, attach):
    expected, tracers = untraced(mpi.name), []

    def start_tracing(job):
        tracers.append(attach(job, "--backend", "bpf", *flags, time_limit=SECONDS))

    assert outcomes_of(mpi, before_start=start_tracing) == expected
    check_that_it_was_traced(tracers[0].final_profile(), "bpf", flags)
