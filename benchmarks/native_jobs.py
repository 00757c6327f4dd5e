"""How much `mpitrace run` slows real applications on two ranks, and its own fixed cost.

python benchmarks/native_jobs.py [lammps] [hpcc] [--rounds N] [--steps N]
"""

import argparse
import compileall
import tempfile
from functools import partial
from pathlib import Path

from common import Scorecard, hpcc_seconds, interleave, lammps_seconds

from mpitrace.launch.preload import recorder_path
from support.paths import ROOT
from support.product import mpitrace_command

RUN = [mpitrace_command(), "run", "--"]


def hpcc(prefix):
    """The seconds from the launcher's start to its end, and those of the whole command."""
    with tempfile.NamedTemporaryFile() as times:
        timer = ["bash", "-c", 'TIMEFORMAT=%R; { time "$@" 2>&3; } 3>&2 2>"$0"', times.name]
        whole = hpcc_seconds([*prefix, *timer])
        return float(Path(times.name).read_text()), whole


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", default=["lammps", "hpcc"])
    parser.add_argument("--rounds", type=int, default=15)
    parser.add_argument("--steps", type=int, default=10_000, help="LAMMPS's time steps")
    options = parser.parse_args()
    # As in an installed copy.
    compileall.compile_dir(ROOT / "mpitrace", quiet=1)

    card = Scorecard()
    if "lammps" in options.jobs:
        variants = {
            "untraced": lambda: lammps_seconds(steps=options.steps),
            "run": lambda: lammps_seconds(RUN, steps=options.steps),
        }
        loops = interleave(variants, options.rounds)
        card.show("LAMMPS's main loop: untraced", loops["untraced"], "s")
        card.ratio("LAMMPS's main loop: under run", loops, "run", "untraced", 1.01)
    if "hpcc" in options.jobs:
        # Where ranks fill the cores, mpitrace's own processes take time from them.
        alone = ["env", f"LD_PRELOAD={recorder_path()}", "MPITRACE_OUTPUT_DIR="]
        prefixes = {"untraced": [], "run": RUN, "alone": alone}
        runs = interleave({k: partial(hpcc, v) for k, v in prefixes.items()}, options.rounds)
        jobs = {name: [job for job, _ in times] for name, times in runs.items()}
        card.show("hpcc with its launcher: untraced", jobs["untraced"], "s")
        card.ratio("hpcc with its launcher: under run", jobs, "run", "untraced", 1.05)
        card.ratio("hpcc with its launcher: the recorder alone", jobs, "alone", "untraced")
        card.show("run before and after the job", [all - job for job, all in runs["run"]], "s")
    card.exit()


if __name__ == "__main__":
    main()
