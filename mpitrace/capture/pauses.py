"""Works out a rank's figures for the time when MPI_Pcontrol had not paused it."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from mpitrace.capture.ledger import Ledger, Reading
from mpitrace.capture.records import RECORD
from mpitrace.capture.traffic import Traffic
from mpitrace.profile.classes import FINALIZE_FUNCTIONS, LIFECYCLE_FUNCTIONS
from mpitrace.profile.model import Pauses, Rank
from mpitrace.profile.pauses import figures_of

_SITE_PAUSED = RECORD.constants["MPITRACE_SITE_PAUSED"]
# Threads whose calls overlap less than this count as one.
_NO_OVERLAP = 0.999


class Switches(NamedTuple):
    """The calls that paused or resumed a rank. Times are nanoseconds on the reading's clock."""

    number: int = 0
    latest_at: int = 0
    # In the pauses that have ended.
    paused_ns: int = 0

    @property
    def is_paused(self) -> bool:
        return self.number % 2 == 1

    def paused_seconds(self, until: int) -> float:
        return (self.paused_ns + self.is_paused * max(until - self.latest_at, 0)) / 1e9


class ResumedLedger:
    """Keeps a second ledger, from a rank's first pause on, for the sites of its resumed time."""

    def __init__(self, new_ledger: Callable[[], Ledger]) -> None:
        self._new_ledger = new_ledger
        self._ledger: Ledger | None = None

    def add_to(
        self,
        whole: Rank,
        reading: Reading,
        switches: Switches,
        traffic: Traffic | None,
        complete: Callable[[Rank], Rank] = lambda rank: rank,
    ) -> Rank:
        """`traffic` is that of the resumed time. `complete` adds what the records lack."""
        self._ledger = self._ledger or self._new_ledger()
        part = self._ledger.update(_resumed_reading(reading, switches, traffic))
        end = round(((whole.ended_at or 0.0) - self._ledger.unix_time(0)) * 1e9)
        finalize = (s.seconds or 0.0 for n, s in whole.functions.items() if n in FINALIZE_FUNCTIONS)
        paused = switches.paused_seconds(end - round(sum(finalize) * 1e9))
        mpi, is_exact = _work_seconds(part), part.mpi_seconds_exact and whole.mpi_seconds_exact
        if (busiest := part.mpi_seconds or 0.0) < _NO_OVERLAP * mpi or len(whole.threads) > 1:
            # Only a thread's whole time is kept, so threads are taken to overlap alike throughout.
            overlap = min((whole.mpi_seconds or busiest) / (_work_seconds(whole) or 1.0), 1.0)
            mpi, is_exact = mpi * overlap, is_exact and overlap > _NO_OVERLAP
        mpi = min(mpi, whole.observed_seconds)
        part = complete(
            replace(
                part,
                observed_seconds=max(whole.observed_seconds - paused, mpi),
                mpi_seconds=mpi,
                mpi_seconds_exact=is_exact,
            )
        )
        lifecycle = {n: s for n, s in whole.functions.items() if n in LIFECYCLE_FUNCTIONS}
        functions = dict(sorted({**part.functions, **lifecycle}.items()))
        figures = figures_of(replace(part, functions=functions))
        paused = max(whole.observed_seconds - part.observed_seconds, 0.0)
        pauses = Pauses((switches.number + 1) // 2, paused, switches.is_paused, False, figures)
        return replace(whole, pauses=pauses)


def _resumed_reading(reading: Reading, switches: Switches, traffic: Traffic | None) -> Reading:
    threads = reading.threads.copy()
    began_paused = (threads["frames"]["entered_at"][:, 0] >= switches.latest_at) == (
        switches.is_paused
    )
    threads["depth"][began_paused] = 0
    sites = reading.sites[reading.sites["flags"] & _SITE_PAUSED == 0]
    return replace(reading, sites=sites, threads=threads, traffic=traffic)


def _work_seconds(rank: Rank) -> float:
    work = (stats for name, stats in rank.functions.items() if name not in LIFECYCLE_FUNCTIONS)
    return sum(stats.seconds or 0.0 for stats in work)
