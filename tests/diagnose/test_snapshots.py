"""What one stack says of whether a rank is at work inside MPI."""

import pytest

from mpitrace.capture.inspection.snapshots import _is_moving_data
from mpitrace.profile.values import Location
from mpitrace.stacks.reader import ThreadStack


@pytest.mark.parametrize(
    ("caller", "is_moving"), [("mca_btl_vader.so", True), ("libevent_core-2.1.so.7", False)]
)
def test_a_copy_by_the_event_loop_moves_no_message(caller, is_moving):
    frames = Location("libc.so.6", 16, "memcpy"), Location(caller, 32)
    thread = ThreadStack(1, "R", frames, True, None, False, None, None, 0.0)
    assert _is_moving_data(thread) == is_moving
