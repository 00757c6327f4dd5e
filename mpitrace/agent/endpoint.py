"""The agent's HTTP server: /metrics and /healthz, with TLS if it is set up."""

import contextlib
import socket
import ssl
import threading
from collections.abc import Callable
from http import HTTPStatus
from pathlib import Path
from typing import Any

from prometheus_client.registry import Collector

from mpitrace.errors import MpitraceError
from mpitrace.output.server import MetricsServer

_MAX_CONNECTIONS = 64
# A thread outlives its connection while it waits for its turn to collect.
_MAX_THREADS = 2 * _MAX_CONNECTIONS


class AgentServer(MetricsServer):
    """`problem` says what is wrong with the agent, if anything is."""

    request_queue_size = _MAX_CONNECTIONS

    def __init__(
        self,
        host: str,
        port: int,
        collector: Collector,
        problem: Callable[[], str | None],
        tls: ssl.SSLContext | None,
    ) -> None:
        super().__init__(host, port, lambda: collector)
        self._tls = tls
        self._connections: list[socket.socket] = []
        self._lock = threading.Lock()
        self._turns = threading.Semaphore(_MAX_THREADS)
        metrics_handler: Any = self.metrics_handler()

        class Handler(metrics_handler):  # type: ignore[misc]
            def do_GET(self) -> None:
                path = self.path.partition("?")[0]
                if path == "/metrics":
                    super().do_GET()
                elif path != "/healthz":
                    self._say(HTTPStatus.NOT_FOUND, "The pages are /metrics and /healthz.")
                elif text := problem():
                    self._say(HTTPStatus.SERVICE_UNAVAILABLE, text)
                else:
                    self._say(HTTPStatus.OK, "ok")

            def _say(self, status: HTTPStatus, text: str) -> None:
                self.send_response(status)
                self.send_header("Content-Type", "text/plain; charset=utf-8")
                self.end_headers()
                self.wfile.write(f"{text}\n".encode())

        self.RequestHandlerClass = Handler

    @property
    def url(self) -> str:
        return super().url.replace("http:", "https:", 1) if self._tls else super().url

    def get_request(self) -> tuple[socket.socket, Any]:
        connection, address = super().get_request()
        if self._tls:
            # The handshake is left to the connection's own thread, where a client may be slow.
            connection = self._tls.wrap_socket(
                connection, server_side=True, do_handshake_on_connect=False
            )
        with self._lock:
            self._connections.append(connection)
            # The oldest gives way, so that idle connections cannot shut Prometheus out.
            if len(self._connections) > _MAX_CONNECTIONS:
                with contextlib.suppress(OSError):
                    socket.socket.shutdown(self._connections.pop(0), socket.SHUT_RDWR)
        return connection, address

    def process_request(self, request: Any, client_address: Any) -> None:
        self._turns.acquire()
        super().process_request(request, client_address)

    def shutdown_request(self, request: Any) -> None:
        self._turns.release()
        with self._lock, contextlib.suppress(ValueError):
            self._connections.remove(request)
        super().shutdown_request(request)


def tls_context(certificate: Path, key: Path | None, client_ca: Path | None) -> ssl.SSLContext:
    """With `client_ca`, only a client whose certificate it has signed is served."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    files = f"the certificate {certificate} and its key {key or certificate}"
    try:
        # An empty password makes an encrypted key an error, where OpenSSL would prompt.
        context.load_cert_chain(certificate, key, password="")
        if client_ca:
            files = f"the authority {client_ca}"
            context.load_verify_locations(client_ca)
            context.verify_mode = ssl.CERT_REQUIRED
    except OSError as error:
        reason = "not valid" if isinstance(error, ssl.SSLError) else error.strerror
        raise MpitraceError(
            f"cannot load {files} for TLS: {reason}.",
            "Give readable PEM files, and a key that fits the certificate and has no password.",
        ) from None
    return context
