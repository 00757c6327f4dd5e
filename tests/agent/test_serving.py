"""The ways in which metrics leave the agent."""

import http.client
import select
import signal
import socket
import ssl
import sys
import threading
import urllib.error

import pytest
from prometheus_client import ProcessCollector

from mpitrace.agent import endpoint
from mpitrace.agent.endpoint import AgentServer
from support.processes import UNPRIVILEGED, run, wait_until
from support.prometheus import check_metrics, get, samples
from support.requirements import require_program, require_root


def certificate(folder, name):
    """A self-signed one, and its key."""
    files = folder / f"{name}.crt", folder / f"{name}.key"
    request = ["req", "-x509", "-newkey", "ed25519", "-nodes", "-days", "1"]
    names = ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1"]
    run([require_program("openssl"), *request, *names, "-out", files[0], "-keyout", files[1]])
    return files


def test_tls_with_client_certificates(node, workdir):
    server, client, stranger = (certificate(workdir, name) for name in ("n1", "scraper", "other"))
    tls = ["--tls-certificate", server[0], "--tls-key", server[1], "--tls-client-ca", client[0]]
    agent = node.start_agent(*tls)
    host, port = node.address.split(":")

    def scrape(identity):
        context = ssl.create_default_context(cafile=server[0])
        if identity:
            context.load_cert_chain(*identity)
        connection = http.client.HTTPSConnection(host, port, context=context, timeout=60)
        connection.request("GET", "/metrics")
        return connection.getresponse().read().decode()

    for refused in (lambda: scrape(None), lambda: scrape(stranger), lambda: get(node.address)):
        with pytest.raises((OSError, http.client.HTTPException)):
            refused()
    with socket.create_connection((host, port)):
        assert "mpitrace_agent_info" in scrape(client), "a silent client holds nobody up"
    assert "https://" in agent.stderr and "Traceback" not in agent.stop().stderr


def test_start_up_errors_name_their_cause(mpitrace, pid_namespace, workdir):
    def error(*arguments):
        command = ["agent", "--spool", "off", *arguments]
        return mpitrace(*command, status=1, prefix=pid_namespace.prefix).error()

    ours, other = certificate(workdir, "n1"), certificate(workdir, "n2")
    assert "n2.key" in error("--tls-certificate", ours[0], "--tls-key", other[1])
    assert "No such file" in error("--textfile", workdir / "no/such/folder.prom")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in error("--listen", taken.getsockname()[1])


def test_health_and_idle_connections(cleanup):
    problems = []
    collector = ProcessCollector(registry=None)
    server = AgentServer("127.0.0.1", 0, collector, lambda: next(iter(problems), None), None)
    cleanup.enter_context(server.serving())
    address = server.url.split("/")[2]
    idle = [
        cleanup.enter_context(socket.create_connection(server.server_address)) for _ in range(70)
    ]
    assert get(address, "/healthz") == "ok\n"
    assert idle[0].recv(1) == b"", "the oldest connection was closed to make room"

    problems.append("stuck")
    for path, status in (("/healthz", 503), ("/other", 404)):
        with pytest.raises(urllib.error.HTTPError) as refusal:
            get(address, path)
        assert refusal.value.code == status


def test_scrapes_that_pile_up_take_a_bounded_number_of_threads(cleanup, monkeypatch):
    """Under the unit's TasksMax, they would otherwise leave none for the tracer."""
    monkeypatch.setattr(endpoint, "_MAX_THREADS", 2)
    collector, scrapes, may_answer = ProcessCollector(registry=None), [], threading.Event()
    server = AgentServer("127.0.0.1", 0, collector, lambda: None, None)
    collector.collect = lambda: scrapes.append(1) or (may_answer.wait(60) and [])
    cleanup.enter_context(server.serving())
    cleanup.callback(may_answer.set)
    clients = [
        cleanup.enter_context(socket.create_connection(server.server_address, 60)) for _ in range(3)
    ]
    for client, path in zip(clients, (b"metrics", b"metrics", b"healthz"), strict=True):
        client.sendall(b"GET /%s HTTP/1.0\r\n\r\n" % path)
    wait_until(lambda: len(scrapes) == 2, "two scrapes")
    assert select.select([clients[2]], [], [], 0.3)[0] == [], "the third waits for a thread"
    may_answer.set()
    assert all(client.recv(12) == b"HTTP/1.0 200" for client in clients)


def test_serving_goes_on_after_a_thread_could_not_be_started(cleanup, monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(endpoint, "_MAX_THREADS", 1)
    server = AgentServer("127.0.0.1", 0, ProcessCollector(registry=None), lambda: None, None)
    cleanup.enter_context(server.serving())
    with monkeypatch.context() as patch:
        patch.setattr(threading.Thread, "start", refuse)
        with socket.create_connection(server.server_address, 60) as refused:
            assert refused.recv(1) == b""
    assert get(server.url.split("/")[2], "/healthz") == "ok\n"


def test_textfile_mode_opens_no_port_and_follows_no_link(node, start_mpitrace, workdir):
    file, precious = workdir / "mpitrace.prom", workdir / "precious"
    precious.write_text("kept")
    run(["ln", "-s", precious, file], user=UNPRIVILEGED)
    job = node.start_job("95", calls=43)
    agent = start_mpitrace("agent", "--spool", "off", "--textfile", file, prefix=node.prefix)
    agent.wait_until_tracing()
    job.advance_to("done")
    job.finish()

    wait_until(lambda: len(samples(file.read_text(), "mpitrace_rank_ended")) == 2, "the job's end")
    text = run(["cat", file], user=UNPRIVILEGED).stdout
    assert [s.value for s in samples(text, "mpitrace_calls_total", function="MPI_Barrier")] == [86]
    check_metrics(text)
    assert all(line.startswith(("mpitrace_", "#")) for line in text.splitlines())
    assert "Serving" not in agent.stop(signal.SIGTERM).stderr
    assert not file.exists() and precious.read_text() == "kept"


def test_a_network_namespace_of_its_own_costs_only_the_process_events():
    require_root()
    script = "import mpitrace.agent.events as e; print(e.ProcessEvents().are_available)"
    result = run(["unshare", "--net", sys.executable, "-c", script])
    assert (result.stdout, result.stderr) == ("False\n", "")
