"""What the ways of putting probes on a process have in common."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple, Protocol

from mpitrace.capture.bpf.program import Program
from mpitrace.capture.bpf.watchdog import Watchdog
from mpitrace.capture.records import Records

# Closing a link removes its probes at once, and then waits 0.1 s for the kernel.
_MAX_CLOSING_THREADS = 128

# An exit is a plain probe before a function's `ret`. A return is a uretprobe, placed at the entry.
Kind = Literal["entry", "exit", "return"]


class ProbeSet(NamedTuple):
    """Probes on one file of one process.

    `probes` has a `mpitrace_probe` for each offset, or for exits a `mpitrace_exit`. A probe's
    address in the process is its offset plus one of `bases`.
    """

    pid: int
    slot: int
    file_fd: int
    offsets: Sequence[int]
    probes: Records
    kind: Kind
    bases: Sequence[int]


class Link(Protocol):
    def close(self) -> None:
        """May block, and is called from any thread."""


class Attacher(Protocol):
    method: str
    program: Program
    watchdog: Watchdog
    # False where probes are so slow to take down that only the functions in use get one.
    probes_everything: bool

    def attach(self, probe_set: ProbeSet) -> Link:
        """Raises OSError."""

    def close(self) -> None:
        """Follows the closing of all its links."""


class Closer:
    """Closes links in the background, all at once, so that their waits overlap."""

    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_MAX_CLOSING_THREADS, "detach")

    def close_soon(self, *links: Link) -> None:
        for link in links:
            self._pool.submit(link.close)

    def wait(self) -> None:
        self._pool.shutdown()
