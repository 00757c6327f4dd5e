"""One rank under BPF: its probes, and the figures that come of them."""

import contextlib
import time
from collections.abc import Mapping
from dataclasses import replace

from mpitrace.capture.backend import CaptureOptions, blank_rank
from mpitrace.capture.bpf.probes import RankProbes
from mpitrace.capture.callers import Callers
from mpitrace.capture.ledger import Ledger, Reading
from mpitrace.capture.symbols import Symbolizer
from mpitrace.profile.model import FunctionState, Rank
from mpitrace.target.process import RankProcess


class TracedRank:
    def __init__(
        self,
        process: RankProcess,
        probes: RankProbes,
        options: CaptureOptions,
        symbolizer: Symbolizer,
    ) -> None:
        self.process = process
        self.probes = probes
        self.best: FunctionState = "counted" if options.returns == "off" else "timed"
        self.shed: Mapping[str, FunctionState] = {}
        self.attached_at = time.monotonic_ns()
        self.known_sites = 0
        self._options = options
        self._hazard = "--returns is off" if options.returns == "off" else None
        self._callers = Callers(process.image, symbolizer)
        self._ledger = Ledger(
            blank_rank(process, "bpf"), probes.names, self._callers.find, options.functions
        )

    def probe_image(self) -> None:
        """Fits the probes to the code that is loaded now. Raises OSError."""
        if self._options.returns == "auto" and not self._hazard:
            self._hazard = self.process.image.return_hazard()
            if self._hazard:
                self.best = "counted"
        self._callers.hold_likely_files()
        self.probes.take_in_libraries()
        self.probes.apply(self.best, self.shed)

    def follow_loads(self) -> None:
        with contextlib.suppress(OSError):
            image = self.process.image
            if image.may_have_changed() and image.refresh():
                self.probe_image()

    def figures(self, reading: Reading, overhead: float) -> Rank:
        rank = self._ledger.update(reading)
        if self.best == "counted":
            functions = {
                name: replace(
                    stats,
                    seconds=None,
                    seconds_exact=False,
                    state="counted",
                    sites=tuple(replace(site, seconds=None) for site in stats.sites),
                )
                for name, stats in rank.functions.items()
            }
            note = f"No return probes, because {self._hazard}: times are unknown."
            rank = replace(
                rank, functions=functions, mpi_seconds=None, mpi_seconds_exact=False, notes=(note,)
            )
        return replace(rank, overhead_seconds=overhead)

    def close(self) -> None:
        self.probes.close()
        self._callers.close()
