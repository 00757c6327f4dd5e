"""Metrics in a file, for node_exporter's textfile collector."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

from prometheus_client import generate_latest
from prometheus_client.registry import Collector

from mpitrace.agent.folder import pinned, replace_file
from mpitrace.errors import MpitraceError


@contextlib.contextmanager
def open_textfile(path: Path, collector: Collector) -> Iterator[Callable[[], None]]:
    """Gives a function that rewrites the file. It is removed at the end, so as not to go stale."""
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(pinned(path.parent)) / path.name

            def write() -> None:
                replace_file(file, [generate_latest(collector).decode()])

            write()
        except OSError as error:
            raise MpitraceError(
                f"cannot write {path}: {error.strerror}.",
                "Set --textfile to a file in node_exporter's textfile folder.",
            ) from None
        stack.callback(file.unlink, missing_ok=True)
        yield write
