"""Attaches with `uprobe_multi` (Linux 6.6): one link for all the functions of a file."""

from collections.abc import Mapping

from mpitrace.capture.bpf.attacher import KINDS, Attacher, ProbeSet
from mpitrace.capture.bpf.links import UPROBE_MULTI, link_uprobes
from mpitrace.capture.bpf.program import Program
from mpitrace.capture.bpf.watchdog import Link, Watchdog


class MultiAttacher(Attacher):
    method = "uprobe_multi"
    probes_everything = True

    def __init__(
        self, expected_ranks: int, switches: Mapping[str, int], watchdog: Watchdog
    ) -> None:
        super().__init__(Program(expected_ranks, {**switches, "HAS_COOKIES": 1}), watchdog)
        self._programs = {kind: self.program.load(f"on_{kind}", UPROBE_MULTI) for kind in KINDS}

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
