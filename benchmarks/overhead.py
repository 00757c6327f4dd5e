"""How much `attach` slows a job with its defaults, and how right its shares then are.

As root: overhead.py [--rounds N] [lammps|hpcc|messages]...
"""

import argparse
import json
import re
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

from common import LONG_HPCC, MPI, Scorecard, interleave

from support import workloads
from support.jobs import Job
from support.processes import run
from support.product import Attachment, mpitrace_command, ranks_of
from support.programs import build


def lammps(folder):
    """Timed by its own clock, in a second run that follows one to warm up."""
    command = workloads.lammps(folder, 80_000, before="run 20000")
    return command, lambda job, _: float(re.findall(r"Loop time of (\S+)", job.stdout)[-1])


def hpcc(folder):
    """Timed from start to end, since it goes from phase to phase."""
    return workloads.hpcc(folder, LONG_HPCC), lambda _, wall: wall


def messages(_):
    """Timed by its own clock, after the first fifth. Its shares cover the whole run."""
    program = build(MPI, Path(__file__).with_name("programs") / "exchange_rounds.c", flags=["-O2"])
    return [program, 1, 1_500_000], lambda job, _: max(job.told("steady").values())


def measure(workload, how):
    """The workload's seconds, and its profile unless it ran untraced."""
    with tempfile.TemporaryDirectory() as folder:
        command, seconds_of = workload(folder)
        saved, gate = Path(folder, "profile"), Path(folder, "gate")
        prefix = [mpitrace_command(), "run", "--listen", "0", "--output-dir", saved, "--"]
        launcher = [*(prefix if how == "native" else ()), *MPI.command(*command)]
        # The launcher waits, so that mpitrace's own start-up does not compete for the cores.
        run(["mkfifo", gate])
        gated = ["sh", "-c", 'read go < "$0"; exec "$@"', gate, *launcher]
        with Job(gated, ranks=2, env=MPI.env, cwd=folder) as job:
            if how == "attach":
                tracer = Attachment("--pid", job.pid, "--listen", "0", output=saved)
                tracer.wait_until_tracing()
            gate.write_text("go\n")
            started = time.monotonic()
            job.wait()
            seconds = seconds_of(job, job.ended_at - started)
        if how == "attach":
            with tracer:
                return seconds, tracer.final_profile()
        if how == "native":
            report = run([mpitrace_command(), "report", saved, "--format", "json"])
            return seconds, json.loads(report.stdout)
        return seconds, None


def median_shares(profiles):
    """{(rank, function or "MPI"): percent of the rank's time}"""
    shares = {}
    for rank in (rank for profile in profiles for rank in ranks_of(profile)):
        seconds = {name: each["seconds"] for name, each in rank["functions"].items()}
        for name, value in {**seconds, "MPI": rank["mpi_seconds"]}.items():
            if not re.match(r"MPI_(Init|Finalize)", name):
                share = 100 * value / rank["observed_seconds"]
                shares.setdefault((rank["rank"], name), []).append(share)
    return {key: statistics.median(values) for key, values in shares.items()}


def compare(card, workload, rounds):
    variants = {how: partial(measure, workload, how) for how in ("untraced", "attach", "native")}
    results = interleave(variants, rounds)
    seconds = {how: [each[0] for each in runs] for how, runs in results.items()}
    name = workload.__name__
    card.show(f"{name}: untraced", seconds["untraced"], "s")
    card.ratio(f"{name}: attached, over untraced", seconds, "attach", "untraced", at_most=1.05)
    card.ratio(f"{name}: native hooks, over untraced", seconds, "native", "untraced")
    ours, exact = (median_shares(each[1] for each in results[how]) for how in ("attach", "native"))
    for (rank, function), share in sorted(exact.items()):
        estimate = ours.get((rank, function), 0.0)
        if function == "MPI" or max(share, estimate) > 5:
            label = f"{name}: rank {rank} {function} {estimate:.1f}% against {share:.1f}%"
            card.show(label, abs(estimate - share), "pts", at_most=3)


if __name__ == "__main__":
    known = {workload.__name__: workload for workload in (lammps, hpcc, messages)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("workloads", nargs="*", default=list(known))
    arguments = parser.parse_args()
    card = Scorecard()
    for name in arguments.workloads:
        compare(card, known[name], arguments.rounds)
    card.exit()
