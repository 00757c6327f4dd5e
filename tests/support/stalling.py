"""The job of tests/saving/programs/stalling.c, and what its verdict should say."""

import contextlib
import json

import psutil

from support.paths import ROOT
from support.product import mpitrace_command
from support.programs import build

SOURCE = ROOT / "tests/saving/programs/stalling.c"
YIELDING = {"OMPI_MCA_mpi_yield_when_idle": "1"}


def stalling(mpi):
    return build(mpi, SOURCE)


def line_of(fault):
    lines = SOURCE.read_text().splitlines()
    [number] = [at for at, line in enumerate(lines, 1) if line.endswith(f"/* {fault} */")]
    return f"stalling.c:{number}"


def run_with(timeout, user=None):
    """The words that go before a launcher or a program. The profile folder is `out`."""
    options = ["--hang-timeout", timeout] if timeout else []
    return [mpitrace_command(user), "run", "--output-dir", "out", *options, "--"]


def is_alive(pid):
    with contextlib.suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def finding_in(mpitrace, folder, status=3):
    return mpitrace("diagnose", "--format", "json", folder, status=status).json()["findings"][0]


def has_evidence(folder, nodes=1):
    """Whether each node has finished an inspection, and has saved its tables since."""

    def is_done(path):
        ranks = json.loads(path.read_text())["jobs"][0]["ranks"]
        is_whole = all(len(rank["inspection"]["snapshots"]) >= 10 for rank in ranks)
        return is_whole and path.with_suffix(".tables").stat().st_mtime >= path.stat().st_mtime

    return sum(map(is_done, folder.glob("*.evidence"))) >= nodes
