"""How long a verdict takes, and how long it pauses a rank.

Usage: benchmarks/diagnose_scale.py [hang] [pause] [profile] [graph]    (all by default; as root)
"""

import gc
import sys
import tempfile
import time
from pathlib import Path

from common import Scorecard
from report_scale import seconds_and_gigabytes, write

from mpitrace.analysis.diagnose import diagnose
from mpitrace.output.verdict import verdict_text
from support import hangs
from support.jobs import Job
from support.mpis import OPENMPI4
from support.paths import ROOT
from support.processes import run
from support.product import mpitrace_command
from support.profiles import profile
from support.programs import build

RANKS, FAULTY = 64, 17
PROFILE_RANKS = 10_000
GRAPH_RANKS = 100_000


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


def ring(number, size):
    return [hangs.receive((number + 1) % size)], {}


def halo(number, size):
    """The faulty rank has moved on to the next tag."""
    tag, peers = 7 + (number == FAULTY), ((number - 1) % size, (number + 1) % size)
    if abs(number - FAULTY) > 1:
        sends = [hangs.isend(peer) for peer in peers]
        return [*sends, *map(hangs.irecv, peers), hangs.collective("Allreduce")], {}
    requests = [begin(peer, tag) for begin in (hangs.irecv, hangs.isend) for peer in peers]
    return [hangs.plain("Waitall")], {"awaits": requests}


def collective(number, size):
    return [hangs.collective("Barrier" if number == FAULTY else "Allreduce")], {}


def any_source(number, size):
    return [hangs.receive("any")], {}


SHAPES = {
    ring: "point_to_point_deadlock",
    halo: "tag_mismatch",
    collective: "collective_mismatch",
    any_source: "point_to_point_deadlock",
}


def verdict_seconds(shape, size):
    """From a profile in memory to the verdict's text."""
    world, scripts = (hangs.world(size),), (shape(number, size) for number in range(size))
    job = profile(*(hangs.recorded(n, world, *calls, **o) for n, (calls, o) in enumerate(scripts)))
    gc.collect()
    started = time.process_time()
    diagnosis = diagnose(job)
    lines = list(verdict_text(diagnosis, 200))
    seconds = time.process_time() - started
    assert diagnosis.jobs[0].findings[0].kind == SHAPES[shape] and len(lines) <= 12, lines
    return seconds


def measure_graph(card, folder):
    for shape in SHAPES:
        small, large = (verdict_seconds(shape, size) for size in (GRAPH_RANKS // 10, GRAPH_RANKS))
        card.show(f"{shape.__name__}: verdict on {GRAPH_RANKS:,} ranks", large, "s", at_most=10)
        card.show(f"{shape.__name__}: against a tenth of the ranks", large / small, "x", at_most=13)


if __name__ == "__main__":
    scorecard = Scorecard()
    parts = {"hang": measure_hang, "pause": measure_pause, "profile": measure_profile}
    parts["graph"] = measure_graph
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as temporary:
            parts[part](scorecard, Path(temporary))
    scorecard.exit()
