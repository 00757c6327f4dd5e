"""Which of a rank's threads stands for the rank."""

from dataclasses import replace

import pytest

from mpitrace.capture.inspection import blocking
from mpitrace.capture.inspection.snapshots import representative_thread
from mpitrace.profile.model import Call
from mpitrace.profile.values import Location
from mpitrace.stacks.reader import Syscall, ThreadStack

NUMBERS = {name: number for number, name in blocking._NAMES.items()}


def sleeping(tid, system_call, function):
    frames = Location(function=function), Location(function="work")
    call = Syscall(NUMBERS[system_call], (0,) * 6)
    return ThreadStack(tid, "S", frames, True, None, True, 1, call, 0.0)


@pytest.mark.parametrize(
    ("main_is_in", "helper_is_in", "representative"),
    [
        ("pthread_mutex_lock", "clock_nanosleep", 1),
        ("pthread_mutex_lock", "read", 1),
        ("pthread_join", "clock_nanosleep", 2),
    ],
)
def test_a_heartbeat_does_not_hide_a_lock(main_is_in, helper_is_in, representative):
    threads = sleeping(1, "futex", main_is_in), sleeping(2, helper_is_in, helper_is_in)
    assert representative_thread(threads).tid == representative


@pytest.mark.parametrize(
    ("main_is_in", "helper_is_in", "representative"),
    [
        ("pthread_mutex_lock", "MPI_Recv", 1),
        ("pthread_mutex_lock", "MPI_Allreduce", 2),
        ("pthread_join", "MPI_Recv", 2),
    ],
)
def test_a_listener_does_not_hide_a_lock(main_is_in, helper_is_in, representative):
    calling = {"call": Call(helper_is_in, Location()), "outside_mpi": False}
    helper = replace(sleeping(2, "poll", "poll"), **calling)
    assert representative_thread([sleeping(1, "futex", main_is_in), helper]).tid == representative
