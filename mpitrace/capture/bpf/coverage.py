"""What the probes of one rank can see now, and what they have missed."""

from collections.abc import Mapping

from mpitrace.capture.ledger import is_progress
from mpitrace.capture.sample.sampler import ThreadSamples
from mpitrace.profile.model import FunctionState

# A rank that fires no probe for this long after the attach may be inside a call already.
_FIRST_HIT_WAIT_NS = 40_000_000
_FIRST_SAMPLE_WAIT_NS = 1_000_000_000


class Coverage:
    """Timestamps are monotonic nanoseconds.

    A call that began while it had no return probe is invisible until it ends. So after the attach,
    and after a function is restored, samples stand in until the rank is seen to have moved on.
    """

    def __init__(self, best: FunctionState, attached_at: int) -> None:
        self.best: FunctionState = best
        self.shed: Mapping[str, FunctionState] = {}
        self.ever_shed: set[str] = set()
        self.ever_unprobed: set[str] = set()
        # None until it is known what the rank is doing.
        self.started_at: int | None = None
        self.attached_at = attached_at
        # Since when every call that is progress has been probed; None while some are not.
        self.sees_progress_since: int | None = attached_at
        # When the latest peek was, if it saw progress in a function that has no probe.
        self.peeked_progress_at: int | None = None
        # No probe has fired and no sample has come.
        self.is_unseen = False
        self._maybe_in_flight: set[str] = set()
        self._entries = 0

    def state(self, name: str) -> FunctionState:
        return self.shed.get(name, self.best)

    def is_untimed(self, name: str) -> bool:
        return self.state(name) != "timed" or name in self._maybe_in_flight

    def was_untimed(self, name: str) -> bool:
        return self.best != "timed" or name in self.ever_shed

    @property
    def needs_samples(self) -> bool:
        return self.best != "timed" or bool(self.shed or self._maybe_in_flight) or self.is_unseen

    @property
    def awaits_first_sample(self) -> bool:
        return self.is_unseen and self.started_at is None

    def set_shed(self, shed: Mapping[str, FunctionState], now: int) -> None:
        self._maybe_in_flight |= self.shed.keys() - shed.keys()
        self.shed = shed
        self.ever_shed.update(shed)
        unprobed = [name for name, state in shed.items() if state == "sampled"]
        self.ever_unprobed.update(unprobed)
        if any(map(is_progress, unprobed)):
            self.sees_progress_since, self.peeked_progress_at = None, now
        elif self.sees_progress_since is None:
            self.sees_progress_since = now

    def note_peek(self, calls: Mapping[str, int], now: int) -> None:
        if self.sees_progress_since is None:
            has_progressed = any(count and is_progress(name) for name, count in calls.items())
            self.peeked_progress_at = now if has_progressed else None

    def has_news(self, entries: int) -> bool:
        """Whether `note_hits` would change anything."""
        return entries != self._entries or self.started_at is None

    def has_moved_on(self, entries: int) -> bool:
        """Whether a probe has fired since samples began to stand in for an unseen call."""
        return entries != self._entries and bool(self._maybe_in_flight)

    def note_hits(self, entries: int, first_hit_at: int, now: int) -> None:
        if entries != self._entries:
            self._entries, self.is_unseen = entries, False
            self._maybe_in_flight.clear()
        if self.started_at is None:
            waited = now - self.attached_at
            self.is_unseen = not entries and waited > _FIRST_HIT_WAIT_NS
            self.started_at = first_hit_at or (now if waited > _FIRST_SAMPLE_WAIT_NS else None)

    def note_samples(self, threads: Mapping[int, ThreadSamples], since: int) -> None:
        """Before the samples, taken from `since` on, are credited."""
        if self.is_unseen and any(thread.seen_seconds for thread in threads.values()):
            self.is_unseen, self.started_at = False, self.started_at or since
            self._maybe_in_flight = {
                name for thread in threads.values() for name, _ in thread.calls
            }

    def release_finished_calls(self, threads: Mapping[int, ThreadSamples]) -> None:
        """After the samples are credited."""
        seen = [thread for thread in threads.values() if thread.seen_seconds]
        if seen and not any(thread.in_call for thread in seen):
            self._maybe_in_flight.clear()
