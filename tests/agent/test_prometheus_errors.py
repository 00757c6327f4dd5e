"""What a real Prometheus says when it cannot answer, or can answer only in part."""

import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from mpitrace.analysis.diagnose import diagnose
from mpitrace.cluster.prometheus import read_job
from mpitrace.cluster.query import PrometheusApi, Series
from mpitrace.errors import MpitraceError
from mpitrace.output.prometheus import ProfileCollector
from mpitrace.output.server import MetricsServer
from mpitrace.output.verdict import verdict_text
from mpitrace.profile.model import Profile
from support import profiles
from support.processes import wait_until
from support.prometheus import free_address

pytestmark = pytest.mark.job


@pytest.fixture
def exporter(cleanup):
    """The address of a healthy job's metrics."""
    start = time.monotonic()

    def snapshot():
        seconds = time.monotonic() - start
        figures = {"observed_seconds": seconds, "mpi_seconds": seconds / 100, "stalled_seconds": 0}
        job = profiles.job(profiles.rank(**figures), job_id="7", launch="7.0-restart2", size=1)
        return Profile((job,))

    server = MetricsServer("127.0.0.1", 0, lambda: ProfileCollector(snapshot))
    cleanup.enter_context(server.serving())
    return server.url.split("/")[2]


def test_a_timeout_is_not_blamed_on_the_address(prometheus):
    server = prometheus(flags=["--query.timeout=0s"])
    wait_until(server.is_ready, "Prometheus")
    with pytest.raises(MpitraceError) as error:
        read_job(server.url, "7", 300)
    assert "timed out: query timed out in" in error.value.cause
    assert "--duration" in error.value.remedy


@pytest.mark.parametrize(("status", "remedy"), [(403, "is allowed to"), (500, "Its log")])
def test_a_proxys_refusal_is_not_blamed_on_the_address(cleanup, status, remedy):
    class Proxy(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(status)

    server = cleanup.enter_context(HTTPServer(("127.0.0.1", 0), Proxy))
    threading.Thread(target=server.handle_request, daemon=True).start()
    with pytest.raises(MpitraceError, match=f"refused a query: {status}") as error:
        read_job(f"127.0.0.1:{server.server_port}", "7", 300)
    assert remedy in error.value.remedy


def test_warnings_make_a_verdict_partial_and_a_refusal_has_its_reason(prometheus, exporter):
    lost = {"url": f"http://{free_address()}/read", "read_recent": True}
    server = prometheus(exporter, config={"remote_read": [lost]})
    server.wait_for("count_over_time(mpitrace_rank_info[1m]) > 2")
    diagnosis = diagnose(read_job(server.url, "7", 300))
    text = " ".join(" ".join(verdict_text(diagnosis, 100)).split())
    assert diagnosis.jobs[0].is_partial
    assert "(partial)" in text and "may have left data out" in text and "refused" in text
    with pytest.raises(MpitraceError, match=r"no metrics of job 8, and warned: .*refused"):
        read_job(server.url, "8", 300)
    with pytest.raises(MpitraceError, match=r"refused a query: .*duration out of range"):
        read_job(server.url, "7", 1e12)


def test_a_step_of_a_requeued_job_is_found_by_slurms_name_for_it(prometheus, exporter):
    server = prometheus(exporter)
    server.wait_for("count_over_time(mpitrace_rank_info[1m]) > 2")
    assert [job.launch for job in read_job(server.url, "7.0", 300).jobs] == ["7.0-restart2"]
    with pytest.raises(MpitraceError, match=r"no metrics of job 7\.1"):
        read_job(server.url, "7.1", 300)


@pytest.mark.parametrize(("instance", "host"), [("n1:10971", "n1"), ("n[1]", "n[1]"), ("n]", "n]")])
def test_an_instance_may_be_any_text(monkeypatch, instance, host):
    labels = {"job_id": "7", "launch": "7.0", "rank": "0", "instance": instance}
    series = Series(labels, [(900.0, 1.0), (1000.0, 2.0)], (1000.0, 1.0))
    monkeypatch.setattr(PrometheusApi, "query", lambda *_: [series])
    assert [rank.host for _, rank in read_job("127.0.0.1", "7", 300).each_rank()] == [host]
