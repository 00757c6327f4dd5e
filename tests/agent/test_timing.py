"""When the agent wakes, reads and forgets."""

import subprocess
import sys
import time
from types import SimpleNamespace

import pytest

from mpitrace.agent.events import ProcessEvents
from mpitrace.agent.launches import Launches
from mpitrace.agent.readings import Readings
from mpitrace.capture.processes import MAX_RANKS
from mpitrace.profile.model import Profile
from support.processes import run, wait_until
from support.requirements import require_root


def test_the_kernel_reports_an_exec(cleanup):
    require_root()
    events = ProcessEvents()
    cleanup.callback(events.close)

    def is_reported():
        # A busy machine's other events may crowd one out.
        with subprocess.Popen(["true"]) as process:
            process.wait()
            return process.pid in events.wait(1)

    wait_until(is_reported, "the event")


def test_a_private_network_has_no_events_and_no_complaint():
    require_root()
    script = "from mpitrace.agent.events import ProcessEvents as E; print(E().are_available)"
    result = run(["unshare", "--net", sys.executable, "-c", script])
    assert (result.stdout, result.stderr) == ("False\n", "")


def rank_of(launch):
    return SimpleNamespace(identity=SimpleNamespace(launch=launch), uid=7)


def test_a_finished_launch_stays_its_time_unless_it_is_in_the_way():
    launches = Launches(keep_seconds=60, room=2)
    for name in "ab":
        launches.admit(rank_of(name))
    assert launches.finish([rank_of("b")], now=10) == {"a": 7}
    assert launches.finish([], now=20) == {"b": 7}
    assert launches.expire(now=30, scraped_at=25) == []
    launches.admit(rank_of("c"))
    assert launches.expire(now=30, scraped_at=5) == [], "its last figures were never scraped"
    assert launches.expire(now=30, scraped_at=25) == ["a"]
    assert launches.expire(now=79, scraped_at=75) == []
    assert launches.expire(now=81, scraped_at=75) == ["b"]


def test_ended_ranks_are_bounded_even_if_nobody_scrapes():
    launches = Launches(keep_seconds=3600, room=100)
    admitted = [launches.admit(rank_of("endless")) for _ in range(MAX_RANKS + 5)]
    assert sum(admitted) == MAX_RANKS
    launches.finish([], now=1)
    launches.admit(rank_of("next"))
    launches.finish([], now=2)
    assert launches.expire(now=3, scraped_at=0) == ["endless"]


@pytest.mark.parametrize("offsets", [[0], [0, 4]], ids=["one server", "two servers"])
def test_a_slow_reading_is_taken_just_before_each_scrape(monkeypatch, offsets):
    node = SimpleNamespace(now=0.0, work=0.0, read_at=[-99.0], profile=None)
    monkeypatch.setattr(time, "thread_time", lambda: node.work)

    def snapshot(max_age):
        if node.now - node.read_at[-1] > max_age:
            node.read_at.append(node.now)
            node.work, node.profile = node.work + 0.1, Profile(())
        return node.profile

    readings, ages = Readings(snapshot, lambda: node.now), []
    for step in range(600):
        node.now = step / 4
        if node.now % 15 in offsets:
            readings.for_scrape()
            ages.append(node.now - node.read_at[-1])
        readings.tick()
    assert set(ages[3:]) == {1.0}
    assert len(node.read_at) <= len(ages) + 3
