"""What `attach` itself costs. As root: attach.py [session|probe|reaction|cycles]...

`attach.py start|verdict OTHER` compares this build with another's `mpitrace` command.
"""

import contextlib
import os
import random
import signal
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import psutil
from common import MPI, Scorecard, interleave, medians

from mpitrace.capture.bpf import features, links, syscall
from mpitrace.target.catalogue import read_catalogue
from mpitrace.target.elf import ElfFile
from support import leftovers
from support.jobs import Job
from support.mpis import OPENMPI4
from support.paths import ROOT
from support.processes import Process, run, wait_until
from support.product import Mpitrace, mpitrace_command
from support.programs import build

PROGRAMS = Path(__file__).with_name("programs")


def launch(mpi, source, *arguments, ranks, **options):
    command = mpi.command(build(mpi, source, flags=["-O2"]), *arguments, ranks=ranks)
    return Job(command, ranks=ranks, env=mpi.env, **options)


def attach(job, *flags):
    return Mpitrace("attach", "--pid", job.pid, "--listen", "0", *flags)


def with_helpers(pid):
    process = psutil.Process(pid)
    return [process, *process.children(recursive=True)]


def cpu_seconds(pid):
    threads = (t for p in with_helpers(pid) for t in Path(f"/proc/{p.pid}/task").iterdir())
    return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9


def session(card):
    for ranks, start_target in ((2, 1.5), (64, 3)):
        starts, exits = [], []
        with launch(OPENMPI4, PROGRAMS / "quiet_calls.c", 200, ranks=ranks) as job:
            job.wait_at("ready")
            job.release()
            for number in range(5):
                started = time.monotonic()
                with attach(job).wait_until_tracing() as tracer:
                    starts.append(time.monotonic() - started)
                    time.sleep(3 if number == 0 else 0.5)
                    if number == 0:
                        before = cpu_seconds(tracer.pid)
                        time.sleep(10)
                        share = (cpu_seconds(tracer.pid) - before) / 10
                        memory = sum(each.memory_info().rss for each in with_helpers(tracer.pid))
                    interrupted = time.monotonic()
                    exits.append(tracer.stop().ended_at - interrupted)
        card.show(f"{ranks} ranks: from the command to Tracing", starts, "s", start_target)
        card.show(f"{ranks} ranks: from Ctrl-C to the exit", exits, "s", 1)
        card.show(f"{ranks} ranks: CPU, helpers included", 100 * share, "%", 2)
        card.show(f"{ranks} ranks: resident memory, helpers included", memory / 1e6, "MB", 200)


def start(card, other):
    """The first attach of each build is left out, since it may have to compile."""
    builds, memory, seconds = {"this": mpitrace_command(), "other": other}, {}, {}

    def time_to_tracing(name, job):
        started = time.monotonic()
        with Process([builds[name], "attach", "--pid", job.pid, "--listen", "0"]) as tracer:
            tracer.wait_for_line("Tracing ")
            elapsed = time.monotonic() - started
            if (name, ranks) not in memory:
                time.sleep(1.5)
                memory[name, ranks] = [p.memory_info().rss / 1e6 for p in with_helpers(tracer.pid)]
            tracer.send_signal(signal.SIGINT)
            tracer.wait()
        return elapsed

    for ranks, rounds in ((2, 7), (128, 3)):
        with launch(OPENMPI4, PROGRAMS / "quiet_calls.c", 200, ranks=ranks) as job:
            job.wait_at("ready")
            job.release()
            variants = {name: partial(time_to_tracing, name, job) for name in builds}
            if ranks == 2:
                interleave(variants, rounds=1)
                memory.clear()
            seconds[ranks] = interleave(variants, rounds)
        for name in builds:
            card.show(f"{ranks} ranks, {name}: to Tracing", seconds[ranks][name], "s")
            card.show(f"{ranks} ranks, {name}: the tracer's memory", memory[name, ranks][0], "MB")
            card.show(f"{ranks} ranks, {name}: with helpers", sum(memory[name, ranks]), "MB")
    card.ratio("2 ranks: time, over the other's", seconds[2], "this", "other", at_most=0.5)
    share = memory["this", 2][0] / memory["other", 2][0]
    card.show("2 ranks: memory, over the other's", share, "x", 0.5)
    ratios = [each / medians(seconds[2])["other"] for each in seconds[128]["this"]]
    card.show("128 ranks: time, over the other's for 2", ratios, "x", 2)


def verdict(card, other):
    """From the command to its exit, on two ranks that both receive first."""
    program = build(MPI, ROOT / "examples/point_to_point_deadlock.c")
    builds, job = {"this": mpitrace_command(), "other": other}, MPI.command(program)

    def time_to_verdict(command, *arguments):
        started = time.monotonic()
        return run([command, "diagnose", *arguments], env=MPI.env, status=3).ended_at - started

    def under_run(command):
        with (
            tempfile.TemporaryDirectory() as folder,
            Process([command, "run", "--", *job], env=MPI.env, cwd=folder) as running,
        ):
            running.wait_for_line("running", "stdout")
            return time_to_verdict(command, "--pid", running.pid)

    ways = {"--pid": under_run, "-- COMMAND": lambda command: time_to_verdict(command, "--", *job)}
    for way, measure in ways.items():
        figures = interleave({name: partial(measure, each) for name, each in builds.items()}, 5)
        for name in builds:
            card.show(f"diagnose {way}: {name}", figures[name], "s")
        card.ratio(f"diagnose {way}: over the other's", figures, "this", "other", at_most=1 / 3)


@contextlib.contextmanager
def empty_programs(pid):
    """Entry and return programs that do nothing, on MPI_Barrier: the kernel's own cost."""
    with open(MPI.library, "rb") as library, contextlib.ExitStack() as descriptors:
        elf = ElfFile(library.fileno())
        functions = read_catalogue(elf, elf.dynamic_symbols(), is_program=False).functions
        offsets = [
            function.entry.offset for function in functions if function.name == "MPI_Barrier"
        ]
        program = syscall.load_program(
            "empty", syscall.KPROBE, features.RETURN_ZERO, 0, links.UPROBE_MULTI
        )
        descriptors.callback(os.close, program)
        for on_return in (False, True):
            link = links.link_uprobes(program, library.fileno(), offsets, bytes(8), pid, on_return)
            descriptors.callback(os.close, link)
        yield


def probe(card):
    with launch(MPI, PROGRAMS / "barrier_rounds.c", ranks=1) as job:
        [pid] = job.wait_at("round")

        def untraced():
            job.advance_to("round")
            return job.told("ns")[pid]

        def empty():
            with empty_programs(pid):
                return untraced()

        def traced():
            with attach(job, "--overhead", "off").wait_until_tracing() as tracer:
                nanoseconds = untraced()
                tracer.stop()
                return nanoseconds

        figures = interleave({"untraced": untraced, "empty": empty, "mpitrace": traced}, rounds=5)
    for name, values in figures.items():
        card.show(f"an empty barrier: {name}", values, "ns")
    card.ratio("a probed call over empty programs", figures, "mpitrace", "empty", at_most=1.25)


def reaction(card):
    """From the moment that a quiet job turns hot until its breakpoint is gone."""
    source, delays = ROOT / "tests/budget/phases.c", []
    for number in range(7):
        with launch(MPI, source, "poll", ranks=1) as job:
            [pid] = job.wait_at("ready")
            with attach(job).wait_until_tracing() as tracer:
                time.sleep(1.5 + number / 70)
                probed = leftovers.loaded_code(pid)
                job.release()
                started = time.monotonic()
                while leftovers.loaded_code(pid) == probed:
                    time.sleep(0.005)
                delays.append(time.monotonic() - started)
                tracer.stop()
    card.show("from turning hot to being shed", delays, "s", at_most=0.25)


def bpf_objects():
    """How many programs, maps and links the kernel holds."""
    total = 0
    for get_next_id in (11, 12, 31):
        attributes = bytes(12)
        with contextlib.suppress(FileNotFoundError):
            while True:
                attributes = links.bpf(get_next_id, attributes)[1][4:8] + bytes(8)
                total += 1
    return total


def cycles(card, count=200):
    chance, source = random.Random(4), ROOT / "tests/budget/self_checking.c"
    with (
        tempfile.TemporaryDirectory() as folder,
        launch(MPI, source, ranks=2, cwd=folder, time_limit=1200) as job,
    ):
        pids = job.wait_at("ready")
        before, objects = [leftovers.of(pid) for pid in pids], bpf_objects()
        job.release()
        for cycle in range(count):
            with attach(job, "--overhead", chance.choice(["2", "off"])) as tracer:
                # One in ten is killed while it is still attaching.
                if cycle % 10:
                    tracer.wait_until_tracing()
                time.sleep(chance.uniform(0, 0.2 if cycle % 10 else 1))
                tracer.send_signal(signal.SIGINT if cycle % 2 else signal.SIGKILL)
                tracer.wait(0 if cycle % 2 else None)
        Path(folder, "done").touch()
        job.wait_at("done")
        wait_until(lambda: [leftovers.of(pid) for pid in pids] == before, "the ranks to be clean")
        job.finish()
        slowdown = job.told("before")[pids[0]] / job.told("after")[pids[0]]
    card.show(f"after {count} cycles: time for a call, over before", slowdown, "x", 1.05)
    card.show(f"after {count} cycles: BPF objects left", bpf_objects() - objects, at_most=0)


if __name__ == "__main__":
    card = Scorecard()
    parts = {part.__name__: part for part in (session, probe, reaction, cycles)}
    comparisons = {part.__name__: part for part in (start, verdict)}
    if len(sys.argv) == 3 and sys.argv[1] in comparisons:
        comparisons[sys.argv[1]](card, sys.argv[2])
    else:
        for name in sys.argv[1:] or parts:
            parts[name](card)
    card.exit()
