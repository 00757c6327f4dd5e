"""How what was read from memory joins what the flight recorder knows."""

from dataclasses import replace

from mpitrace.capture.inspection.operations import Given
from mpitrace.capture.inspection.readings import Reading, Seen, with_reading
from mpitrace.profile.model import Call, Thread
from mpitrace.profile.operations import Communicator, Operation, as_runs
from mpitrace.profile.values import Location
from mpitrace.target.objects.library import Message
from support import profiles

SITE = Location("solver", 4900)
WAIT = Call("MPI_Waitall", SITE, seconds=8.0)
ROW = Communicator(key="context:7", name="row", members=((4, 3, 1),), handle=99)
RECORDED_ROW = Communicator(key="MPI_COMM_WORLD/1", made_by="MPI_Comm_split", handle=99)


def joined(call, *messages, read_at=98.0, **fields):
    rank = profiles.rank(threads=(Thread(1, call=call),), ended_at=100.0, **fields)
    requests = tuple(Given(message, is_request=True) for message in messages)
    seen = Seen(replace(call, operations=(), seconds=None), read_at, requests, has_all=True)
    return with_reading(rank, Reading({1: seen}, recorded={("communicator", 99): ROW}))


def recorded(*envelopes):
    requests = (Operation("MPI_X", kind, SITE, None, 0, peer, tag=5) for kind, peer in envelopes)
    return replace(WAIT, operations=tuple(requests), has_all_operations=True)


def states(call, *messages):
    rank = joined(call, *messages, communicators=(RECORDED_ROW,))
    operations = rank.threads[0].call.operations
    assert [replace(each, is_complete=None) for each in operations] == list(call.operations)
    return [each.is_complete for each in operations]


def test_the_recorders_communicator_keeps_its_key_and_gains_members():
    rank = joined(WAIT, Message("receive", ROW, 1, 5), communicators=(RECORDED_ROW,))
    assert rank.communicators == (replace(RECORDED_ROW, name="row", members=ROW.members),)
    assert rank.threads[0].call.operations[0].communicator == 0


def test_a_recorded_request_learns_whether_it_is_complete():
    call = recorded(("receive", 1), ("receive", 2), ("send", 1))
    read = [Message("other", is_complete=True), Message("receive", ROW, 2, 5, is_complete=False)]
    assert states(call, *read, Message("receive", is_complete=True)) == [True, False, True]


def test_requests_that_cannot_be_told_apart_stay_unknown():
    read = [Message("send", is_complete=True), Message("send", is_complete=False)]
    assert states(recorded(("send", 1), ("send", 2)), *read) == [None, None]


def test_a_call_that_began_after_the_reading_gets_nothing():
    rank = joined(WAIT, Message("receive", ROW, 1, 5), read_at=90.0)
    assert rank.threads[0].call == WAIT


def test_members_are_kept_in_their_order():
    assert as_runs([9, 7, 5, 0, 1, 4]) == ((9, 3, -2), (0, 2, 1), (4, 1, 1))
