"""How `mpitrace report` grows from 10,000 to 100,000 ranks, and what the live outputs cost.

Usage: benchmarks/report_scale.py [live] [folder] [file] [recorded] [messages] [paths]
                                  [--baseline MPITRACE]

`folder` has a file for each node of 128 ranks, and `file` is one merged file. `recorded` is a
folder whose ranks also have call paths, surroundings and sampled collectives. Each needs up to 6 GB
in the temporary folder. `messages` compares 10,000 ranks with and without `--messages`, and `paths`
with and without as many call paths as a rank can have. Times are CPU times.
"""

import argparse
import os
import pty
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import mean

from common import Scorecard, interleave
from prometheus_client import generate_latest

from mpitrace.cli.agent import DEFAULT_MAX_SERIES
from mpitrace.output.file import save
from mpitrace.output.live import LiveView
from mpitrace.output.prometheus import ProfileCollector
from support.call_paths import with_many_paths
from support.product import mpitrace_command
from support.profiles import profile, realistic_profile, realistic_rank, talking_profile
from support.recorded import recorded_rank

RANKS_PER_NODE = 128
SMALL, LARGE = 10_000, 100_000
LOAD = "import sys; from mpitrace.profile.file import load; load(sys.argv[1:])"


def write(path, size, layout):
    is_recorded = layout == "recorded"
    patterns = [recorded_rank(n, size) if is_recorded else realistic_rank(n) for n in range(970)]
    ranks = [
        replace(patterns[n % len(patterns)], rank=n, pid=n, host=f"n{n // RANKS_PER_NODE:04}")
        for n in range(size)
    ]
    if layout == "file":
        save(profile(*ranks), path)
        return path.stat().st_size
    path.mkdir()
    for first in range(0, size, RANKS_PER_NODE):
        save(profile(*ranks[first : first + RANKS_PER_NODE], size=size), path / f"{first}.json")
    return sum(file.stat().st_size for file in path.iterdir())


def seconds_and_gigabytes(*command):
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 / 1e9


def measure_report(card, layout, baseline):
    with tempfile.TemporaryDirectory() as folder:
        paths = {size: Path(folder, str(size)) for size in (SMALL, LARGE)}
        for size, path in paths.items():
            card.show(f"{layout}, {size:,} ranks: on disk", write(path, size, layout) / 1e9, "GB")
        seconds, gigabytes = seconds_and_gigabytes(sys.executable, "-c", LOAD, paths[SMALL])
        card.show(f"{layout}, {SMALL:,} ranks: loading all detail", seconds, "s", at_most=5)
        card.show(f"{layout}, {SMALL:,} ranks: loading all detail", gigabytes, "GB", at_most=1)
        # The long run averages over the machine's noise, so short runs on both sides of it do too.
        runs = {SMALL: [], LARGE: []}
        for size in (SMALL, SMALL, LARGE, SMALL, SMALL):
            runs[size].append(seconds_and_gigabytes(mpitrace_command(), "report", paths[size]))
        before = seconds_and_gigabytes(baseline, "report", paths[LARGE]) if baseline else None
    for index, (kind, unit, limit) in enumerate((("time", "s", 60), ("memory", "GB", 4))):
        means = {size: mean(run[index] for run in runs[size]) for size in runs}
        for size, figure in means.items():
            card.show(f"{layout}, {size:,} ranks: report's {kind}", figure, unit, at_most=limit)
        card.show(f"{layout}: growth in {kind}", means[LARGE] / means[SMALL], "x", at_most=12)
        if before:
            ratio, target = means[LARGE] / before[index], (1 / 3, 1 / 2)[index]
            card.show(f"{layout}, {LARGE:,} ranks: {kind} over the baseline's", ratio, "x", target)


def measure_messages(card):
    with tempfile.TemporaryDirectory() as folder:
        paths = {name: Path(folder, name) for name in ("plain", "messages")}
        save(realistic_profile(SMALL), paths["plain"])
        save(talking_profile(SMALL), paths["messages"])
        variants = {
            name: lambda path=path: seconds_and_gigabytes(mpitrace_command(), "report", path)[0]
            for name, path in paths.items()
        }
        seconds = interleave(variants, rounds=3)
    card.ratio(f"report on {SMALL:,} ranks: with messages, over without", seconds, *reversed(paths))


def measure_paths(card):
    plain = [realistic_rank(number) for number in range(970)]
    with tempfile.TemporaryDirectory() as folder:
        files = {name: Path(folder, name) for name in ("plain", "paths")}
        for name, patterns in (("plain", plain), ("paths", list(map(with_many_paths, plain)))):
            ranks = (replace(patterns[n % len(patterns)], rank=n, pid=n) for n in range(SMALL))
            save(profile(*ranks), files[name])
        variants = {
            name: lambda file=file: seconds_and_gigabytes(mpitrace_command(), "report", file)
            for name, file in files.items()
        }
        runs = interleave(variants, rounds=3)
    for index, kind in enumerate(("time", "memory")):
        figures = {name: [each[index] for each in runs[name]] for name in runs}
        label = f"report on {SMALL:,} ranks: {kind} with paths, over without"
        card.ratio(label, figures, "paths", "plain", at_most=2)


def milliseconds(action, snapshots):
    """The CPU time of `action` on each snapshot but the first."""
    spent = []
    for snapshot in snapshots:
        started = time.thread_time()
        action(snapshot)
        spent.append((time.thread_time() - started) * 1e3)
    return spent[1:]


def drain(descriptor):
    with suppress(OSError):
        while os.read(descriptor, 1 << 16):
            pass


def measure_live(card):
    def snapshots(size, functions):
        options = {"functions": functions, "checkpoints": 1}
        return [realistic_profile(size, seconds=60.0 * step, **options) for step in range(1, 11)]

    latest = []
    collector = ProfileCollector(
        latest.pop, per_rank_functions=False, max_series=DEFAULT_MAX_SERIES
    )

    def scrape(snapshot):
        latest.append(snapshot)
        generate_latest(collector)

    spent = milliseconds(scrape, snapshots(128, 50))
    card.show("scrape, 128 ranks by 50 functions", spent, "ms", at_most=100)

    os.environ.update(TERM="xterm", COLUMNS="120", LINES="50")
    master, slave = pty.openpty()
    threading.Thread(target=drain, args=[master], daemon=True).start()
    for name, target in (("terminal", slave), ("pipe", os.devnull)):
        with open(target, "w") as stream, LiveView(stream) as view:
            spent = milliseconds(view.update, snapshots(64, 20))
        card.show(f"live view on a {name}, 64 ranks by 20 functions", spent, "ms")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    every = ["live", "folder", "file", "recorded", "messages", "paths"]
    parser.add_argument("parts", nargs="*", default=every)
    parser.add_argument("--baseline", help="another build's mpitrace command")
    options, scorecard = parser.parse_args(), Scorecard()
    for part in options.parts:
        if part == "live":
            measure_live(scorecard)
        elif part == "messages":
            measure_messages(scorecard)
        elif part == "paths":
            measure_paths(scorecard)
        else:
            measure_report(scorecard, part, options.baseline)
    scorecard.exit()
