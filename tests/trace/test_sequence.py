"""The order of calls across ranks, and their times, where real jobs cannot choose the case."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from mpitrace.profile.trace import CALL, END_OF_TIME, Batch, CallOutcome, Site, Track
from mpitrace.profile.values import Location
from mpitrace.trace import spool_clock
from mpitrace.trace.sequence import Sequencer


def track(rank):
    sites = [Site("MPI_Recv", Location(), has_error_code=True)]
    return Track("launch", rank, 3, "host", 100 + rank, "solver", "native", sites)


def calls(*spans, tid=1, outcome=CallOutcome.RETURNED):
    return np.array([(start, end, 0, 0, 0, tid, outcome) for start, end in spans], CALL)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 2), st.lists(st.integers(1, 99), min_size=1))))
def test_calls_come_out_once_and_in_order_however_they_come_in(turns):
    tracks, clocks = [track(rank) for rank in range(3)], [0, 0, 0]
    sequencer, given_in, released = Sequencer(), [], []
    for rank, steps in turns:
        ends = (clocks[rank] + np.cumsum(steps)).tolist()
        clocks[rank] = ends[-1]
        given_in += [(end, rank) for end in ends]
        sequencer.add(Batch(tracks[rank], ends[-1], calls(*((end - 1, end) for end in ends))))
        released += sequencer.release(min(clocks))[["ended_at", "track"]].tolist()
        assert len(released) == sum(end <= min(clocks) for end, _ in given_in)
    released += sequencer.release(END_OF_TIME)[["ended_at", "track"]].tolist()
    found = [(end, sequencer.tallies[number].track.rank) for end, number in released]
    assert sorted(found) == sorted(given_in)
    assert [end for end, _ in found] == sorted(end for end, _ in found)


def test_a_call_that_returns_after_the_last_look_is_not_unfinished():
    rank, sequencer = track(0), Sequencer()
    look = np.concatenate(
        [calls((5, 9), tid=tid, outcome=CallOutcome.UNFINISHED) for tid in (1, 2)]
    )
    sequencer.add(Batch(rank, 9, in_flight=look))
    sequencer.add(Batch(rank, 12, calls((5, 11), tid=1), is_last=True))
    found = sequencer.release(END_OF_TIME)[["tid", "outcome"]].tolist()
    assert found == [(2, CallOutcome.UNFINISHED), (1, CallOutcome.RETURNED)]
    assert (sequencer.tallies[0].calls, sequencer.tallies[0].unfinished) == (2, 1)


def test_times_follow_a_drifting_clock_and_an_old_call_keeps_its_own(monkeypatch):
    monkeypatch.setattr(spool_clock, "_KEPT_MOMENTS", 32)
    started, unix = 2**63 + 5, 1_800_000_000 * 10**9

    def true_ns(ticks):
        # The rate wanders by 100 parts in a million.
        return unix + ticks // 2 + round(1e6 * np.sin(ticks / 2e10))

    clock = spool_clock.Clock(started, 0.5, started, unix)
    entered = np.array([started + 7_200_000_123], np.uint64)
    answers = set()
    for ticks in range(500_000_000, 100_000_000_000, 500_000_000):
        clock.note(started + ticks, true_ns(ticks))
        clock.forget_old(entered)
        recent = ticks - 250_000_000
        [found] = clock.unix_ns(np.array([started + recent], np.uint64))
        assert abs(found - true_ns(recent)) < 100
        if ticks > 7_200_000_123:
            answers.add(int(clock.unix_ns(entered)[0]))
    assert len(answers) == 1
    assert len(clock._ticks) <= 64
