"""No look at a process changes its system calls."""

import signal
import sys

import pytest
from sample.common import PROGRAMS, without_perf

from support.programs import build
from support.requirements import require_root


@pytest.mark.parametrize("perf", ["allowed", "refused"])
def test_calls_that_a_stop_would_change_are_seen_and_left_alone(perf, launch, start):
    require_root()
    job = launch(None, build(None, PROGRAMS / "fragile_calls.c", flags=["-O0"]), ranks=1)
    job.wait_at("ready")
    job.release()
    prefix = without_perf() if perf == "refused" else []
    seen = start([*prefix, sys.executable, PROGRAMS / "look_often.py", job.pid]).wait().stdout
    job.send_signal(signal.SIGUSR1)
    job.wait(0)
    waits = {"read_socket", "read_terminal", "await_event", "await_signal"}
    assert waits | {"repeat_timed", "repeat_transfer"} <= set(seen.split())
