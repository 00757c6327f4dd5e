"""What the probes of one rank can see now, and what they have missed."""

from collections.abc import Mapping, Set

from mpitrace.capture.ledger import is_progress
from mpitrace.capture.sample.sampler import ThreadSamples
from mpitrace.profile.model import FunctionState

# How long after the attach a call that began before it is looked for: with samples, and with none.
_SEARCH_NS = 300_000_000
_FIRST_SAMPLE_WAIT_NS = 2_000_000_000


class Visibility:
    """Timestamps are monotonic nanoseconds.

    A call that began while it had no return probe is invisible until it ends. So after the attach,
    and after a function is restored, samples stand in until the rank is seen to have moved on.
    """

    def __init__(self, best: FunctionState, attached_at: int) -> None:
        self.best: FunctionState = best
        self.shed: Mapping[str, FunctionState] = {}
        # The functions that the program has called, and whose returns cannot be probed.
        self.unreturned: Set[str] = frozenset()
        # When each function last got its return probe back.
        self._timed_since: dict[str, int] = {}
        self._has_gap_until = 0
        self.ever_shed: set[str] = set()
        self._ever_unreturned: set[str] = set()
        self.ever_unprobed: set[str] = set()
        self.attached_at = attached_at
        # None until it is known what the rank is doing.
        self.started_at: int | None = None
        # Since when every call that is progress has been probed; None while some are not.
        self.sees_progress_since: int | None = attached_at
        # When the latest peek was, if it saw progress in a function that has no probe.
        self.peeked_progress_at: int | None = None
        self.is_searching = True
        self.is_in_hidden_call = False
        # The functions of calls that began before the attach, and have yet to be seen to end.
        self.earlier_calls: set[str] = set()
        self._earlier_threads: set[int] = set()
        self._restored: set[str] = set()
        self._has_sample = False
        self._entries = 0

    def state(self, name: str) -> FunctionState:
        return self.shed.get(name, "counted" if name in self.unreturned else self.best)

    def sees_return(self, name: str, entered_at: int) -> bool:
        """Whether a call has had its return probed ever since it began."""
        since = max(self._timed_since.get(name, 0), self._has_gap_until)
        return self.state(name) == "timed" and entered_at >= since

    def is_untimed(self, name: str) -> bool:
        return self.state(name) != "timed" or name in self.earlier_calls or name in self._restored

    def was_untimed(self, name: str) -> bool:
        return self.best != "timed" or name in self.ever_shed or name in self._ever_unreturned

    @property
    def depends_on_samples(self) -> bool:
        """Also where nothing at all has shown what the rank is doing."""
        is_unseen = not (self._has_sample or self._entries)
        is_standing_in = bool(self.earlier_calls or self._restored) or self.is_in_hidden_call
        return (
            self.best != "timed"
            or bool(self.shed or self.unreturned)
            or is_standing_in
            or is_unseen
        )

    @property
    def needs_samples(self) -> bool:
        return self.is_searching or self.depends_on_samples

    def set_shed(self, shed: Mapping[str, FunctionState], now: int) -> None:
        self._restore(self.shed.keys() - shed.keys(), now)
        self.shed = shed
        self.ever_shed.update(shed)
        unprobed = [name for name, state in shed.items() if state == "sampled"]
        self.ever_unprobed.update(unprobed)
        if any(map(is_progress, unprobed)):
            self.sees_progress_since, self.peeked_progress_at = None, now
        elif self.sees_progress_since is None:
            self.sees_progress_since = now

    def set_unreturned(self, names: Set[str], now: int) -> None:
        self._restore(self.unreturned - names, now)
        self.unreturned = names
        self._ever_unreturned |= names

    def note_gap(self, names: Set[str], until: int) -> None:
        """For a time, none of the functions had a probe."""
        self._has_gap_until = until
        self.note_missed(names, until)

    def note_missed(self, names: Set[str], until: int) -> None:
        """These functions may have been called while they had no probe."""
        self._restored |= names
        self._ever_unreturned |= names
        self.ever_unprobed |= names
        if self.sees_progress_since is not None:
            self.sees_progress_since = until

    def _restore(self, names: Set[str], now: int) -> None:
        self._restored |= names
        self._timed_since.update(dict.fromkeys(names, now))

    def note_peek(self, calls: Mapping[str, int], now: int) -> None:
        if self.sees_progress_since is None:
            has_progressed = any(count and is_progress(name) for name, count in calls.items())
            self.peeked_progress_at = now if has_progressed else None

    def has_news(self, entries: int) -> bool:
        return entries != self._entries or self.is_searching

    @property
    def is_in_doubt(self) -> bool:
        """Whether news may change what samples stand in for."""
        return self.is_searching or bool(self.earlier_calls or self._restored)

    def note_hits(self, entries: int, first_hit_at: int) -> None:
        if entries != self._entries:
            self._entries = entries
            self._restored.clear()
        self.started_at = self.started_at or first_hit_at or None

    def find_earlier_calls(
        self, threads: Mapping[int, ThreadSamples], entered: Mapping[str, bool], now: int
    ) -> None:
        """Before samples are credited. `entered`, read after them, says who called each function.

        A function that is in a sample, and whose probe has never fired, was entered before it.
        (Such a call is missed while another thread calls the same function.)
        So was some call, if probes have fired for the library's own calls and for no other.
        """
        self._has_sample |= any(thread.seen_seconds for thread in threads.values())
        if not self.is_searching:
            return
        for tid, thread in threads.items():
            if names := {name for name, _ in thread.calls} - entered.keys():
                self.earlier_calls |= names
                self._earlier_threads.add(tid)
        wait = _SEARCH_NS if self._has_sample else _FIRST_SAMPLE_WAIT_NS
        self.is_in_hidden_call = (
            bool(entered) and not any(entered.values()) and not self.earlier_calls
        )
        self.is_searching = now - self.attached_at < wait or self.is_in_hidden_call
        is_known = self._has_sample and not entered
        is_sampled_from_the_start = self.earlier_calls or self.best != "timed"
        if is_sampled_from_the_start or (
            self.started_at is None and (is_known or not self.is_searching)
        ):
            self.started_at = self.attached_at

    def release_finished_calls(
        self, threads: Mapping[int, ThreadSamples], entered: Set[str]
    ) -> None:
        """After samples are credited."""
        self.earlier_calls -= entered
        seen = [thread for thread in threads.values() if thread.seen_seconds]
        if seen:
            inside = {t.latest_call[0] for t in seen if t.in_call and t.latest_call}
            self._restored &= inside
            # A few samples may have missed the call's own thread.
            if self._earlier_threads <= {tid for tid in threads if threads[tid].seen_seconds}:
                self.earlier_calls &= inside
