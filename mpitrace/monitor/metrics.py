"""Serves a session's figures to Prometheus while it is watched."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from typing import NamedTuple

from mpitrace.errors import MpitraceError
from mpitrace.output.streams import tell
from mpitrace.profile.model import Profile


class Address(NamedTuple):
    host: str
    port: int


DEFAULT_ADDRESS = Address("127.0.0.1", 10971)


@contextmanager
def metrics_server(listen: Address | None, latest: Callable[[], Profile]) -> Iterator[None]:
    """Serves the latest profile. `latest` is called on another thread, once for each scrape."""
    from mpitrace.output.prometheus import ProfileCollector
    from mpitrace.output.server import MetricsServer

    host, port = listen or DEFAULT_ADDRESS
    server = None
    try:
        server = MetricsServer(host, port, ProfileCollector(latest))
        tell(f"Serving metrics at {server.url}")
    except (OSError, UnicodeError) as error:
        cause = f"cannot serve metrics on {host}:{port}: {getattr(error, 'strerror', error)}."
        remedy = "Choose another address with --listen HOST:PORT; port 0 picks a free one."
        if listen:
            raise MpitraceError(cause, remedy) from None
        tell(f"Warning: {cause} Going on without them.", remedy)
    with server.serving() if server else nullcontext():
        yield
