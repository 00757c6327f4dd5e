"""Attaches with `uprobe_multi` (Linux 6.6): one link for all the functions of a file."""

from collections.abc import Mapping

from mpitrace.capture.bpf.attacher import Kind, Link, ProbeSet
from mpitrace.capture.bpf.links import UPROBE_MULTI, link_uprobes
from mpitrace.capture.bpf.program import Program
from mpitrace.capture.bpf.watchdog import Watchdog


class MultiAttacher:
    """Owns `watchdog`."""

    method = "uprobe_multi"
    probes_everything = True

    def __init__(
        self, expected_ranks: int, switches: Mapping[str, int], watchdog: Watchdog
    ) -> None:
        self.program = Program(expected_ranks, {**switches, "HAS_COOKIES": 1})
        self.watchdog = watchdog
        self._programs: dict[Kind, int] = {
            kind: self.program.load(f"on_{kind}", UPROBE_MULTI)
            for kind in ("entry", "exit", "return")
        }

    def attach(self, probe_set: ProbeSet) -> Link:
        return self.watchdog.open_link(
            probe_set.slot,
            link_uprobes,
            [self._programs[probe_set.kind], probe_set.file_fd],
            list(probe_set.offsets),
            probe_set.probes.tobytes(),
            probe_set.pid,
            probe_set.kind == "return",
        )

    def close(self) -> None:
        self.watchdog.close()
        self.program.close()
