"""Times every dashboard query against a Prometheus that scrapes 100 simulated nodes.

Each node is the real collector on a loopback address, with 128 made-up ranks and 50 functions.
One launch spans them all, the hardest case for the job's dashboard. The shipped rules run on live
scrapes. Then three hours are backfilled for what the dashboards read over time, with 1,000
earlier launches.
"""

import argparse
import contextlib
import functools
import json
import random
import shutil
import statistics
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import psutil
import yaml
from common import Scorecard
from prometheus_client import ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily

from mpitrace.cli.agent import DEFAULT_MAX_SERIES
from mpitrace.output.prometheus import ProfileCollector
from mpitrace.output.server import MetricsServer
from support import profiles
from support.grafana import DASHBOARDS, Viewer, panels, query_variables
from support.paths import ROOT
from support.processes import run, wait_until
from support.prometheus import Prometheus, get

RANKS = 128
INTERVAL = 30
HISTORY_SECONDS = 3 * 3600
EARLIER_LAUNCHES = 1000
EARLIER_LAUNCH_STEPS = 40
CHOSEN = {"job_id": "4812", "launch": "4812.0", "node": "127.0.1.1", "rank": "1"}
READ_OVER_TIME = (
    '{__name__=~".+:.+"}',
    '{__name__=~"up|scrape_(duration|samples_scraped).*|mpitrace_(agent|attach)_.+"}',
    '{__name__=~"mpitrace_(rank|function)_.+|mpitrace_call.*_total", instance="127.0.1.1"}',
)


@functools.cache
def model_rank(scrape):
    """Every node's ranks share its functions, which are costly to make."""
    rank = profiles.realistic_rank(0, functions=50, checkpoints=1, seconds=scrape * INTERVAL)
    functions = {
        name: replace(stats, calls=stats.calls * scrape) for name, stats in rank.functions.items()
    }
    return replace(rank, functions=functions)


class SimulatedAgent:
    def __init__(self, number, size):
        chance = random.Random(number)
        self._shares = {number * RANKS + at: chance.uniform(0.2, 0.5) for at in range(RANKS)}
        self._size = size
        self._scrapes = 0
        self._jobs = ProfileCollector(
            self._snapshot, per_rank_functions=False, max_series=DEFAULT_MAX_SERIES
        )

    def collect(self):
        yield from self._jobs.collect()
        yield from ProcessCollector("mpitrace_agent", registry=None).collect()
        for name, value in {"info": 1, "overhead_budget_ratio": 0.02, "spool_bytes": 1e6}.items():
            yield GaugeMetricFamily(f"mpitrace_agent_{name}", "", value)
        yield CounterMetricFamily("mpitrace_agent_errors", "", 0)

    def _snapshot(self):
        self._scrapes += 1
        rank = model_rank(self._scrapes)
        ranks = (
            replace(rank, rank=number, pid=number, mpi_seconds=share * rank.observed_seconds)
            for number, share in self._shares.items()
        )
        return profiles.profile(*ranks, size=self._size)


def scrape_live(folder, nodes, card):
    """Returns when the scrapes began and ended, and the series that need a history."""
    shutil.copytree(ROOT / "deploy/prometheus", folder)
    config = yaml.safe_load((folder / "prometheus.yml").read_text())
    with contextlib.ExitStack() as stack:
        targets = []
        for number in range(nodes):
            agent = SimulatedAgent(number, nodes * RANKS)
            server = MetricsServer(f"127.0.1.{number + 1}", 0, lambda agent=agent: agent)
            stack.enter_context(server.serving())
            targets.append(server.url.split("/")[2])
        (folder / "nodes.yml").write_text(json.dumps([{"targets": targets}]))
        began = time.time()
        prometheus = stack.enter_context(Prometheus([], folder, config, time_limit=900))
        complete = (
            f"launch:mpitrace_measured_ranks:count == {nodes * RANKS}"
            " and on () launch_function_le:mpitrace_call_duration_seconds_bucket:rate2m"
            " and on () node:mpitrace_overhead:max_ratio"
        )
        wait_until(lambda: time.sleep(1) or prometheus.query(complete), "the rules", timeout=600)
        ended = time.time()

        def ask(path):
            return json.loads(get(prometheus.address, f"/api/v1/{path}"))["data"]

        card.show("series, in thousands", ask("status/tsdb")["headStats"]["numSeries"] / 1000)
        card.show(
            "Prometheus's memory", psutil.Process(prometheus.pid).memory_info().rss / 1e6, "MB"
        )
        for group in ask("rules")["groups"]:
            assert not any(rule.get("lastError") for rule in group["rules"]), group
            card.show(f"one evaluation of {group['name']}", group["evaluationTime"], "s")
        return began, ended, [each for query in READ_OVER_TIME for each in prometheus.query(query)]


def backfill(folder, series, end):
    times = range(int(end) - HISTORY_SECONDS, int(end), INTERVAL)
    chance = random.Random(0)
    # Noise, so that the samples compress no better than real ones.
    noise = [chance.uniform(0.9, 1.0) for _ in range(len(times) + 1000)]

    def lines(labels, value, moments):
        name = labels["__name__"]
        pairs = (f'{key}="{text}"' for key, text in labels.items() if key != "__name__")
        start = f"{name}{{{','.join(pairs)}}}"
        factors = noise[chance.randrange(1000) :]
        if name.endswith("_total"):
            factors = [(step + each) / len(times) for step, each in enumerate(factors)]
        elif value == int(value):
            factors = [1] * len(times)
        points = zip(factors, moments, strict=False)
        return "".join(f"{start} {value * factor:.6g} {moment}\n" for factor, moment in points)

    history = folder / "history.txt"
    of_launches = [each for each in series if each[0]["__name__"].startswith("launch:")]
    with history.open("w") as out:
        out.writelines(lines(labels, value, times) for labels, value in series)
        for number in range(EARLIER_LAUNCHES):
            first = chance.randrange(len(times) - EARLIER_LAUNCH_STEPS)
            names = {"job_id": str(number), "launch": f"{number}.0"}
            moments = times[first : first + EARLIER_LAUNCH_STEPS]
            out.writelines(lines(labels | names, value, moments) for labels, value in of_launches)
        out.write("# EOF\n")
    command = ["promtool", "tsdb", "create-blocks-from", "openmetrics", history, folder / "data"]
    run(command, timeout=900)
    history.unlink()


def time_queries(view, card):
    def seconds(ask, *arguments):
        started = time.perf_counter()
        ask(*arguments)
        return time.perf_counter() - started

    for name, dashboard in DASHBOARDS.items():
        queries = {f"${each['name']}": (view.options, each) for each in query_variables(dashboard)}
        for panel in panels(dashboard):
            for target in panel["targets"]:
                queries[f"{panel['title']} {target['refId']}"] = (view.result, panel, target)
        if empty := [title for title, (ask, *rest) in queries.items() if not ask(*rest)]:
            print(f"{name}: no data for {', '.join(empty)}")
        times = {title: [seconds(*query) for _ in range(3)] for title, query in queries.items()}
        medians = {title: statistics.median(each) for title, each in times.items()}
        card.show(
            f"{name}: all {len(times)} queries, one after another", sum(medians.values()), "s"
        )
        for title in sorted(medians, key=medians.get, reverse=True)[:3]:
            card.show(f"  {title}", times[title], "s", at_most=2)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=100, choices=range(1, 255), metavar="N")
    nodes = parser.parse_args().nodes
    card = Scorecard()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary, "prometheus")
        began, ended, series = scrape_live(folder, nodes, card)
        backfill(folder, series, began)
        with Prometheus([], folder, {"scrape_configs": []}, time_limit=900) as prometheus:
            prometheus.query("up")
            time_queries(Viewer(prometheus.address, ended, HISTORY_SECONDS, CHOSEN), card)
    card.exit()


if __name__ == "__main__":
    main()
