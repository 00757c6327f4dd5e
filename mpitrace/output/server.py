"""Serves metrics over HTTP."""

from __future__ import annotations

import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from socketserver import BaseRequestHandler, ThreadingTCPServer
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from prometheus_client.registry import Collector


class MetricsServer(ThreadingTCPServer):
    """Binds when it is made, raising OSError. Unlike HTTPServer, it makes no DNS query.

    The collector is made for the first client, since its imports would delay every attach.
    """

    allow_reuse_address = True
    daemon_threads = True

    def __init__(self, host: str, port: int, make_collector: Callable[[], Collector]) -> None:
        self._make_collector = make_collector
        choices = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        self.address_family, *_, address = choices[0]
        super().__init__(address, BaseRequestHandler)  # type: ignore[arg-type]

    def verify_request(self, request: Any, client_address: Any) -> bool:
        if self.RequestHandlerClass is BaseRequestHandler:
            self.RequestHandlerClass = self.metrics_handler()
        return True

    def metrics_handler(self) -> Any:
        from prometheus_client import CollectorRegistry, MetricsHandler

        class Handler(MetricsHandler):
            registry = CollectorRegistry()
            # A client that falls silent must not hold its thread for ever.
            timeout = 30

        Handler.registry.register(self._make_collector())
        return Handler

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
