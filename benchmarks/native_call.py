"""What the native recorder adds to an empty MPI call, to a rank's start-up, and to its memory.

python benchmarks/native_call.py [--mpip libmpiP.so] [--eztrace eztrace] [--uftrace uftrace]
                                 [--baseline libmpitrace-recorder.so]
"""

import argparse
import tempfile
from functools import partial
from pathlib import Path

from common import MPI, Scorecard, interleave

from mpitrace.launch.preload import recorder_path
from support.processes import run
from support.programs import build

PROGRAMS = Path(__file__).with_name("programs")


def measure(program, prefix, arguments=()):
    """The figures that one rank prints, by name. `prefix` goes before the program."""
    with tempfile.TemporaryDirectory() as folder:
        words = [word.format(folder=folder) for word in prefix]
        command = MPI.command(*words, program, *arguments, ranks=1)
        output = run(command, cwd=folder, env=MPI.env).stdout
    lines = (line.split() for line in output.splitlines() if line.startswith("figure "))
    return {name: float(value) for _, name, value in lines}


def added(runs, name, figure):
    return [a[figure] - b[figure] for a, b in zip(runs[name], runs["untraced"], strict=True)]


def compare(program, prefixes, rounds, *arguments):
    variants = {name: partial(measure, program, each, arguments) for name, each in prefixes.items()}
    return interleave(variants, rounds)


def show_added(card, label, runs, at_most):
    """What the second variant adds to the first."""
    for figure in next(iter(runs.values()))[0]:
        # Whole runs differ by more than this does, so the least disturbed of each are compared.
        before, after = (min(each[figure] for each in variant) for variant in runs.values())
        card.show(f"{label} adds to a call: {figure}", after - before, "ns", at_most)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--mpip", help="libmpiP.so, built against Debian's Open MPI")
    parser.add_argument("--eztrace", help="the eztrace command")
    parser.add_argument("--uftrace", help="the uftrace command")
    parser.add_argument("--baseline", help="a libmpitrace-recorder.so that has no flight recorder")
    parser.add_argument("--rounds", type=int, default=9)
    options = parser.parse_args()

    recorder = ["env", f"LD_PRELOAD={recorder_path()}", "MPITRACE_OUTPUT_DIR={folder}"]
    ours = {"untraced": ["env"], "mpitrace": recorder}
    peers = {}
    if options.mpip:
        peers["mpiP -k 0"] = ["env", f"LD_PRELOAD={options.mpip}", "MPIP=-k 0"]
    if options.eztrace:
        peers["EZTrace"] = [options.eztrace, "-t", "openmpi"]
    if options.uftrace:
        peers["uftrace"] = [options.uftrace, "record", "--force", "--no-event"]

    card = Scorecard()
    empty_call = build(MPI, PROGRAMS / "empty_call.c", flags=["-O2"])
    runs = compare(empty_call, ours | peers, options.rounds)
    costs = {name: added(runs, name, "call_ns") for name in ("mpitrace", *peers)}
    costs["two clock reads"] = [figures["clock_ns"] for figures in runs["mpitrace"]]
    for name, values in costs.items():
        card.show(f"added to an empty call: {name}", values, "ns")
    targets = {"two clock reads": 1.3, "mpiP -k 0": 1 / 3}
    for name in list(costs)[1:]:
        card.ratio(f"mpitrace over {name}", costs, "mpitrace", name, targets.get(name))

    for poll in ("Test", "Testany", "Iprobe"):
        costs[poll] = added(runs, "mpitrace", poll)
        card.ratio(f"added to {poll}, over two clock reads", costs, poll, "two clock reads", 0.4)

    reading = {"untraced": recorder, "messages": [*recorder, "MPITRACE_MESSAGES=1"]}
    own_messages = build(MPI, PROGRAMS / "own_messages.c", flags=["-O2"])
    runs = compare(own_messages, reading, 3 * options.rounds)
    show_added(card, "--messages", runs, 15)

    without = f"LD_PRELOAD={options.baseline}" if options.baseline else "MPITRACE_FLIGHT=0"
    timing_all = [*recorder, "MPITRACE_TIME_ALL=1"]
    flight = {"without": [*timing_all, without], "with": timing_all}
    runs = compare(own_messages, flight, 3 * options.rounds, "all")
    show_added(card, "the flight recorder", runs, 5)

    runs = compare(build(MPI, PROGRAMS / "start_up.c"), ours, options.rounds)
    card.show("added to a rank's start-up", added(runs, "mpitrace", "start_ms"), "ms", 10)
    card.show("added to a rank's memory", added(runs, "mpitrace", "resident_mb"), "MB", 4)
    card.exit()


if __name__ == "__main__":
    main()
