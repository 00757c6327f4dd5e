"""Serves a session's figures to Prometheus while it is watched."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

from mpitrace.errors import MpitraceError
from mpitrace.output.streams import tell
from mpitrace.profile.model import Profile

if TYPE_CHECKING:
    from prometheus_client.registry import Collector

    from mpitrace.output.server import MetricsServer


class Address(NamedTuple):
    host: str
    port: int


DEFAULT_ADDRESS = Address("127.0.0.1", 10971)


def bind(
    make: Callable[[str, int], MetricsServer], listen: Address | None, remedy: str
) -> MetricsServer:
    host, port = listen or DEFAULT_ADDRESS
    try:
        server = make(host, port)
    except (OSError, UnicodeError) as error:
        cause = f"cannot serve metrics on {host}:{port}: {getattr(error, 'strerror', error)}."
        raise MpitraceError(cause, remedy) from None
    tell(f"Serving metrics at {server.url}")
    return server


def metrics_server(
    listen: Address | None, latest: Callable[[], Profile]
) -> AbstractContextManager[None]:
    """Serves the latest profile. `latest` is called on another thread, once for each scrape."""
    from mpitrace.output.server import MetricsServer

    def make_collector() -> Collector:
        from mpitrace.output.prometheus import ProfileCollector

        return ProfileCollector(latest)

    make = partial(MetricsServer, make_collector=make_collector)
    remedy = "Choose another address with --listen HOST:PORT; port 0 picks a free one."
    try:
        return bind(make, listen, remedy).serving()
    except MpitraceError as error:
        if listen:
            raise
        tell(f"Warning: {error.cause} Going on without them.", remedy)
        return nullcontext()
