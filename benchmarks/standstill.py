"""What one inspection of a node that stands still costs, for 16 ranks under `mpitrace run`.

Usage: benchmarks/standstill.py
"""

import os
import subprocess
import tempfile

from common import Scorecard

from support.jobs import Job
from support.mpis import OPENMPI4
from support.product import mpitrace_command
from support.stalling import YIELDING, run_with, stalling

RANKS = 16
ROUNDS = 3

if __name__ == "__main__":
    card, usages = Scorecard(), []
    command = [*run_with(None), *OPENMPI4.command(stalling(OPENMPI4), "fine", ranks=RANKS)]
    # The saver is to start no inspection of its own beside those that are measured.
    env = {**OPENMPI4.env, **YIELDING, "MPITRACE_PATHS": "0"}
    with (
        tempfile.TemporaryDirectory() as folder,
        Job(command, ranks=RANKS, env=env, cwd=folder) as job,
    ):
        pids = list(map(str, job.wait_at("ready")))
        for number in range(ROUNDS):
            output = f"{folder}/{number}.evidence"
            inspection = subprocess.Popen([mpitrace_command(), "_inspect", output, *pids])
            usages.append(os.wait4(inspection.pid, 0)[2])
            assert os.path.getsize(output)
    card.show("CPU time", [each.ru_utime + each.ru_stime for each in usages], "s", at_most=2)
    card.show("largest process", [each.ru_maxrss / 1024 for each in usages], "MiB", at_most=128)
    card.exit()
