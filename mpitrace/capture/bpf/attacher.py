"""What the ways of putting probes on a process have in common."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Literal, NamedTuple

from mpitrace.capture.bpf.program import Program
from mpitrace.capture.bpf.watchdog import Link, Watchdog
from mpitrace.capture.bpf.watchdog_process import MAX_CLOSING_THREADS
from mpitrace.capture.records import Records

# An exit is a plain probe before a function's `ret`. A return is a uretprobe, placed at the entry.
Kind = Literal["entry", "exit", "return"]
KINDS: tuple[Kind, ...] = ("entry", "exit", "return")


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


class Attacher(ABC):
    """Owns `program` and `watchdog`."""

    method: str
    # False where probes are so slow to take down that only the functions in use get one.
    probes_everything: bool

    def __init__(self, program: Program, watchdog: Watchdog) -> None:
        self.program = program
        self.watchdog = watchdog
        self._closing = ThreadPoolExecutor(MAX_CLOSING_THREADS, "detach")

    @abstractmethod
    def attach(self, probe_set: ProbeSet) -> Link:
        """Raises OSError."""

    def close_soon(self, *links: Link | None) -> None:
        """In the background, all at once, so that their waits overlap."""
        for link in filter(None, links):
            self._closing.submit(link.close)

    def close(self) -> None:
        """Follows `close_soon` of all its links."""
        self._closing.shutdown()
        self.watchdog.close()
        self.program.close()
