"""How long attaching, shedding and detaching take, by each way of attaching. Run it as root.

The older ways are forced on the running kernel, as in tests/kernels. Probes are seen to go by
watching the first byte of MPI_Barrier in each rank.
"""

import argparse
import os
import signal
import statistics
import tempfile
import time
from pathlib import Path

from common import OPENMPI4, interleave
from kernels.pretence import PROGRAMS, as_on

from mpitrace.target.image import Image
from support.jobs import Job
from support.product import Mpitrace
from support.programs import build

WAYS = {"uprobe_multi": None, "appended events": "5.4", "one event per probe": "4.18"}
BREAKPOINT = b"\xcc"


def barrier_address(pid):
    image = Image(pid)
    image.refresh()
    [library] = image.libraries
    [barrier] = [each for each in library.catalogue.functions if each.name == "MPI_Barrier"]
    return barrier.entry.offset - library.offset_of(0)


def seconds_until_unprobed(addresses, since):
    for pid, address in addresses.items():
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            while os.pread(memory.fileno(), 1, address) == BREAKPOINT:
                time.sleep(0.002)
    return time.monotonic() - since


def measure(kernel, ranks, hot):
    """Seconds for each step. With `hot`, the ranks start calling MPI without a break."""
    command = OPENMPI4.command(build(OPENMPI4, PROGRAMS / "busy.c"), ranks=ranks)
    with (
        tempfile.TemporaryDirectory() as folder,
        Job(command, ranks=ranks, env=OPENMPI4.env, cwd=folder) as job,
    ):
        addresses = {pid: barrier_address(pid) for pid in job.wait_at("ready")}
        arguments = ["attach", "--pid", job.pid, "--backend", "bpf", "--functions", "*"]
        started = time.monotonic()
        with Mpitrace(*arguments, env=as_on(kernel)) as tracer:
            tracer.wait_until_tracing()
            steps = {"attach": time.monotonic() - started}
            time.sleep(0.5)
            started = time.monotonic()
            if hot:
                job.release()
                steps = {"shed": seconds_until_unprobed(addresses, started)}
                Path(folder, "stop").touch()
                tracer.stop()
            else:
                tracer.send_signal(signal.SIGINT)
                steps["probes gone"] = seconds_until_unprobed(addresses, started)
                steps["exit"] = tracer.wait().ended_at - started
    return steps


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--ranks", type=int, default=8)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    variants = {
        way: lambda old=old: measure(old, options.ranks, hot=False) | measure(old, 1, hot=True)
        for way, old in WAYS.items()
    }
    for way, rounds in interleave(variants, options.rounds).items():
        steps = (f"{s} {statistics.median(each[s] for each in rounds):.2f} s" for s in rounds[0])
        print(f"{way:20}", *steps, sep="   ")


if __name__ == "__main__":
    main()
