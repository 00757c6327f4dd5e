"""How long `mpitrace stacks` takes on 64 ranks, from the command's start to its end.

Usage: benchmarks/stacks.py [spinning]

One rank is blocked outside MPI. The others sleep, or wait for it in MPI_Allreduce and yield the CPU
between polls, as Open MPI's do when there are more ranks than cores. `spinning` ones never yield.
"""

import json
import sys
import tempfile
import time

from common import Scorecard

from support.jobs import Job
from support.mpis import OPENMPI4
from support.paths import ROOT
from support.processes import run
from support.product import mpitrace_command
from support.programs import build

RANKS = 64
ROUNDS = 5


def seconds_to_answer(job):
    started = time.monotonic()
    result = run([mpitrace_command(), "stacks", "--pid", job.pid, "--format", "json"])
    [seen] = json.loads(result.stdout)["jobs"]
    assert seen["ranks_seen"] == RANKS and not seen["without_stack"], seen["without_stack"]
    return result.ended_at - started


if __name__ == "__main__":
    card = Scorecard()
    command = OPENMPI4.command(build(OPENMPI4, ROOT / "tests/stacks/odd_one.c"), ranks=RANKS)
    env = {**OPENMPI4.env, "OMPI_MCA_mpi_yield_when_idle": str(int("spinning" not in sys.argv))}
    with (
        tempfile.TemporaryDirectory() as folder,
        Job(command, ranks=RANKS, env=env, cwd=folder) as job,
    ):
        job.wait_at("ready")
        asleep = [seconds_to_answer(job) for _ in range(ROUNDS)]
        card.show(f"stacks, {RANKS} ranks asleep", asleep, "s", at_most=2)
        job.advance_to("loading", count=1)
        job.told("summing", RANKS - 1)
        waiting = [seconds_to_answer(job) for _ in range(ROUNDS)]
        card.show(f"stacks, {RANKS - 1} ranks polling in MPI", waiting, "s", at_most=2)
        job.finish()
    card.exit()
