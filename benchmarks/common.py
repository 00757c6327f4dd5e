"""What the benchmarks share: interleaved runs, ratios against targets, and real workloads.

Importing this module also makes the tests' `support` package importable.
"""

import math
import re
import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))

from support import workloads
from support.mpis import OPENMPI4
from support.processes import run

# The size at which HPC Challenge runs for about 30 s.
LONG_HPCC = 4400

# As in production, and unlike in tests: a rank keeps to its core and never yields it.
MPI = replace(
    OPENMPI4,
    env={
        **OPENMPI4.env,
        "OMPI_MCA_mpi_yield_when_idle": "0",
        "OMPI_MCA_hwloc_base_binding_policy": "core:overload-allowed",
    },
)


def interleave(variants, rounds=7):
    """Calls each of {name: function} once a round, and returns {name: [figure of each round]}.

    The order turns from round to round, so that a drift in the machine's speed favours none.
    """
    names = list(variants)
    figures = {name: [] for name in names}
    for number in range(rounds):
        first = number % len(names)
        for name in names[first:] + names[:first]:
            figures[name].append(variants[name]())
    return figures


def medians(figures):
    return {name: statistics.median(values) for name, values in figures.items()}


def paired_ratios(figures, name, baseline):
    """One variant's figure over another's, round by round."""
    return [a / b for a, b in zip(figures[name], figures[baseline], strict=True)]


def median_interval(values):
    """Holds the true median with 95% confidence, whatever their distribution. None below 6."""
    ordered, count = sorted(values), len(values)
    left_out = tail = 0
    while (tail := tail + math.comb(count, left_out)) <= 0.025 * 2**count:
        left_out += 1
    return (ordered[left_out - 1], ordered[-left_out]) if left_out else None


class Scorecard:
    """Prints figures beside their targets. `exit` gives status 1 if one was missed."""

    def __init__(self):
        self.missed = []

    def show(self, label, values, unit="", at_most=None):
        """Prints one figure, or a list's median, its range and the median's interval."""
        values = values if isinstance(values, list) else [values]
        median = statistics.median(values)
        line = f"{label:<56} {median:>9.4g} {unit:<3}"
        if len(values) > 1:
            line += f" ({min(values):.4g} to {max(values):.4g}, n={len(values)})"
        if interval := median_interval(values):
            line += f" 95%: {interval[0]:.4g} to {interval[1]:.4g}"
        if at_most is not None:
            line += f"  target {at_most:g}: {'met' if median <= at_most else 'MISSED'}"
            if median > at_most:
                self.missed.append(label)
        print(line, flush=True)

    def ratio(self, label, figures, name, baseline, at_most=None):
        self.show(label, paired_ratios(figures, name, baseline), "x", at_most)

    def exit(self):
        sys.exit(1 if self.missed else 0)


def lammps_loop_seconds(output):
    """The time of the main loop, by LAMMPS's own timer."""
    return float(re.search(r"Loop time of (\S+)", output)[1])


def lammps_seconds(prefix=(), env=None, steps=10_000):
    """The main loop's time for melt, 256 atoms, on two ranks. `prefix` goes before the launcher."""
    output, _ = _run_workload(lambda folder: workloads.lammps(folder, steps), prefix, env)
    return lammps_loop_seconds(output)


def hpcc_seconds(prefix=(), env=None, size=None):
    """The wall time of hpcc's example on two ranks, from the start of `prefix` to its end."""
    _, seconds = _run_workload(lambda folder: workloads.hpcc(folder, size), prefix, env)
    return seconds


def _run_workload(workload, prefix, env):
    with tempfile.TemporaryDirectory() as folder:
        command = [*prefix, *MPI.command(*workload(folder))]
        started = time.monotonic()
        job = run(command, cwd=folder, env={**MPI.env, **(env or {})})
        return job.stdout, job.ended_at - started
