"""Attaches with `uprobe_multi` (Linux 6.6): one link for all the functions of a file."""

from collections.abc import Mapping

from mpitrace.capture.bpf.attacher import DescriptorLink, Link, ProbeSet
from mpitrace.capture.bpf.program import Program
from mpitrace.capture.bpf.syscall import UPROBE_MULTI, link_uprobes


class MultiAttacher:
    method = "uprobe_multi"
    probes_everything = True

    def __init__(self, expected_ranks: int, switches: Mapping[str, int]) -> None:
        self.program = Program(expected_ranks, {**switches, "HAS_COOKIES": 1})
        self._on_entry = self.program.load("on_entry", UPROBE_MULTI)
        self._on_return = self.program.load("on_return", UPROBE_MULTI)

    def attach(self, probe_set: ProbeSet) -> Link:
        return DescriptorLink(
            link_uprobes(
                self._on_return if probe_set.on_return else self._on_entry,
                f"/proc/self/fd/{probe_set.file_fd}",
                probe_set.offsets,
                probe_set.probes.tobytes(),
                probe_set.pid,
                probe_set.on_return,
            )
        )

    def close(self) -> None:
        self.program.close()
