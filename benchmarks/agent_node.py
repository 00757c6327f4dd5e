"""What the agent costs on a node with 128 ranks, how soon it finds a rank, and whether it leaks.

Run as root: .venv/bin/python benchmarks/agent_node.py [full] [latency] [churn]
"""

import argparse
import contextlib
import tempfile
import time
from pathlib import Path

import psutil
from common import Scorecard

from support.agent import Node
from support.jobs import Job
from support.mpis import OPENMPI4
from support.namespaces import PidNamespace
from support.processes import wait_until
from support.product import Mpitrace
from support.programs import build
from support.prometheus import get

SCRAPE_SECONDS = 15


@contextlib.contextmanager
def private_node():
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        namespace = stack.enter_context(PidNamespace())

        def start_mpitrace(*arguments, **options):
            return stack.enter_context(Mpitrace(*arguments, time_limit=3600, **options))

        def launch(mpi, *program, prefix, env, ranks=2):
            command = [*prefix, *mpi.command(*program, ranks=ranks)]
            job = Job(command, ranks=ranks, env={**mpi.env, **env}, time_limit=3600)
            return stack.enter_context(job)

        yield Node(namespace.prefix, start_mpitrace, launch, folder / "spool")


def processes(agent):
    """The agent and its helpers."""
    return psutil.Process(agent.pid).children(recursive=True)


def cpu_seconds(agent):
    return sum(sum(each.cpu_times()[:4]) for each in processes(agent))


def megabytes(agent):
    return sum(each.memory_info().rss for each in processes(agent)) / 1e6


def timed_scrapes(node, count):
    milliseconds = []
    for _ in range(count):
        time.sleep(SCRAPE_SECONDS)
        asked = time.monotonic()
        get(node.address)
        milliseconds.append(1000 * (time.monotonic() - asked))
    return milliseconds


def full(card, scrapes, **_):
    program = build(OPENMPI4, Path(__file__).with_name("programs") / "fifty_functions.c")
    with private_node() as node:
        agent = node.start_agent()
        node.start_traced_job("1", program, ranks=128).release()
        wait_until(lambda: node.value("calls_total", function="MPI_Testsome") >= 3 * 128, "calls")
        # The agent learns the rhythm from the first two.
        unexpected = timed_scrapes(node, 2)
        started, cpu_before = time.monotonic(), cpu_seconds(agent)
        durations = timed_scrapes(node, scrapes)
        share = (cpu_seconds(agent) - cpu_before) / (time.monotonic() - started)
        card.show("128 ranks: CPU of the agent and its helpers", 100 * share, "%", at_most=2)
        card.show("128 ranks: their resident memory", megabytes(agent), "MB", at_most=250)
        card.show("128 ranks: a scrape", durations, "ms", at_most=100)
        card.show("128 ranks: a scrape that is not expected", unexpected, "ms")
        card.show("128 ranks: series", len(node.series()), at_most=2000)
        card.show("128 ranks: functions", len(node.samples("calls_total")))
        unobserved = node.value("rank_unobserved_seconds_total")
        observed = node.value("rank_observed_seconds_total")
        card.show("128 ranks: time that no sample covers", 100 * unobserved / observed, "%")


def latency(card, **_):
    """From the start of the rank's process until the metrics list it, so MPI_Init is included."""
    delays = []
    with private_node() as node:
        node.start_agent()
        for number in range(7):
            time.sleep(1.5 + number / 30)
            job = node.start_traced_job(f"new{number}", ranks=1)
            listed_at = time.clock_gettime(time.CLOCK_BOOTTIME)
            born_at = psutil.Process(job.rank_pids[0]).create_time() - psutil.boot_time()
            delays.append(listed_at - born_at)
            job.close()
    card.show("a new rank is traced and exported after", delays, "s", at_most=1)


def churn(card, jobs, **_):
    def figures_after(numbers):
        for number in numbers:
            with node.start_traced_job(str(number), calls=3, ranks=1) as job:
                job.advance_to("done")
                job.finish()
        wait_until(lambda: not node.job_ids(), "the jobs to expire")
        time.sleep(1)
        descriptors = sum(each.num_fds() for each in processes(agent))
        return megabytes(agent), descriptors, len(node.series())

    with private_node() as node:
        agent = node.start_agent("--keep-finished", "1")
        before, after = figures_after(range(20)), figures_after(range(20, 20 + jobs))
        lost = 20 + jobs - len(list(node.spool.glob("*/*/*.json")))
    limits = (("memory", 1.02), ("descriptors", 1), ("series", 1))
    for (name, limit), first, last in zip(limits, before, after, strict=True):
        card.show(f"{name} after {jobs} jobs, over {first:.0f} before", last / first, "x", limit)
    card.show("jobs that left no profile", lost, at_most=0)


def main():
    parts = {"full": full, "latency": latency, "churn": churn}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts))
    parser.add_argument("--scrapes", type=int, default=4)
    parser.add_argument("--jobs", type=int, default=500)
    arguments = parser.parse_args()
    card = Scorecard()
    for name in arguments.parts:
        parts[name](card, scrapes=arguments.scrapes, jobs=arguments.jobs)
    card.exit()


if __name__ == "__main__":
    main()
