"""The accounting, on records written by a model of one thread."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpitrace.capture.callers import Caller
from mpitrace.capture.history import History
from mpitrace.capture.ledger import Ledger, Reading
from mpitrace.capture.records import RECORD, SITE
from mpitrace.profile.coverage import Coverage
from mpitrace.profile.ending import Ending
from mpitrace.profile.model import Rank
from mpitrace.profile.values import Location

THREAD = RECORD.structures["mpitrace_thread"]
NAMES = [
    "MPI_Send",
    "MPI_Iprobe",
    "MPI_Barrier",
    "MPI_Init",
    "MPI_Finalize",
    "MPI_Session_finalize",
]
SEND, IPROBE, BARRIER, INIT, FINALIZE, SESSION_FINALIZE = range(6)
UNCERTAIN, LIBRARY, SECOND = 8, 9, 10**9


class Thread:
    def __init__(self, patterns=()):
        self.now, self.sites, self.record = SECOND, {}, np.zeros(1, THREAD)
        self.ledger = Ledger(
            Rank(0, "n01", 1, "bpf", Coverage(), 0.0, 0.0, 0.0),
            NAMES,
            lambda at, _: None if at == LIBRARY else Caller(Location("app", at), at != UNCERTAIN),
            patterns,
            unix_offset=0.0,
        )

    def enter(self, function, address=1):
        site = self.sites.setdefault((function, address), np.zeros(1, SITE))
        site["function"], site["return_address"], site["last_seen"] = function, address, self.now
        site["calls"] += 1
        self.record["frames"][0, self.record["depth"][0]] = (0, address, self.now, function, 0)
        self.record["depth"] += 1

    def leave(self):
        self.record["depth"] -= 1
        depth = self.record["depth"][0]
        _, address, entered_at, function, _ = self.record["frames"][0, depth].item()
        site, duration = self.sites[function, address], self.now - entered_at
        site["last_seen"] = self.now
        site["total_ns"] += duration
        site["min_ns"] = min(site["min_ns"][0] or duration, duration)
        site["max_ns"] = max(site["max_ns"][0], duration)
        site["histogram"][0, duration.bit_length() - 1] += 1
        self.record["mpi_ns"] += duration * bool(depth == 0 and function < INIT)

    def call(self, function, duration, address=1):
        self.enter(function, address)
        self.now += duration
        self.leave()

    def read(self, **options):
        sites = np.concatenate([np.zeros(0, SITE), *self.sites.values()])
        return self.ledger.update(Reading(sites, self.record, SECOND, self.now, **options))


durations = st.integers(1, SECOND)
steps = st.tuples(st.sampled_from([SEND, IPROBE, BARRIER]), st.integers(1, 3), durations, durations)


@settings(derandomize=True, max_examples=50, deadline=None)
@given(st.lists(steps, max_size=25))
def test_totals_are_right_at_every_moment_and_never_go_down(calls):
    thread, history, mpi_ns, observed_ns, expected = Thread(), History(), 0, 0, {}
    thread.call(INIT, SECOND)
    for function, address, inside, outside in calls:
        thread.enter(function, address)
        thread.call(BARRIER, inside, LIBRARY)
        mpi_ns, observed_ns = mpi_ns + inside, observed_ns + inside
        during = thread.read()
        assert during.current_call.function == NAMES[function]
        assert during.mpi_seconds == pytest.approx(mpi_ns / 1e9)
        thread.leave()
        thread.now += outside
        observed_ns += outside
        expected[NAMES[function]] = expected.get(NAMES[function], 0) + 1
        history.add(thread.read())
    thread.call(FINALIZE, SECOND)
    thread.now += SECOND

    rank = thread.read(has_ended=True)
    assert rank.state == "finalized" and rank.mpi_seconds_exact
    assert rank.mpi_seconds == pytest.approx(mpi_ns / 1e9)
    assert rank.observed_seconds == pytest.approx(observed_ns / 1e9, abs=1e-9)
    calls_by_name = {name: stats.calls for name, stats in rank.functions.items()}
    assert calls_by_name == {**expected, "MPI_Init": 1, "MPI_Finalize": 1}
    for stats in rank.functions.values():
        assert (
            sum(n for _, n in stats.histogram) == sum(s.calls for s in stats.sites) == stats.calls
        )
    totals = [checkpoint.mpi_seconds for checkpoint in history.add(rank)]
    assert totals == sorted(totals)


def test_a_lost_return_makes_the_time_inexact_and_does_not_lower_it():
    thread = Thread()
    thread.enter(SEND)
    thread.now += SECOND
    assert thread.read().functions["MPI_Send"].seconds == 1
    thread.record["depth"] = 0
    thread.read()
    send = thread.read().functions["MPI_Send"]
    assert (send.calls, send.calls_exact, send.seconds, send.seconds_exact) == (1, True, 1, False)


def test_polling_is_not_progress():
    thread = Thread()
    thread.call(SEND, SECOND)
    thread.call(IPROBE, 3 * SECOND)
    rank = thread.read()
    assert (rank.last_progress_at, rank.stalled_seconds) == (2, 3)


def test_a_full_table_makes_the_counts_inexact():
    thread = Thread()
    thread.call(SEND, SECOND)
    rank = thread.read(dropped=1)
    assert rank.dropped_records == 1 and not rank.functions["MPI_Send"].calls_exact


def test_history_is_bounded_and_spans_the_whole_run():
    thread, history = Thread(), History()
    for _ in range(1000):
        thread.call(SEND, SECOND)
        checkpoints = history.add(thread.read())
    assert 30 <= len(checkpoints) <= 65
    assert (checkpoints[0].mpi_seconds, checkpoints[-1].mpi_seconds) == (0, 1000)


def test_a_session_that_ends_does_not_end_the_rank():
    thread = Thread()
    thread.call(SESSION_FINALIZE, SECOND)
    thread.now += 5 * SECOND
    rank = thread.read()
    assert (rank.state, rank.observed_seconds) == ("running", 5)
    assert thread.read(has_ended=True).state == "finalized"


def test_the_rank_says_what_was_watched():
    assert Thread(["MPI_S*"]).read().coverage.patterns == ("MPI_S*",)
    assert (Thread().read().coverage.has_gaps, Thread().read(dropped=1).coverage.has_gaps) == (
        False,
        True,
    )


def test_dropped_calls_leave_a_lower_bound_and_an_uncertain_caller_does_not():
    thread = Thread()
    thread.call(SEND, 10)
    thread.call(BARRIER, 10, UNCERTAIN)
    assert thread.read().functions["MPI_Barrier"].calls_accuracy == "estimated"
    functions = thread.read(dropped=1).functions
    assert functions["MPI_Send"].calls_lower_bound
    assert not functions["MPI_Barrier"].calls_lower_bound


def test_each_call_in_flight_has_its_age_beside_the_longest_completed_call():
    thread = Thread()
    thread.call(SEND, SECOND)
    thread.enter(BARRIER)
    thread.enter(SEND)
    thread.now += 5 * SECOND
    stats = thread.read().functions["MPI_Send"]
    for figures in (stats, stats.sites[0]):
        assert (figures.max_seconds, figures.in_flight_seconds) == (1.0, 5.0)


def test_each_thread_has_its_call_and_the_oldest_is_the_ranks():
    thread = Thread()
    thread.enter(BARRIER)
    first, thread.record = thread.record, np.zeros(1, THREAD)
    thread.now += SECOND
    thread.enter(SEND)
    thread.record = np.concatenate([thread.record, first, np.zeros(1, THREAD)])
    thread.record["tid"] = 11, 12, 13
    rank = thread.read()
    calls = {each.id: (each.call.function, each.call.seconds) for each in rank.threads}
    assert calls == {11: ("MPI_Send", 0.0), 12: ("MPI_Barrier", 1.0)}
    assert rank.current_call == rank.threads[1].call


def test_the_ending_has_the_time_and_the_place():
    def ending(function, returns):
        thread = Thread()
        thread.enter(function, address=5)
        thread.now += SECOND
        assert thread.read().ending is None
        if returns:
            thread.leave()
        return thread.read(has_ended=True).ending

    assert ending(FINALIZE, returns=True) == Ending("finalized", 2.0, Location("app", 5))
    assert ending(SEND, returns=False) == Ending("unknown", 2.0, Location("app", 5))
    assert ending(SEND, returns=True) == Ending("unknown", 2.0, None)
