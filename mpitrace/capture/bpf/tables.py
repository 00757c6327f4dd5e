"""Reads the kernel's maps, and hands out each rank's records."""

import contextlib
import os
import time
from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

from mpitrace.capture.bpf.program import LAYOUT, Program
from mpitrace.capture.pauses import Switches
from mpitrace.capture.records import RECORD, SITE, Records
from mpitrace.capture.traffic import PAUSED

# A `mpitrace_rank_totals`, by field.
Totals = dict[str, int]

_PAGE_BYTES = 4096
_INNER = LAYOUT.constants["MPITRACE_PROBE_INNER"]
_SITE_PAUSED = RECORD.constants["MPITRACE_SITE_PAUSED"]
# Checking that a call is still in flight costs a read of the rank's stack, so let it age first.
_DOUBTFUL_AFTER_NS = 100_000_000


def by_slot(slots: NDArray[np.integer]) -> Iterator[tuple[int, NDArray[np.intp]]]:
    order = np.argsort(slots, kind="stable")
    values, starts = np.unique(slots[order], return_index=True)
    return zip(values.tolist(), np.split(order, starts[1:]), strict=False)


def switches_in(totals: Totals) -> Switches:
    return Switches(totals["switches"], totals["switched_at"], totals["paused_ns"])


class Tables:
    def __init__(self, program: Program) -> None:
        self.program = program

    def totals(self) -> dict[int, Totals]:
        slots, totals = self.program.ranks.items()
        # Plain numbers: arithmetic on numpy's scalars would take most of each tick.
        fields = totals.dtype.names or ()
        rows = (dict(zip(fields, row, strict=True)) for row in totals.tolist())
        return dict(zip(slots.tolist(), rows, strict=True))

    def sites(self) -> dict[int, Records]:
        keys, sites = self.program.sites.items()
        sites["return_address"], sites["function"] = (
            keys["return_address"],
            keys["function"] % PAUSED,
        )
        sites["flags"][keys["function"] >= PAUSED] |= _SITE_PAUSED
        # numpy copies plain bytes many times faster than it copies records.
        rows = sites.view(f"V{SITE.itemsize}")
        return {slot: rows[chosen].view(SITE) for slot, chosen in by_slot(keys["slot"])}

    def threads(self) -> dict[int, Records]:
        _, threads = self.program.threads.items()
        return {slot: threads[chosen] for slot, chosen in by_slot(threads["slot"])}

    def drop(self, slot: int) -> None:
        self.program.ranks.delete(slot)
        self.drop_threads(slot, only_ended=False)
        self.program.sites.delete_slot(slot)
        self.program.restored_at.delete_slot(slot)

    def drop_threads(self, slot: int, only_ended: bool) -> None:
        ids, threads = self.program.threads.items()
        for thread_id in ids[(threads["slot"] == slot) & (threads["ended_at"] >= only_ended)]:
            self.program.threads.delete(thread_id)


def keep_calls_in_flight(threads: Records, is_in_flight: Callable[[np.void], bool]) -> None:
    """Removes the other frames from a copy of the threads' records."""
    for record in threads["record"]:
        if record["depth"]:
            frames = record["frames"][: record["depth"]]
            kept = frames[[is_in_flight(frame) for frame in frames]]
            frames[: len(kept)], record["depth"] = kept, len(kept)


def forget_ended_threads(threads: Records, before: int) -> None:
    """Clears the calls that a thread was cancelled in."""
    ended_at = threads["ended_at"]
    threads["record"]["depth"][(ended_at > 0) & (ended_at < before)] = 0


def forget_abandoned_calls(pid: int, threads: Records) -> None:
    """Clears the calls of a live rank that an exception, longjmp or their thread's end has left."""
    old = time.monotonic_ns() - _DOUBTFUL_AFTER_NS
    forget_ended_threads(threads, before=time.monotonic_ns())
    keep_calls_in_flight(
        threads, lambda frame: frame["entered_at"] > old or _may_return(pid, frame)
    )


def _may_return(pid: int, frame: np.void) -> bool:
    """As `may_still_return` in registers.h."""
    if os.uname().machine == "x86_64":
        with contextlib.suppress(OSError, OverflowError), open(f"/proc/{pid}/mem", "rb", 0) as mem:
            if word := os.pread(mem.fileno(), 8, int(frame["stack_pointer"])):
                address = int.from_bytes(word, "little")
                if frame["flags"] & _INNER and frame["return_address"]:
                    return address == int(frame["return_address"])
                return bool(address) and address % _PAGE_BYTES == 0
    return True
