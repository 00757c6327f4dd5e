"""What `mpitrace trace` costs a call, what rate it keeps up with, and its memory.

sudo python benchmarks/trace.py [--eztrace eztrace]

The longest trace takes 3 GB in the temporary folder for a moment.
"""

import argparse
import contextlib
import re
import tempfile
import threading
import time
from pathlib import Path

import psutil
from common import MPI, Scorecard, interleave, lammps_seconds

from support.jobs import Job
from support.product import Mpitrace, mpitrace_command
from support.programs import build

PROGRAMS = Path(__file__).with_name("programs")
TRACE = [mpitrace_command(), "trace", "--output", "t.json", "--"]
# The calls of one round. They fill the ring twice, and BPF's buffers several times.
CALLS = 1_000_000
RATE, SECONDS = 2_000_000, 5


@contextlib.contextmanager
def ready_job(program, *arguments, ranks=1, before=(), inside=()):
    """`before` goes in front of the launcher, and `inside` in front of the program."""
    command = [*before, *MPI.command(*inside, program, *arguments, ranks=ranks)]
    with (
        tempfile.TemporaryDirectory() as folder,
        Job(command, ranks=ranks, env=MPI.env, cwd=folder) as job,
    ):
        job.wait_at("ready")
        yield job, folder


def traced_and_lost(said):
    found = re.search(r"Traced ([\d,]+) calls .* ([\d,]+) lost\.", said)
    return [int(number.replace(",", "")) for number in found.groups()]


def call_ns(program, attach=False, **prefixes):
    with ready_job(program, CALLS, **prefixes) as (job, folder), contextlib.ExitStack() as stack:
        if attach:
            tracer = Mpitrace("trace", "--pid", job.pid, "--output", "t.json", cwd=folder)
            stack.enter_context(tracer).wait_until_tracing()
        job.advance_to("done")
        job.finish()
        # A call that is lost is cheaper than one that is kept.
        if attach or prefixes.get("before") == TRACE:
            said = tracer.wait().stderr if attach else job.stderr
            if lost := traced_and_lost(said)[1]:
                print(f"(a round {'with BPF ' * attach}lost {lost:,} calls)")
        [nanoseconds] = job.told("call_ns").values()
        return nanoseconds


@contextlib.contextmanager
def peak_memory(job, folder):
    """The most MB that a rank, a writer and the collector each held."""
    peaks = {"rank": 0.0, "writer": 0.0, "collector": 0.0}
    writers = [
        process
        for process in psutil.process_iter(["cmdline"])
        if folder in " ".join(process.info["cmdline"] or ())
        and "trace-writer" in process.info["cmdline"][0]
    ]
    children = psutil.Process(job.pid).children()
    kinds = {
        "rank": job.rank_pids,
        "writer": [process.pid for process in writers],
        "collector": [process.pid for process in children if process.name() == "mpitrace"],
    }
    done = threading.Event()

    def watch():
        while not done.wait(0.1):
            for kind, pids in kinds.items():
                for pid in pids:
                    with contextlib.suppress(OSError, TypeError):
                        status = Path(f"/proc/{pid}/status").read_text()
                        peak = int(re.search(r"VmHWM:\s*(\d+)", status)[1]) / 1024
                        peaks[kind] = max(peaks[kind], peak)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield peaks
    finally:
        done.set()
        watcher.join()


def sustained(program, ranks, seconds):
    with (
        ready_job(program, RATE, seconds, ranks=ranks, before=TRACE) as (job, folder),
        peak_memory(job, folder) as peaks,
    ):
        job.advance_to("done")
        ended = time.monotonic()
        job.finish()
        traced, lost = traced_and_lost(job.stderr)
        assert traced + lost == ranks * (RATE * seconds + 2), job
        figures = {
            "rate": min(job.told("rate").values()),
            "lost": lost,
            "wait": job.ended_at - ended,
            "bytes": Path(folder, "t.json").stat().st_size / traced,
        }
    return figures | peaks


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--eztrace", help="the eztrace command")
    parser.add_argument("--ranks", type=int, default=2)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    card = Scorecard()

    program = build(MPI, PROGRAMS / "many_calls.c", flags=["-O2"])
    ways = {
        "untraced": {},
        "run": {"before": [mpitrace_command(), "run", "--listen", "0", "--"]},
        "trace from launch": {"before": TRACE},
        "trace with BPF": {"attach": True},
    }
    if options.eztrace:
        ways["EZTrace"] = {"inside": [options.eztrace, "-t", "openmpi"]}
    variants = {name: lambda way=way: call_ns(program, **way) for name, way in ways.items()}
    runs = interleave(variants, options.rounds)
    untraced = runs.pop("untraced")
    costs = {name: [a - b for a, b in zip(runs[name], untraced, strict=True)] for name in runs}
    for name, values in costs.items():
        card.show(f"added to an empty call: {name}", values, "ns")
    if options.eztrace:
        card.ratio("trace from launch over EZTrace", costs, "trace from launch", "EZTrace", 1)

    variants = {"untraced": lammps_seconds, "traced": lambda: lammps_seconds(TRACE)}
    card.ratio(
        "LAMMPS's loop, traced from launch",
        interleave(variants, options.rounds),
        *reversed(variants),
    )

    program = build(MPI, PROGRAMS / "paced_calls.c", flags=["-O2"])
    short, long = (sustained(program, options.ranks, seconds) for seconds in (1, SECONDS))
    label = f"{options.ranks} ranks, {RATE:,} calls a second for {SECONDS} s"
    card.show(f"{label}: lost", long["lost"], at_most=0)
    card.show("  rate asked for over rate achieved", RATE / long["rate"], "x", 1.01)
    card.show("  wait for the timeline", long["wait"], "s")
    card.show("  bytes of timeline for a call", long["bytes"])
    for kind in ("rank", "writer", "collector"):
        card.show(f"  memory of the {kind}", long[kind], "MB")
        card.show("    over that in a trace a fifth as long", long[kind] / short[kind], "x", 1.1)
    card.exit()


if __name__ == "__main__":
    main()
