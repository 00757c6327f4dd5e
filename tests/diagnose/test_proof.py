"""When `diagnose -- COMMAND` may end its job, on made-up profiles."""

import pytest
from diagnose.test_rules import MAIN, outcome, stalled

from mpitrace.monitor.hang_policy import proofs_of
from mpitrace.profile.model import Call, FunctionStats, Profile, Transfer
from support.profiles import changed, job, profile


def recorded(number, function=None, before=(), waits_for=(), init="MPI_Init", **seen):
    """A rank that has stood for an hour, after the calls `before`."""
    calls = [init, *before, *filter(None, [function])]
    return changed(
        stalled(number, function, seconds=3600.0, **seen),
        backend="native",
        functions={name: FunctionStats(calls.count(name), 0.0) for name in calls},
        current_call=function and Call(function, MAIN, 3600.0, waits_for=waits_for),
    )


def is_ended(*ranks, **fields):
    return bool(proofs_of(profile(*ranks, **fields), {}))


@pytest.mark.parametrize(
    "seen",
    [
        {"system_call": "read", "file": "FIFO input"},
        {"system_call": "futex"},
        {"system_call": "wait4", "child": "sleep"},
        {"system_call": "poll", "timeout": "set"},
        {"state": "stopped"},
        {"state": "debugged"},
        {"state": "running", "fingerprint": 7, "changing": ["cpu_seconds"]},
        {"function": "MPI_Test"},
        {"function": "MPI_File_write_all"},
        {"function": "MPI_Recv", "active_threads": 1},
        {"function": "MPI_Recv", "moving_data": True},
        {"function": "MPI_Recv", "before": ["MPI_Comm_spawn"]},
        {"function": "MPI_Wait", "before": ["MPI_Iallreduce"]},
    ],
    ids=str,
)
def test_no_length_of_time_makes_these_a_proof(seen):
    assert is_ended(recorded(0, "MPI_Recv"), recorded(1, "MPI_Barrier"))
    assert not is_ended(recorded(0, **seen), recorded(1, "MPI_Barrier"))


def test_a_collective_is_stuck_only_if_a_member_is_known_not_to_have_come():
    reducing = recorded(0, "MPI_Allreduce")
    assert is_ended(reducing, recorded(1, "MPI_Barrier"))
    assert not is_ended(reducing, recorded(1, "MPI_Barrier", before=["MPI_Allreduce"]))
    assert not is_ended(reducing, recorded(1, "MPI_Barrier", before=["MPI_Comm_split"]))
    assert not is_ended(reducing, changed(recorded(1, "MPI_Barrier"), backend="bpf"))


def test_a_send_and_a_receive_need_their_arguments():
    def pair(*tags):
        sent = tuple(Transfer("send", 1, tag) for tag in tags[:1])
        awaited = tuple(Transfer("receive", 0, tag) for tag in tags[1:])
        return recorded(0, "MPI_Ssend", waits_for=sent), recorded(1, "MPI_Recv", waits_for=awaited)

    assert [is_ended(*pair(*tags)) for tags in ((), (7, 7), (7, 6))] == [False, False, True]


@pytest.mark.parametrize("earlier", ["Isend", "Send", "Bsend", "Sendrecv", "Start"])
@pytest.mark.parametrize("function", ["Recv", "Barrier", "Finalize", "cycle"])
def test_what_was_begun_earlier_may_still_be_under_way(earlier, function):
    def ranks(*before):
        if function != "cycle":
            return recorded(0, f"MPI_{function}", before), recorded(1, "MPI_Recv")
        return [recorded(n, "MPI_Recv", before, (Transfer("receive", 1 - n, 0),)) for n in (0, 1)]

    assert is_ended(*ranks())
    assert not is_ended(*ranks(f"MPI_{earlier}"))
    for unseen in ({"from_start": False}, {"has_gaps": True}, {"patterns": ("MPI_[IRBF]*",)}):
        assert not is_ended(*(changed(each, **unseen) for each in ranks()))


@pytest.mark.parametrize("function", ["MPI_Recv", "MPI_Send"])
def test_plain_messages_that_have_all_arrived_are_not_under_way(function):
    sender = recorded(0, function, ["MPI_Send"] * 3)
    assert is_ended(sender, recorded(1, function, ["MPI_Recv"] * 3))
    assert not is_ended(sender, recorded(1, function, ["MPI_Recv"] * 2))
    assert not is_ended(sender, recorded(1, function, ["MPI_Recv"] * 3 + ["MPI_Irecv"]))


def test_a_send_may_be_matched_by_an_earlier_receive():
    for known in (False, True):
        sends = [(Transfer("send", 1 - n, 0),) * known for n in (0, 1)]
        for before in ([], ["MPI_Irecv"]):
            ranks = (recorded(n, "MPI_Send", before, sends[n]) for n in (0, 1))
            assert is_ended(*ranks) == (not before)


def test_earlier_messages_do_not_hide_a_missing_member_or_a_wrong_tag():
    earlier = ["MPI_Isend", "MPI_Irecv"]
    assert is_ended(recorded(0, "MPI_Allreduce", earlier), recorded(1, "MPI_Finalize", earlier))
    halos = [(Transfer("send", 1 - n, 7), Transfer("receive", 1 - n, 6)) for n in (0, 1)]
    assert is_ended(*(recorded(n, "MPI_Waitall", earlier, halos[n]) for n in (0, 1)))


def test_other_ranks_and_jobs_may_finish_their_work():
    cycle = [recorded(n, "MPI_Recv", waits_for=(Transfer("receive", 1 - n, 0),)) for n in (0, 1)]
    working = recorded(2, state="running", changing=["cpu_seconds", "fingerprint"])
    assert is_ended(*cycle, recorded(2, "MPI_Barrier"))
    assert not is_ended(*cycle, working)
    assert not is_ended(*cycle, size=4)
    assert not proofs_of(Profile((job(*cycle), job(working, launch="2.0"))), {})


def test_a_hang_without_proof_is_announced_once(capsys):
    ranks = recorded(0, "MPI_Allreduce", before=["MPI_Comm_split"]), recorded(1, "MPI_Barrier")
    announced = {}
    for _ in range(3):
        assert not proofs_of(Profile((job(*ranks, launch="announced"),)), announced)
    assert capsys.readouterr().err.count("it looks like collective_mismatch") == 1


def test_a_timed_wait_is_no_hang_wherever_it_is():
    waiting = recorded(1, "MPI_Recv")
    for timed in (
        recorded(0, system_call="nanosleep", sleep_seconds=86400.0),
        recorded(0, system_call="read", timeout="unknown"),
        recorded(0, system_call="poll", timeout="set", changing=["polls"]),
        recorded(0, "MPI_Recv", init="MPI_Init_thread", timeout="thread", active_threads=1),
    ):
        assert outcome(timed, waiting)[0] == "inconclusive"
    heartbeat = recorded(0, "MPI_Recv", timeout="thread", active_threads=1)
    assert outcome(heartbeat, waiting)[0] == "hung"
