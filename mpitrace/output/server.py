"""Serves metrics over HTTP."""

import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import CollectorRegistry, MetricsHandler
from prometheus_client.registry import Collector


class _Handler(MetricsHandler):
    # A client that falls silent must not hold its thread for ever.
    timeout = 30


class MetricsServer(ThreadingTCPServer):
    """Binds when it is made, raising OSError. Unlike HTTPServer, it makes no DNS query."""

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int, collector: Collector) -> None:
        registry = CollectorRegistry()
        registry.register(collector)
        choices = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        self.address_family, *_, address = choices[0]
        super().__init__(address, _Handler.factory(registry))  # type: ignore[arg-type]

    @property
    def url(self) -> str:
        host, port = self.socket.getsockname()[:2]
        return f"http://[{host}]:{port}/metrics" if ":" in host else f"http://{host}:{port}/metrics"

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Answers in the background. Stopping is immediate, where `serve_forever` would poll."""
        stopping = threading.Event()

        def serve() -> None:
            while not stopping.is_set():
                self.handle_request()

        thread = threading.Thread(target=serve, name="metrics", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stopping.set()
            self.socket.shutdown(socket.SHUT_RDWR)
            thread.join()
            self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A scraper that hangs up early is not worth a traceback."""
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(request, client_address)
