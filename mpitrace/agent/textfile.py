"""Metrics in a file, for node_exporter's textfile collector."""

import contextlib
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path

from prometheus_client import generate_latest
from prometheus_client.registry import Collector

from mpitrace.agent.folder import pinned, replace_file
from mpitrace.errors import MpitraceError

_LARGEST_FILE_BYTES = 64 << 20


@contextlib.contextmanager
def open_textfile(path: Path, collector: Collector) -> Iterator[Callable[[], None]]:
    """Gives a function that rewrites the file. It is removed at the end, so as not to go stale."""
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(pinned(path.parent)) / path.name
            if _is_foreign(file):
                raise MpitraceError(
                    f"will not overwrite {path}: it does not hold an mpitrace agent's metrics.",
                    "Give --textfile a name of its own, or remove the file first.",
                )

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


def _is_foreign(file: Path) -> bool:
    """A link is only replaced, which loses nothing."""
    if not os.path.lexists(file) or not stat.S_ISREG(file.lstat().st_mode):
        return False
    with open(os.open(file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as stream:
        text = stream.read(_LARGEST_FILE_BYTES)
    return bool(text) and b"\nmpitrace_agent_info{" not in text
