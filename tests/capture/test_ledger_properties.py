"""The accounting, on any interleaving of several threads, some of whose calls never return."""

from collections import Counter

import numpy as np
import pytest
from capture.test_ledger import BARRIER, IPROBE, NAMES, SECOND, SEND, Thread
from hypothesis import given
from hypothesis import strategies as st

from mpitrace.capture.ledger import Reading
from mpitrace.capture.records import SITE
from support.strategies import seeded

THREADS = 3
# A thread that is in a call leaves it, or loses it as by longjmp. Any other makes the call.
steps = st.lists(
    st.tuples(
        st.integers(0, THREADS - 1),
        st.sampled_from([SEND, IPROBE, BARRIER]),
        st.integers(1, 2),
        st.integers(1, SECOND),
        st.sampled_from([False] * 7 + [True]),
    ),
    max_size=30,
)


class Rank:
    """Keeps the true figures beside the records."""

    def __init__(self):
        self.threads = [Thread() for _ in range(THREADS)]
        self.now, self.inside, self.lost = SECOND, {}, set()
        self.calls, self.function_ns, self.thread_ns = Counter(), Counter(), Counter()

    def step(self, number, function, address, pause, is_lost):
        thread = self.threads[number]
        thread.now = self.now
        if number not in self.inside:
            thread.enter(function, address)
            self.inside[number] = NAMES[function]
            self.calls[NAMES[function]] += 1
        elif is_lost:
            thread.record["depth"] = 0
            self.lost.add(self.inside.pop(number))
        else:
            self.inside.pop(number)
            thread.leave()
        self.now += pause
        for number, name in self.inside.items():
            self.function_ns[name] += pause
            self.thread_ns[number] += pause

    def read(self, order=1, **options):
        threads = self.threads[::order]
        sites = np.concatenate([np.zeros(0, SITE), *(s for t in threads for s in t.sites.values())])
        records = np.concatenate([thread.record for thread in threads])
        return threads[0].ledger.update(Reading(sites, records, SECOND, self.now, **options))


@seeded
@given(steps)
def test_counts_are_exact_no_total_goes_down_and_mpi_time_fits_in_the_observed(steps):
    rank = Rank()
    before = rank.read()
    for step in steps:
        rank.step(*step)
        now = rank.read()
        assert {name: stats.calls for name, stats in now.functions.items()} == rank.calls
        assert before.mpi_seconds <= now.mpi_seconds <= now.observed_seconds
        assert now.observed_seconds == pytest.approx((rank.now - SECOND) / 1e9)
        for name, stats in before.functions.items():
            assert stats.seconds <= now.functions[name].seconds
        assert (now.current_call is None) == (not rank.inside)
        before = now


@seeded
@given(steps)
def test_a_time_is_true_or_is_marked_and_too_low_whichever_thread_is_read_first(steps):
    rank = Rank()
    for step in steps:
        rank.step(*step)
    figures = rank.read(has_ended=True)
    for name, stats in figures.functions.items():
        assert stats.seconds_exact == (name not in rank.lost)
        true_seconds = pytest.approx(rank.function_ns[name] / 1e9)
        assert stats.seconds == true_seconds or (
            name in rank.lost and stats.seconds < true_seconds.expected
        )
        assert rank.read(order=-1, has_ended=True).functions[name].seconds == stats.seconds
    assert figures.mpi_seconds_exact == (not rank.lost)
    if not rank.lost:
        busiest_ns = max(rank.thread_ns.values(), default=0)
        assert figures.mpi_seconds == pytest.approx(busiest_ns / 1e9)
