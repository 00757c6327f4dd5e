"""A real Prometheus on loopback, and the exposition format as it sees it."""

import json
import socket
import urllib.error
import urllib.parse
import urllib.request
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from support.processes import Process, run, wait_until
from support.requirements import require_program

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_address():
    """A loopback HOST:PORT that nothing listens on.

    It is left in TIME_WAIT: a server can bind it, but for a minute no other test is given it.
    """
    with socket.create_server(("127.0.0.1", 0)) as probe:
        with socket.create_connection(probe.getsockname()):
            probe.accept()[0].close()
        return f"127.0.0.1:{probe.getsockname()[1]}"


def get(address, path="/metrics"):
    with _DIRECT.open(f"http://{address}{path}", timeout=60) as response:
        return response.read().decode()


def samples(exposition, name, **labels):
    """The samples of one metric that carry these labels. Each has `.labels` and `.value`."""
    return [
        sample
        for family in text_string_to_metric_families(exposition)
        for sample in family.samples
        if sample.name == name and labels.items() <= sample.labels.items()
    ]


def wait_until_traced(address, pids):
    """Waits until the metrics at `address` list each of these processes as a rank."""

    def listed():
        return {int(rank.labels["pid"]) for rank in samples(get(address), "mpitrace_rank_info")}

    wait_until(lambda: listed() >= set(pids), f"ranks with PIDs {pids}", timeout=60)


def wait_for_calls(address, function, calls):
    """Waits until the metrics at `address` show that many calls, over all ranks."""

    def counted():
        return sum(
            s.value for s in samples(get(address), "mpitrace_calls_total", function=function)
        )

    wait_until(lambda: counted() >= calls, f"{calls} calls of {function}", timeout=60)


def check_metrics(exposition):
    """Fails unless `promtool check metrics` has nothing to say."""
    result = run([require_program("promtool"), "check", "metrics"], input=exposition)
    assert result.stdout + result.stderr == ""


class Prometheus(Process):
    """Scrapes each HOST:PORT in `targets` twice a second. `config` adds top-level keys."""

    def __init__(self, targets, folder, config=None, flags=(), **options):
        self.address = free_address()
        settings = {
            "global": {"scrape_interval": "500ms", "evaluation_interval": "500ms"},
            "scrape_configs": [
                {"job_name": "mpitrace", "static_configs": [{"targets": list(targets)}]}
            ],
            **(config or {}),
        }
        Path(folder).mkdir(exist_ok=True)
        Path(folder, "prometheus.yml").write_text(json.dumps(settings))
        command = [
            require_program("prometheus"),
            f"--config.file={folder}/prometheus.yml",
            f"--storage.tsdb.path={folder}/data",
            f"--web.listen-address={self.address}",
            *flags,
        ]
        super().__init__(command, **options)
        self.url = f"http://{self.address}"

    def query(self, expression):
        """An instant query's result, as (labels, value) pairs."""
        wait_until(self.is_ready, "Prometheus to start")
        reply = get(self.address, "/api/v1/query?" + urllib.parse.urlencode({"query": expression}))
        result = json.loads(reply)["data"]["result"]
        return [(series["metric"], float(series["value"][1])) for series in result]

    def wait_for(self, expression, series=1):
        """The query's result, once it has at least that many series."""

        def enough():
            result = self.query(expression)
            return result if len(result) >= series else None

        return wait_until(enough, f"{series} series of {expression}")

    def is_ready(self):
        assert self.returncode is None, self
        try:
            return get(self.address, "/-/ready")
        except (urllib.error.URLError, ConnectionError):
            return False
