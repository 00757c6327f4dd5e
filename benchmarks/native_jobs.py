"""How much `mpitrace run` slows real applications on two ranks.

python benchmarks/native_jobs.py [lammps] [hpcc] [--rounds N]
"""

import argparse

from common import Scorecard, hpcc_seconds, interleave, lammps_seconds

from support.product import mpitrace_command

RUN = [mpitrace_command(), "run", "--"]
# What is timed, and the most that it may be slowed.
JOBS = {
    "lammps": ("LAMMPS, its main loop", lammps_seconds, 1.03),
    "hpcc": ("hpcc, the whole command with its report", hpcc_seconds, 1.15),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("jobs", nargs="*", help=" or ".join(JOBS))
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()

    card = Scorecard()
    for name in options.jobs or JOBS:
        label, seconds, target = JOBS[name]
        variants = {"untraced": seconds, "run": lambda seconds=seconds: seconds(RUN)}
        figures = interleave(variants, options.rounds)
        card.show(f"{label}: untraced", figures["untraced"], "s")
        card.ratio(f"{label}: under run", figures, "run", "untraced", target)
    card.exit()


if __name__ == "__main__":
    main()
