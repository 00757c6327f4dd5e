"""One rank's running sums of samples."""

from collections.abc import Callable, Mapping
from operator import itemgetter

from mpitrace.capture.sample.path_sums import PathSums
from mpitrace.capture.sample.sampler import SampledCall, ThreadSamples
from mpitrace.capture.sample.traces import Trace
from mpitrace.profile.model import Call, CallSite, Thread
from mpitrace.profile.values import Location
from mpitrace.stacks.unwinder import Place

Locate = Callable[[Place | None], Location]

_MAX_SITES_PER_FUNCTION = 256


class SampleTotals:
    """Per-function sums cover all threads. The rank's own follow its busiest thread in MPI."""

    def __init__(self) -> None:
        self.seen_seconds = 0.0
        self.mpi_seconds = 0.0
        self.function_seconds: dict[str, float] = {}
        self.latest_call: SampledCall | None = None
        self.in_call = False
        self.paths = PathSums()
        # By thread, where its latest sample was in a call.
        self._calls_in_flight: dict[int, tuple[str, Trace]] = {}
        self._sites: dict[str, dict[Place | None, float]] = {}

    def add(self, threads: Mapping[int, ThreadSamples]) -> None:
        if not threads:
            return
        busiest = max(threads.values(), key=lambda t: (sum(t.calls.values()), t.seen_seconds))
        self.seen_seconds += busiest.seen_seconds
        self.mpi_seconds += sum(busiest.calls.values())
        calling = next((thread for thread in threads.values() if thread.in_call), busiest)
        self.latest_call = calling.latest_call or self.latest_call
        self.in_call = calling.in_call
        self._calls_in_flight = {
            tid: (thread.latest_call[0], thread.latest_trace)
            for tid, thread in threads.items()
            if thread.in_call and thread.latest_call and thread.latest_trace
        }
        for thread in threads.values():
            for (name, site), seconds in thread.calls.items():
                self.function_seconds[name] = self.function_seconds.get(name, 0.0) + seconds
                sites = self._sites.setdefault(name, {})
                kept = site if site in sites or len(sites) < _MAX_SITES_PER_FUNCTION else None
                sites[kept] = sites.get(kept, 0.0) + seconds
            self.paths.add(thread.paths)

    def calling_threads(self, locate: Locate) -> tuple[Thread, ...]:
        """Those that were in an MPI call at their latest sample."""
        return tuple(
            Thread(tid, call=Call(name, locate(trace.site)), stack=trace.stack(is_hot=False))
            for tid, (name, trace) in self._calls_in_flight.items()
        )

    def sites(self, function: str, locate: Locate) -> tuple[CallSite, ...]:
        """Longest first. Time whose site is unknown is left out."""
        sites = sorted(self._sites.get(function, {}).items(), key=itemgetter(1), reverse=True)
        return tuple(CallSite(locate(site), None, seconds) for site, seconds in sites if site)
