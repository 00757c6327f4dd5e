"""Putting probes on a process, by whichever way the kernel offers."""

import os
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, Protocol

from mpitrace.capture.bpf.program import Program
from mpitrace.capture.records import Records

# Closing a link removes its probes at once, and then waits 0.1 s for the kernel.
_MAX_CLOSING_THREADS = 256


class ProbeSet(NamedTuple):
    """Probes on one file of one process. `probes` has a `mpitrace_probe` for each offset."""

    pid: int
    file_fd: int
    offsets: Sequence[int]
    probes: Records
    on_return: bool


class Link(Protocol):
    def close(self) -> None:
        """May block, and is called from any thread."""


class Attacher(Protocol):
    method: str
    program: Program

    def attach(self, probe_set: ProbeSet) -> Link:
        """Raises OSError."""

    def close(self) -> None:
        """Follows the closing of all its links."""


class DescriptorLink(NamedTuple):
    fd: int

    def close(self) -> None:
        os.close(self.fd)


class Closer:
    """Closes links in the background, all at once, so that their waits overlap."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_MAX_CLOSING_THREADS, "detach")

    def close_soon(self, *links: Link) -> None:
        for link in links:
            self._pool.submit(link.close)

    def wait(self) -> None:
        self._pool.shutdown()


def open_attacher(expected_ranks: int) -> Attacher:
    from mpitrace.capture.bpf.multi import MultiAttacher

    return MultiAttacher(expected_ranks)
