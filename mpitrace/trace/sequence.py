"""Puts the calls of all ranks in the order in which they ended, and keeps count of them."""

from dataclasses import dataclass, field

import numpy as np

from mpitrace.profile.trace import CALL, NO_CALLS, Batch, CallOutcome, Calls, Tally, Track

LONG_CALL_NS = 1_000_000_000

# numpy copies plain bytes many times faster than it copies records.
_ROW = np.dtype(f"V{CALL.itemsize}")
# A thread and the time of entry.
_CallKey = tuple[int, int]


@dataclass(slots=True)
class _State:
    number: int
    in_flight: Calls = field(default_factory=lambda: NO_CALLS)
    announced: set[_CallKey] = field(default_factory=set)


class Sequencer:
    def __init__(self) -> None:
        # A call's `track` is an index into these.
        self.tallies: list[Tally] = []
        self._states: dict[Track, _State] = {}
        self._held: list[Calls] = []

    @property
    def held_calls(self) -> int:
        return sum(map(len, self._held))

    def add(self, batch: Batch) -> None:
        if batch.track not in self._states:
            self._states[batch.track] = _State(len(self.tallies))
            self.tallies.append(Tally(batch.track))
        state = self._states[batch.track]
        tally = self.tallies[state.number]
        cut_off = _follow_calls_in_flight(state, batch)
        tally.calls += len(batch.calls) + len(cut_off)
        tally.errors += _count_errors(batch)
        tally.untimed += int(np.count_nonzero(batch.calls["outcome"] == CallOutcome.UNTIMED))
        tally.unfinished += len(state.in_flight) if batch.is_last else 0
        tally.lost += batch.lost
        losses = [(batch.until, batch.until, batch.lost, 0, 0, 0, CallOutcome.LOST)] * (
            batch.lost > 0
        )
        waits = NO_CALLS if batch.is_last else _newly_long(state)
        for calls in (batch.calls, cut_off, waits, np.array(losses, CALL)):
            if len(calls):
                calls["track"] = state.number
                self._held.append(calls)

    def release(self, before: int) -> Calls:
        """The calls that ended before that time, in order."""
        held = np.concatenate([calls.view(_ROW) for calls in (NO_CALLS, *self._held)])
        ends = np.ascontiguousarray(held.view(CALL)["ended_at"])
        due = np.flatnonzero(ends <= before)
        self._held = [held.compress(ends > before).view(CALL)] if len(due) < len(held) else []
        return held.take(due[np.argsort(ends[due], kind="stable")]).view(CALL)


def _keys(calls: Calls) -> list[_CallKey]:
    return list(zip(calls["tid"].tolist(), calls["entered_at"].tolist(), strict=True))


def _without(calls: Calls, keys: list[_CallKey]) -> Calls:
    unwanted = set(keys)
    return calls.compress(np.array([key not in unwanted for key in _keys(calls)], bool))


def _follow_calls_in_flight(state: _State, batch: Batch) -> Calls:
    """Returns those that will get no other record."""
    gone = NO_CALLS
    if batch.in_flight is not None:
        earlier = state.in_flight.compress(state.in_flight["outcome"] == CallOutcome.EARLIER)
        gone, state.in_flight = _without(earlier, _keys(batch.in_flight)), batch.in_flight
    if len(state.in_flight) and len(batch.calls):
        alike = np.isin(batch.calls["entered_at"], state.in_flight["entered_at"])
        state.in_flight = _without(state.in_flight, _keys(batch.calls.compress(alike)))
    return np.concatenate([gone, state.in_flight]) if batch.is_last else gone


def _newly_long(state: _State) -> Calls:
    calls = state.in_flight
    long = calls.compress(calls["ended_at"] - calls["entered_at"] >= LONG_CALL_NS)
    new = _without(long, list(state.announced))
    state.announced = set(_keys(long))
    new["outcome"] = CallOutcome.WAITING
    return new


def _count_errors(batch: Batch) -> int:
    sites = batch.calls["site"][batch.calls["result"] != 0]
    counts = np.bincount(sites)
    failing = np.flatnonzero(counts)
    return sum(int(counts[site]) for site in failing if batch.track.sites[site].has_error_code)
