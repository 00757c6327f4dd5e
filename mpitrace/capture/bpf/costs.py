"""What a probe costs on this node, measured on empty functions in our own process."""

import ctypes
import os
from dataclasses import dataclass

import numpy as np

from mpitrace.bundle import bundle_root
from mpitrace.capture.bpf.attacher import Attacher, ProbeSet
from mpitrace.capture.bpf.program import LAYOUT, PROBE
from mpitrace.capture.bpf.tables import Totals
from mpitrace.capture.governor import Price
from mpitrace.target import hazards
from mpitrace.target.elf import ElfFile

SLOT = 0
_FUNCTIONS = ("empty_counted", "empty_timed", "empty_single_stepped")
# The slot, function and variant of each.
PROBES = [(SLOT, number, 0) for number in range(len(_FUNCTIONS))]
_CALLS, _ROUNDS = 32, 7


@dataclass(frozen=True, slots=True)
class ProbeCosts:
    """Seconds for an entry probe, and what a uretprobe and a single step add to it."""

    entry: float
    on_return: float
    single_step: float

    @property
    def weights(self) -> dict[str, float]:
        """What one of each of a rank's totals has cost. An exit costs what an entry does."""
        return {"entries": self.entry, "single_steps": self.single_step} | self._return_weights

    def price(self, single_stepped: bool, timing: float) -> Price:
        """`timing` is what seeing the return adds."""
        counted = self.entry + self.single_step * single_stepped
        return {"sampled": 0.0, "counted": counted, "timed": counted + timing}

    def spent(self, totals: Totals) -> float:
        return sum(totals[field] * weight for field, weight in self.weights.items())

    def spent_on_returns(self, totals: Totals) -> float:
        return sum(totals[field] * weight for field, weight in self._return_weights.items())

    @property
    def _return_weights(self) -> dict[str, float]:
        return {
            "uretprobes": self.on_return,
            "exit_hits": self.entry,
            "exit_single_steps": self.single_step,
        }


def measure_costs(attacher: Attacher) -> ProbeCosts:
    """Raises OSError if probes are refused, and LookupError if they never fire."""
    path = bundle_root() / "lib/libmpitrace-calibrate.so"
    library = ctypes.CDLL(str(path))
    library.time_calls.restype = ctypes.c_int64
    # Under systemd or in a container we have a seccomp filter ourselves.
    may_return = not hazards.seccomp_hazard(os.getpid())
    timed = LAYOUT.constants["MPITRACE_PROBE_TIMED"] * may_return
    probes = np.array([(SLOT, n, 0, 0, 0, timed * (n == 1)) for n in range(len(_FUNCTIONS))], PROBE)
    attacher.program.ranks.reset(SLOT)
    links = []
    try:
        with path.open("rb") as file:
            elf, fd, pid = ElfFile(file.fileno()), file.fileno(), os.getpid()
            addresses = {s.name: s.address for s in elf.dynamic_symbols().starting_with("empty_")}
            offsets = [elf.file_offset(addresses[name]) or 0 for name in _FUNCTIONS]
            bases = [(ctypes.cast(library[_FUNCTIONS[0]], ctypes.c_void_p).value or 0) - offsets[0]]
            if may_return:
                on_return = ProbeSet(pid, SLOT, fd, offsets[1:2], probes[1:2], "return", bases)
                links.append(attacher.attach(on_return))
            links.append(attacher.attach(ProbeSet(pid, SLOT, fd, offsets, probes, "entry", bases)))
        counted, with_return, stepped = (
            min(library.time_calls(library[name], _CALLS) for _ in range(_ROUNDS)) / _CALLS / 1e9
            for name in _FUNCTIONS
        )
    finally:
        attacher.close_soon(*links)
    totals = attacher.program.ranks.get(SLOT)
    if totals is None or not totals["entries"]:
        raise LookupError("a test probe never fired")
    # A return probe costs about as much as an entry probe.
    return_cost = max(with_return - counted, 0.0) if may_return else counted
    return ProbeCosts(counted, return_cost, max(stepped - counted, 0.0))
