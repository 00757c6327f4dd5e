"""How right the sampler is and what it costs. As root: sampling.py [accuracy|slowdown|scale]..."""

import re
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path

import psutil
from common import MPI, Scorecard, interleave

from mpitrace.capture.sample.sampler import Sampler
from mpitrace.capture.sample.totals import SampleTotals
from mpitrace.profile.selection import is_local
from mpitrace.stacks.reader import StackReader
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target.procfs import read_stat
from support import workloads
from support.jobs import Job
from support.mpis import MPICH4, OPENMPI4
from support.paths import ROOT
from support.programs import build

PROGRAMS = Path(__file__).with_name("programs")
TEST_PROGRAMS = ROOT / "tests/sample/programs"


@contextmanager
def sampling(pids, max_rate=1000):
    with (
        closing(Symbolizer()) as symbolizer,
        closing(Sampler(symbolizer, max_rate, lambda name: not is_local(name))) as sampler,
    ):
        for pid in pids:
            sampler.add(read_stat(pid).key)
        yield sampler


def compare(card, label, mpi, command, folder):
    """Samples a job while a preloaded library times its calls."""
    source = PROGRAMS / "call_timer.c"
    timer = build(None, source, flags=["-shared", "-fPIC", "-O2"], name="timer.so")
    names = [f"MPI_{name}" for name in re.findall(r"\bX\((\w+)\)", source.read_text())]
    command = mpi.command("env", f"LD_PRELOAD={timer}", *command)
    with Job(command, ranks=2, env=mpi.env, cwd=folder) as job:
        with sampling(job.wait_at("ready")) as sampler:
            sampler.drain()
            started = time.monotonic()
            job.advance_to("done")
            drained, elapsed = sampler.drain(), time.monotonic() - started
        errors, unseen = [], []
        for key, threads in drained.items():
            totals = SampleTotals()
            totals.add(threads)
            shares = totals.function_seconds
            each = [shares.get(n, 0) / totals.seen_seconds - job.told(n)[key.pid] for n in names]
            errors += [*each, sum(each)]
            unseen.append(1 - totals.seen_seconds / elapsed)
        job.finish()
    card.show(f"{label}, {elapsed:.0f} s: worst share", 100 * max(map(abs, errors)), "pt", 3)
    card.show(f"{label}: unobserved", 100 * max(unseen), "%")


def accuracy(card):
    with tempfile.TemporaryDirectory() as folder:
        compare(card, "LAMMPS", MPI, workloads.lammps(folder, 120_000), folder)
        hpcc, settings = workloads.hpcc(folder), Path(folder, "hpccinf.txt")
        settings.write_text(re.sub(r"(?m)^\d+(\s+Ns)$", r"2500\1", settings.read_text()))
        compare(card, "hpcc", MPI, hpcc, folder)
        for mpi in (MPI, MPICH4):
            command = [build(mpi, PROGRAMS / "exchange_rounds.c"), 1, 1_200_000]
            compare(card, f"small messages, {mpi}", mpi, command, folder)


def slowdown(card, rounds=41):
    """Steady state: one sampler stays attached, and is all but off in every other round."""
    command = MPI.command(build(MPI, PROGRAMS / "exchange_rounds.c"), 2 * rounds, 40_000)
    with Job(command, ranks=2, env=MPI.env) as job, sampling(job.wait_at("round")) as sampler:

        def one_round(max_rate):
            sampler.max_rate = max_rate
            job.advance_to("round")
            return max(job.told("seconds").values())

        variants = {"sampled": lambda: one_round(1000), "plain": lambda: one_round(1)}
        card.ratio("small messages, sampled", interleave(variants, rounds), *variants, 1.05)
        job.finish()


@contextmanager
def hang(ranks):
    command = OPENMPI4.command(build(OPENMPI4, TEST_PROGRAMS / "stuck.c"), "receive", ranks=ranks)
    with Job(command, ranks=ranks, env=OPENMPI4.env) as job:
        pids = job.wait_at("ready")
        job.advance_to("stuck", count=1)
        yield pids
        job.finish()


def snapshots(card, pids):
    keys, seconds, pauses = [read_stat(pid).key for pid in pids], [], []
    with closing(Symbolizer()) as symbolizer, closing(StackReader(symbolizer)) as reader:
        for _ in range(7):
            started = time.monotonic()
            stacks = reader.read(keys).values()
            seconds.append(time.monotonic() - started)
            pauses += [thread.paused_seconds for each in stacks for thread in each.threads]
    assert sum(any(thread.call for thread in each.threads) for each in stacks) == len(pids) - 1
    card.show(f"snapshot of {len(pids)} ranks", seconds, "s", 1)
    card.show("longest pause", 1000 * max(pauses), "ms", 50)


def cost(card, pids, max_rate, seconds=6):
    def cpu_seconds():
        nanoseconds = int(Path(f"/proc/{helper.pid}/schedstat").read_text().split()[0])
        return time.process_time() + nanoseconds / 1e9

    with sampling(pids, max_rate) as sampler:
        [helper] = (p for p in psutil.Process().children() if p.name() == "mpitrace-stacks")
        time.sleep(2)
        sampler.drain()
        before = cpu_seconds()
        for _ in range(seconds):
            time.sleep(1)
            sampler.drain()
        label = f"{len(pids)} ranks, at most {max_rate} samples a second"
        card.show(f"{label}: CPU", 100 * (cpu_seconds() - before) / seconds, "%", 2)
        memory = helper.memory_info().rss
        card.show(f"{label}: helper", memory / 1e6, "MB")


def scale(card):
    with hang(128) as pids:
        snapshots(card, pids[:64])
        cost(card, pids, 1000)


if __name__ == "__main__":
    scorecard = Scorecard()
    parts = {"accuracy": accuracy, "slowdown": slowdown, "scale": scale}
    for name in sys.argv[1:] or parts:
        parts[name](scorecard)
    scorecard.exit()
