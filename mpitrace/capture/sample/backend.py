"""A profile from stack samples alone: shares of time at a fixed cost, and no call counts."""

import time
from collections.abc import Container, Mapping
from dataclasses import dataclass, field, replace

from mpitrace.capture.backend import CaptureOptions, blank_rank
from mpitrace.capture.exit_status import MAX_EXIT_STATUSES, ExitStatus
from mpitrace.capture.ledger import is_progress
from mpitrace.capture.paths import with_paths
from mpitrace.capture.sample.sampler import (
    Method,
    Status,
    ThreadSamples,
    affordable_rate,
    open_sampler,
)
from mpitrace.capture.sample.totals import SampleTotals
from mpitrace.profile.classes import LIFECYCLE_FUNCTIONS
from mpitrace.profile.model import Call, FunctionStats, Rank, RankState
from mpitrace.profile.notes import Code, Note
from mpitrace.stacks.symbols import Symbolizer
from mpitrace.target.process import ProcessKey, RankProcess

# Samples can show progress but not its absence, so an old sighting is not reported.
_PROGRESS_SECONDS = 2.0


@dataclass(slots=True)
class _Sampled:
    rank: Rank
    started_at: float
    exit_status: ExitStatus | None
    totals: SampleTotals = field(default_factory=SampleTotals)
    progress_at: float = float("-inf")


class SampleBackend:
    def __init__(self, options: CaptureOptions, symbolizer: Symbolizer) -> None:
        self._options = options
        self._sampler = open_sampler(options, symbolizer)
        self._ranks: dict[ProcessKey, _Sampled] = {}
        self._unix_offset = time.time() - time.monotonic()

    def add(self, process: RankProcess) -> None:
        self._sampler.max_rate = affordable_rate(self._options, len(self._ranks) + 1)
        self._sampler.add(process.key)
        exit_status = ExitStatus(process.pid) if len(self._ranks) < MAX_EXIT_STATUSES else None
        self._ranks[process.key] = _Sampled(
            blank_rank(process, "sample"), time.monotonic(), exit_status
        )

    def tick(self) -> None:
        """The helper keeps its own time."""

    def read(
        self, keys: Container[ProcessKey], ended: Mapping[ProcessKey, int]
    ) -> Mapping[ProcessKey, Rank]:
        drained, now = self._sampler.drain(), time.monotonic()
        for key, sampled in self._ranks.items():
            if any(map(_shows_progress, drained[key].values())):
                sampled.progress_at = now
            sampled.totals.add(drained[key])
            if key not in keys:
                continue
            until = ended[key] / 1e9 if key in ended else now
            sampled.rank = self._figures(sampled, self._sampler.status(key), until)
            if self._options.live_sites or key in ended:
                sampled.rank = with_paths(sampled.rank, sampled.totals.paths.samples())
                faults = self._sampler.status(key).fault_paths()
                sampled.rank = replace(sampled.rank, fault_paths=faults)
            if key in ended:
                sampled.rank = _ended(sampled.rank, sampled.exit_status)
        return {key: sampled.rank for key, sampled in self._ranks.items() if key in keys}

    def remove(self, key: ProcessKey) -> None:
        if (sampled := self._ranks.pop(key, None)) and sampled.exit_status:
            sampled.exit_status.close()
        self._sampler.remove(key)
        self._sampler.max_rate = affordable_rate(self._options, len(self._ranks))

    def close(self) -> None:
        self._sampler.close()
        for key in list(self._ranks):
            self.remove(key)

    def _figures(self, sampled: _Sampled, status: Status, until: float) -> Rank:
        totals, before, locate = sampled.totals, sampled.rank, self._sampler.locate
        lifecycle = sum(totals.function_seconds.get(name, 0.0) for name in LIFECYCLE_FUNCTIONS)
        elapsed = until - sampled.started_at
        # The newest samples lag or lead the clock a little, yet no total may go down.
        mpi = max(totals.mpi_seconds - lifecycle, before.mpi_seconds or 0.0)
        unobserved = max(elapsed - totals.seen_seconds, before.unobserved_seconds)
        last = totals.latest_call and Call(totals.latest_call[0], locate(totals.latest_call[1]))
        is_progress_recent = until - sampled.progress_at < _PROGRESS_SECONDS
        return replace(
            before,
            observed_seconds=max(elapsed - lifecycle, mpi + unobserved, before.observed_seconds),
            mpi_seconds=mpi if totals.seen_seconds else None,
            mpi_seconds_exact=False,
            unobserved_seconds=unobserved,
            coverage=replace(before.coverage, patterns=self._options.functions),
            functions={
                name: FunctionStats(
                    calls=None,
                    seconds=seconds,
                    calls_exact=False,
                    seconds_exact=False,
                    state="sampled",
                    sites=totals.sites(name, locate),
                )
                for name, seconds in sorted(totals.function_seconds.items())
            },
            started_at=self._unix_offset + sampled.started_at,
            ended_at=self._unix_offset + until,
            threads=totals.calling_threads(locate),
            current_call=last if totals.in_call else None,
            last_call=last,
            last_progress_at=self._unix_offset + sampled.progress_at
            if is_progress_recent
            else None,
            overhead_seconds=status.overhead_seconds,
            notes=_notes(status, self._options.messages),
        )


def _shows_progress(thread: ThreadSamples) -> bool:
    """A thread that was seen both in a call and elsewhere has entered it or left it."""
    has_moved = len(thread.calls) > 1 or any(name is None for name, _ in thread.paths)
    return has_moved and any(is_progress(name) for name, _ in thread.calls)


def _notes(status: Status, wants_messages: bool) -> tuple[Note, ...]:
    applies: dict[Code, bool] = {
        "sampled": True,
        "sampled_by_stops": status.method == Method.PAUSES,
        "sampled_user_time": status.method == Method.USER_CLOCK,
        "sampled_without_arguments": wants_messages,
        "sampling_refused": status.refused,
        "sampling_abandoned": status.abandoned,
        "python_unread": status.lacks_python,
    }
    return tuple(Note(code) for code in applies if applies[code])


def _ended(rank: Rank, exit_status: ExitStatus | None) -> Rank:
    """Finalize is often too short for a sample, so the exit status stands in for it."""
    status = exit_status.read() if exit_status else None
    state: RankState = "died"
    notes = rank.notes
    if "MPI_Finalize" in rank.functions and not (status or 0) & 0x7F:
        state = "finalized"
    elif status == 0:
        state = "finalized"
        notes += (Note("finalize_inferred"),)
    elif status is None:
        notes += (Note("finalize_unseen"),)
    current_call = rank.current_call if state == "died" else None
    threads = rank.threads if state == "died" else ()
    rank = replace(rank, notes=notes, current_call=current_call, threads=threads).in_state(state)
    if rank.ending and status is not None:
        return replace(rank, ending=rank.ending.with_wait_status(status))
    return rank
