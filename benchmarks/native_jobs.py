"""How much `mpitrace run` slows real applications on two ranks, and its own fixed cost.

python benchmarks/native_jobs.py [lammps] [hpcc] [cpu] [--rounds N] [--steps N] [--mpip libmpiP.so]

`cpu` needs perf. It counts whose code had the cores, which the machine's changing speed does not
disturb. It misses the kernel's work for the sampler, and effects on caches.
"""

import argparse
import compileall
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

from common import LONG_HPCC, Scorecard, hpcc_seconds, interleave, lammps_seconds

from mpitrace.bundle import RECORDER_NAME
from mpitrace.launch.preload import recorder_path
from support.paths import ROOT
from support.processes import run
from support.product import mpitrace_command

RUN = [mpitrace_command(), "run", "--"]


def hpcc(prefix):
    """The seconds from the launcher's start to its end, and those of the whole command."""
    with tempfile.NamedTemporaryFile() as times:
        timer = ["bash", "-c", 'TIMEFORMAT=%R; { time "$@" 2>&3; } 3>&2 2>"$0"', times.name]
        whole = hpcc_seconds([*prefix, *timer])
        return float(Path(times.name).read_text()), whole


def show_cpu_time(card, name, program, job):
    """Of all the samples that fell while the ranks ran."""
    with tempfile.NamedTemporaryFile() as data:
        job(["perf", "record", "-q", "-e", "cpu-clock", "-F", "997", "-o", data.name, *RUN])
        lines = run(["perf", "script", "-i", data.name, "-F", "comm,ip,dso"]).stdout.splitlines()
    owners = ["hooks" if RECORDER_NAME in line else line.split()[0] for line in lines]
    counts = Counter(owners[owners.index(program) : len(owners) - owners[::-1].index(program)])
    ours = {owner: n for owner, n in counts.items() if owner.startswith(("hooks", "mpitrace"))}
    for owner, count in (*ours.items(), ("in all", sum(ours.values()))):
        label = f"{name}: CPU time, {owner}, of {counts.total():,} samples"
        card.show(label, 100 * count / counts.total(), "%")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", default=["lammps", "hpcc", "cpu"])
    parser.add_argument("--rounds", type=int, default=41)
    parser.add_argument("--steps", type=int, default=10_000, help="LAMMPS's time steps")
    parser.add_argument("--mpip", help="libmpiP.so, built against Debian's Open MPI")
    options = parser.parse_args()
    # As in an installed copy.
    compileall.compile_dir(ROOT / "mpitrace", quiet=1)

    prefixes = {"untraced": [], "run": RUN}
    if options.mpip:
        prefixes["mpiP -k 0"] = ["env", f"LD_PRELOAD={options.mpip}", "MPIP=-k 0"]
    card = Scorecard()

    def show_ratios(label, seconds, target):
        card.show(f"{label}: untraced", seconds["untraced"], "s")
        for name in list(seconds)[1:]:
            card.ratio(f"{label}: {name}", seconds, name, "untraced", {"run": target}.get(name))

    if "lammps" in options.jobs:
        variants = {k: partial(lammps_seconds, v, steps=options.steps) for k, v in prefixes.items()}
        show_ratios("LAMMPS's main loop", interleave(variants, options.rounds), 1.01)
    if "hpcc" in options.jobs:
        # Where ranks fill the cores, mpitrace's own processes take time from them.
        alone = ["env", f"LD_PRELOAD={recorder_path()}", "MPITRACE_OUTPUT_DIR="]
        variants = {k: partial(hpcc, v) for k, v in (prefixes | {"recorder alone": alone}).items()}
        runs = interleave(variants, options.rounds)
        jobs = {name: [job for job, _ in times] for name, times in runs.items()}
        show_ratios("hpcc with its launcher", jobs, 1.05)
        card.show("run before and after the job", [all - job for job, all in runs["run"]], "s")
    if "cpu" in options.jobs:
        show_cpu_time(card, "LAMMPS", "lmp", partial(lammps_seconds, steps=10 * options.steps))
        show_cpu_time(card, "hpcc for 30 s", "hpcc", partial(hpcc_seconds, size=LONG_HPCC))
    card.exit()


if __name__ == "__main__":
    main()
