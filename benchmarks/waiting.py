"""How well waiting in collectives is estimated, and what that and the invocation add to a report.

python benchmarks/waiting.py
"""

import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from common import Scorecard

from mpitrace.analysis.arrivals import split_collectives
from mpitrace.output.file import save
from mpitrace.profile.invocation import Invocation
from support.collectives import loop, ranks_in
from support.profiles import profile, realistic_rank

MANY_RANKS = 4096


def job(size, steps, transfer, chance):
    """A random rank has more work in each step. Gives the ranks, and their true waiting."""
    work = 1e-3 * chance.lognormal(0, 0.3, (size, steps))
    work[chance.integers(size, size=steps), np.arange(steps)] *= 5
    calls = loop("MPI_Allreduce", 7, work, transfer * chance.lognormal(0, 0.5, steps))
    waiting = (calls.seconds - calls.seconds.min(axis=0)).sum()
    return ranks_in([calls], size, float((work + calls.seconds)[0].sum())), waiting


def measure_error(card, chance):
    errors = []
    for size in (2, 8, 64):
        for transfer in np.geomspace(1e-5, 1e-1, 13):
            ranks, waiting = job(size, 20_000, transfer, chance)
            total = split_collectives(ranks).total
            errors.append(100 * abs(total.waiting_seconds - waiting) / total.seconds)
    card.show("error of the share of waiting", errors, "points")
    card.show("the largest error", max(errors), "points", at_most=5)


def file_bytes(ranks):
    with tempfile.TemporaryDirectory() as folder:
        save(profile(*ranks), Path(folder, "job.json"))
        return Path(folder, "job.json").stat().st_size / len(ranks)


def measure_cost(card, chance):
    ranks, _ = job(MANY_RANKS, 1000, 1e-3, chance)
    started = time.process_time()
    split_collectives(ranks)
    card.show(f"splitting {MANY_RANKS:,} ranks", time.process_time() - started, "s")
    bare = [replace(rank, collective_sample=None) for rank in ranks]
    card.show("a full sample adds to a rank", file_bytes(ranks) - file_bytes(bare), "B")

    plain = [realistic_rank(number) for number in range(500)]
    invocation = Invocation(tuple(sys.path), {"OMP_NUM_THREADS": "4"}, "srun")
    started_alike = [replace(rank, invocation=invocation) for rank in plain]
    card.show(
        "the invocation adds to a rank", file_bytes(started_alike) - file_bytes(plain), "B", 1
    )


if __name__ == "__main__":
    scorecard, generator = Scorecard(), np.random.default_rng(1)
    measure_error(scorecard, generator)
    measure_cost(scorecard, generator)
    scorecard.exit()
