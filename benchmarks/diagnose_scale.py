"""How long a verdict takes, and how long it pauses a rank.

Usage: benchmarks/diagnose_scale.py [hang] [pause] [profile]    (all three by default; as root)
"""

import sys
import tempfile
import time
from pathlib import Path

from common import Scorecard
from report_scale import seconds_and_gigabytes, write

from support.jobs import Job
from support.mpis import OPENMPI4
from support.paths import ROOT
from support.processes import run
from support.product import mpitrace_command
from support.programs import build

RANKS, FAULTY = 64, 17
PROFILE_RANKS = 10_000


def start(folder, source, argument):
    command = OPENMPI4.command(build(OPENMPI4, ROOT / source), argument, ranks=RANKS)
    return Job(command, ranks=RANKS, env=OPENMPI4.env, cwd=folder)


def measure_hang(card, folder):
    with start(folder, "examples/blocked_rank.c", FAULTY) as job:
        job.wait_for_line("running", "stdout")
        started = time.monotonic()
        tool = run([mpitrace_command(), "diagnose", "--pid", job.pid], status=3)
    assert tool.stdout.startswith(f"HUNG: rank {FAULTY} is blocked"), tool
    card.show(f"verdict on a hang of {RANKS} ranks", tool.ended_at - started, "s", at_most=10)


def measure_pause(card, folder):
    with start(folder, "benchmarks/programs/pauses.c", "stop") as job:
        job.wait_at("ready")
        job.release()
        run([mpitrace_command(), "diagnose", "--pid", job.pid])
        (folder / "stop").touch()
        longest = max(job.told("longest").values())
    card.show(f"longest pause of any of {RANKS} ranks", longest * 1e3, "ms", at_most=50)


def measure_profile(card, folder):
    write(folder / "job.json", PROFILE_RANKS, "file")
    command = mpitrace_command(), "diagnose", folder / "job.json"
    runs = [seconds_and_gigabytes(*command) for _ in range(5)]
    seconds, gigabytes = map(list, zip(*runs, strict=True))
    card.show(f"verdict on a profile of {PROFILE_RANKS:,} ranks", seconds, "s", at_most=5)
    card.show(f"verdict on a profile of {PROFILE_RANKS:,} ranks", gigabytes, "GB", at_most=1)


if __name__ == "__main__":
    scorecard = Scorecard()
    parts = {"hang": measure_hang, "pause": measure_pause, "profile": measure_profile}
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[part](scorecard, Path(temporary))
    scorecard.exit()
