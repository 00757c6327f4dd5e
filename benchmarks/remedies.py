"""Applies the advice of each finding about a job's surroundings. Run it as root, on two cores.

Each job of examples/ runs under `mpitrace run`, as it is and with the remedy. The finding must be
there before and gone after, and the job must be faster.
"""

import argparse
import contextlib
import json
import re
import tempfile
from functools import partial

from common import Scorecard, interleave

from support.processes import run
from support.product import mpitrace_command
from support.slow_jobs import JOBS


def measure(job, seconds):
    """The time of a step, and whether the job has its finding."""
    with tempfile.TemporaryDirectory() as folder:
        with contextlib.ExitStack() as stack:
            tool = [mpitrace_command(), "run", "--output-dir", "profile", "--"]
            output = job.start(stack, folder, seconds, tool)[0].wait().stdout
        verdict = run([mpitrace_command(), "diagnose", "profile", "--format", "json"], cwd=folder)
    kinds = {finding["kind"] for finding in json.loads(verdict.stdout)["findings"]}
    return 1 / float(re.search(r"(\S+) steps a second", output)[1]), job.kind in kinds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[name for name in JOBS if JOBS[name].remedy])
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=2.5)
    options = parser.parse_args()
    card = Scorecard()
    for name in options.names:
        jobs = {"before": JOBS[name], "after": JOBS[name].remedied()}
        variants = {when: partial(measure, job, options.seconds) for when, job in jobs.items()}
        results = interleave(variants, options.rounds)
        steps = {when: [seconds for seconds, _ in runs] for when, runs in results.items()}
        # A leak costs no time before it kills the job.
        card.ratio(
            f"{name}: a step after the remedy",
            steps,
            "after",
            "before",
            None if name == "leak" else 0.95,
        )
        wrong = sum(has == (when == "after") for when in results for _, has in results[when])
        card.show(f"{name}: runs with the finding missed, or left", wrong, at_most=0)
    card.exit()
