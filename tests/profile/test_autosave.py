"""When a running job's profile is saved, and the thread that saves it."""

import itertools
import queue
import threading
import time

import pytest

from mpitrace.monitor.autosave import Autosaver, LocalSchedule, Schedule
from mpitrace.profile.model import Profile
from support.profiles import profile, rank

THREE_DAYS = 3 * 86400


def save_times(until, kind=Schedule):
    schedule, times = kind(0.0), [0.0]
    while times[-1] < until:
        times.append(schedule.due_at)
        schedule.advance(times[-1])
    return times


@pytest.mark.parametrize(("kind", "write_seconds"), [(Schedule, 2.0), (LocalSchedule, 0.8)])
def test_a_kill_at_any_time_loses_little_even_if_writes_are_slow(kind, write_seconds):
    for saved, following in itertools.pairwise(save_times(THREE_DAYS, kind)):
        killed = following + write_seconds
        assert killed - saved <= max(5, killed / 10) + 1e-9


def test_saves_get_rarer_and_nodes_do_not_save_together():
    assert len(save_times(THREE_DAYS)) < 250
    firsts = [save_times(1)[1] for _ in range(200)]
    assert max(firsts) - min(firsts) > 1.5


@pytest.fixture
def three_seconds_a_look(monkeypatch):
    clock = itertools.count(0, 3)
    monkeypatch.setattr(time, "monotonic", lambda: next(clock))


def test_a_write_that_hangs_delays_only_the_next_write(three_seconds_a_look):
    started, disk = queue.SimpleQueue(), threading.Event()
    saver = Autosaver(lambda saved: (started.put(saved), disk.wait()), pytest.fail)
    saver.poll(lambda: Profile(()))
    for number in range(3):
        saver.poll(lambda number=number: profile(rank(number)))
    disk.set()
    saver.close()
    saver.poll(lambda: profile(rank(7)))
    saver.close()
    assert [started.get().jobs[0].ranks[0].rank for _ in range(started.qsize())] == [0, 7]


def test_each_series_of_failures_is_told_once(three_seconds_a_look):
    divisors, complaints = iter([0, 0, 1, 0]), []
    saver = Autosaver(lambda _: 1 / next(divisors), complaints.append)
    for _ in range(4):
        saver.poll(lambda: profile(rank()))
        saver.close()
    assert [type(each) for each in complaints] == [ZeroDivisionError] * 2
