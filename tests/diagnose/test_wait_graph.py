"""The cause of a hang, from the calls' arguments, on made-up profiles."""

import json
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpitrace.analysis.diagnose import diagnose
from mpitrace.monitor.hang_policy import proofs_of
from mpitrace.output.findings.job import evidence
from mpitrace.output.findings.phrases import words
from mpitrace.output.verdict import verdict_json, verdict_text
from mpitrace.profile.inspection import Holder
from mpitrace.profile.model import FunctionStats, PythonException
from mpitrace.profile.values import Stack
from support.hangs import (
    END,
    collective,
    irecv,
    isend,
    late,
    line,
    lock,
    part,
    plain,
    receive,
    recorded,
    send,
    with_listener,
    world,
)
from support.profiles import AWKWARD_TEXT, changed, profile
from support.strategies import seeded

SUM, BARRIER = collective("Allreduce"), collective("Barrier", at=31)
FINALIZE, WAITALL = plain("Finalize", at=90), plain("Waitall")


def job(*scripts, extra=()):
    """Each script is a rank's calls, or those and the options of `recorded`."""
    communicators = (world(len(scripts)), *extra)
    pairs = (each if isinstance(each, tuple) else (each, {}) for each in scripts)
    return [recorded(n, communicators, *calls, **rest) for n, (calls, rest) in enumerate(pairs)]


def waitall(*requests, before=(), function=WAITALL):
    return [*before, function], {"awaits": requests}


def outside(*calls, **seen):
    return list(calls), {"is_inside": False, **seen}


def cause(ranks, **fields):
    return diagnose(profile(*ranks, **fields)).jobs[0].findings[0]


def gist(ranks, **fields):
    found = cause(ranks, **fields)
    return found.verdict, found.kind, found.culprit_numbers


def text(ranks, **fields):
    return "\n".join(verdict_text(diagnose(profile(*ranks, **fields)), 200))


def is_ended(ranks, **fields):
    return bool(proofs_of(profile(*ranks, **fields), {}))


def halo(number, size, tag):
    peers = (number - 1) % size, (number + 1) % size
    return [*(irecv(peer, tag) for peer in peers), *(isend(peer, tag) for peer in peers)]


def drifted(size):
    """Rank 0 skips tag 2. The others get as far as their neighbours let them."""

    def script(number):
        reached = 3 if number == 0 else 1 + min(number, size - number)
        tags = [1] if number == 0 else range(1, reached)
        before = [call for tag in tags for call in (*halo(number, size, tag), WAITALL)]
        return waitall(*halo(number, size, reached), before=before)

    return job(*map(script, range(size)))


def test_a_tag_that_moved_on_is_named_with_both_sides():
    ranks = drifted(6)
    found = cause(ranks)
    assert (found.kind, found.culprit_numbers, found.confidence) == ("tag_mismatch", [0, 1], "high")
    assert words(found).summary == "rank 0 sends tag 3 to rank 1, which expects tag 2"
    assert dict(evidence(found))["Sender"] == (
        "rank 0 in MPI_Waitall: send to rank 1, tag 3, on MPI_COMM_WORLD, in main (solver.c:11)"
    )
    assert "their tags agreed up to tag 1" in text(ranks) and is_ended(ranks)


def test_an_eager_send_that_nobody_took_is_a_near_miss():
    ranks = job([send(1, 7), send(1, 8), FINALIZE], [receive(0, 7), receive(0, 7)])
    assert gist(ranks) == ("hung", "tag_mismatch", [0, 1])
    assert "rank 0 called MPI_Send: send to rank 1, tag 8" in text(ranks)
    assert gist(map(late, ranks)) == ("hung", "unmatched_message", [0, 1])
    arrived = replace(late(ranks[1]), unexpected=(send(0, 8),))
    assert gist([late(ranks[0]), arrived]) == ("hung", "tag_mismatch", [0, 1])


def test_a_message_on_another_communicator_is_named_by_its_origin():
    twin = part("dup", 0, 1, made_by="MPI_Comm_dup", made_at=line(5))
    ranks = job([send(1, on=1), BARRIER], [receive(0)], extra=[twin])
    assert gist(ranks) == ("hung", "argument_mismatch", [0, 1])
    assert words(cause(ranks)).summary == (
        "rank 0 sends to rank 1 on the communicator made at solver.c:5, "
        "but it receives on MPI_COMM_WORLD"
    )


def test_a_peer_is_wrong_only_if_its_line_had_another():
    def ranks(*first):
        return job([*first, send(2), BARRIER], [receive(0)] * (len(first) + 1), [BARRIER])

    assert gist(ranks(send(1))) == ("hung", "argument_mismatch", [0, 1])
    assert gist(ranks()) == ("hung", "unmatched_message", [0, 1])


@pytest.mark.parametrize("view", [lambda rank: rank, late], ids=["run", "late"])
def test_the_rank_that_a_collective_lacks_is_not_accused_alone(view):
    gather = [collective("Allgather")]
    ranks = list(map(view, job(gather, gather, gather, [receive(0)])))
    assert gist(ranks) == ("hung", "unmatched_message", [0, 3])
    assert words(cause(ranks)).summary == (
        "ranks 0-2 wait in MPI_Allgather on MPI_COMM_WORLD for rank 3, "
        "which waits for a message from rank 0"
    )


def test_a_chain_of_victims_leads_to_its_two_ends():
    ranks = job([FINALIZE], *([receive(number)] for number in range(5)))
    assert gist(ranks) == ("hung", "unmatched_message", [0, 1]) and is_ended(ranks)


def test_a_skipped_collective_is_counted_and_placed():
    heat, norm = collective("Allreduce", at=11), collective("Allreduce", at=12)
    usual = [heat, norm] * 3
    ranks = job(usual, usual, usual, [*usual[:2], *usual[3:], FINALIZE])
    found = cause(ranks)
    assert (found.kind, found.culprit_numbers) == ("collective_mismatch", [3])
    assert dict(evidence(found))["Counts"] == (
        "rank 3 made 5 MPI_Allreduce calls on MPI_COMM_WORLD, the others 6"
    )
    assert dict(evidence(found))["History"] == (
        "they part at collective 3: rank 3 called MPI_Allreduce, in main (solver.c:12); "
        "ranks 0-2 called MPI_Allreduce, in main (solver.c:11)"
    )
    [entry] = json.loads(verdict_json(diagnose(profile(*ranks))))["findings"]
    assert entry["collectives"]["counts"] == [
        {"ranks": [[3, 3]], "calls": 5},
        {"ranks": [[0, 2]], "calls": 6},
    ]


def test_a_majority_alone_says_so_and_is_not_confident():
    found = cause(job([SUM], [BARRIER], [SUM]))
    assert (found.culprit_numbers, found.confidence) == ([1], "medium")
    assert "by_majority" in found.unknowns
    steps = [SUM, BARRIER] * 2
    found = cause(job([*steps, SUM], [*steps, BARRIER], [*steps, SUM]))
    assert (found.culprit_numbers, found.confidence) == ([1], "high")


def test_the_rank_that_skipped_may_be_among_the_majority():
    gather = collective("Reduce", root=0)
    ranks = job([gather], [gather, BARRIER], [BARRIER], [gather, BARRIER])
    assert gist(ranks) == ("hung", "collective_mismatch", [2])
    assert "skipped_by_majority" in cause(map(late, ranks)).unknowns


@pytest.mark.parametrize(
    ("odd", "usual", "summary"),
    [
        ({"root": 1}, {"root": 0}, "with root 1, and ranks 0,2 with root 0"),
        ({"size_bytes": 8}, {"size_bytes": 16}, "with 8 B, and ranks 0,2 with 16 B"),
        ({"on": 1}, {"on": 0}, "on communicator 'twin', and ranks 0,2 on MPI_COMM_WORLD"),
    ],
)
def test_a_collective_with_a_wrong_argument(odd, usual, summary):
    name = "Allreduce" if "on" in odd else "Reduce"
    calls = ([collective(name, **each)] for each in (usual, odd, usual))
    ranks = job(*calls, extra=[part("dup", 0, 1, 2, name="twin")])
    for seen in (ranks, list(map(late, ranks))):
        assert gist(seen) == ("hung", "argument_mismatch", [1])
        assert words(cause(seen)).summary == f"rank 1 called MPI_{name} {summary}"


def test_a_nonblocking_collective_waits_for_its_members():
    begun = waitall(collective("Iallreduce"), function=plain("Wait"))
    assert gist(job(begun, begun, [FINALIZE])) == ("hung", "collective_mismatch", [2])


@pytest.mark.parametrize(
    ("odd", "usual"),
    [
        (BARRIER, collective("File_open")),
        (collective("Win_free", on=1), collective("Win_fence", on=1)),
    ],
)
def test_files_and_windows_have_collectives_too(odd, usual):
    ranks = job([usual], [odd], [usual], extra=[part("w", 0, 1, 2, kind="window")])
    for seen in (ranks, map(late, ranks), (late(each, communicator=None) for each in ranks)):
        assert gist(seen) == ("hung", "collective_mismatch", [1])


@pytest.mark.parametrize("function", ["Win_lock", "Win_unlock"])
def test_the_holder_of_a_lock_is_the_culprit(function):
    held = lock("Win_lock", 0, on=1)
    asking = [lock(function, 0, on=1, at=41)], {"holds": [held] * (function == "Win_unlock")}
    ranks = job(([BARRIER], {"holds": [held]}), asking, [BARRIER], extra=[part("w", 0, 1, 2)])
    assert gist(ranks) == ("hung", "held_lock", [0])
    assert "rank 0 took an exclusive lock on rank 0, in main (solver.c:40)" in text(ranks)
    assert is_ended(ranks) == (function == "Win_lock")
    assert gist(map(late, ranks)) == ("hung", "held_lock", [])


def test_shared_locks_keep_nobody_waiting():
    shared = lock("Win_lock", 0, on=1, is_exclusive=False)
    ranks = job(([BARRIER], {"holds": [shared]}), [shared], extra=[part("w", 0, 1)])
    assert gist(ranks) == ("inconclusive", "long_call", [])


def test_a_receive_from_any_rank_needs_only_one():
    def ranks(last):
        return job([receive("any")], [receive(0)], last)

    assert gist(ranks(outside(BARRIER, state="running"))) == ("inconclusive", "serial_phase", [2])
    assert gist(ranks([FINALIZE])) == ("hung", "point_to_point_deadlock", [0, 1])
    assert gist(ranks([FINALIZE])[:2], size=3) == ("inconclusive", "unseen_ranks", [])


@pytest.mark.parametrize(
    ("function", "verdict"), [("Waitall", "hung"), ("Waitany", "inconclusive")]
)
def test_waitall_needs_all_and_waitany_one(function, verdict):
    first = waitall(irecv(1), irecv(2), function=plain(function))
    ranks = job(first, [receive(0)], outside(plain("Comm_rank"), state="running"))
    assert cause(ranks).verdict == verdict and not is_ended(ranks)


def test_no_earlier_long_call_masks_a_cycle():
    def slowed(rank):
        return replace(
            rank, functions={**rank.functions, "MPI_Bcast": FunctionStats(1, 60, max_seconds=60)}
        )

    ranks = job([receive(1)], [receive(0)])
    for seen in (ranks, map(late, ranks)):
        assert gist(map(slowed, seen)) == ("hung", "point_to_point_deadlock", [0, 1])


def test_idle_threads_make_no_cycle():
    def listening(ranks):
        return [with_listener(each, receive((each.rank + 1) % 3, 99, at=70)) for each in ranks]

    reading = outside(SUM, system_call="read", file="FIFO input")
    ranks = listening(job([SUM, BARRIER], reading, [SUM, BARRIER]))
    assert gist(ranks) == ("hung", "blocked_rank", [1]) and not is_ended(ranks)
    saved = [replace(each, inspection=None) for each in ranks]
    assert gist(saved) == ("inconclusive", "serial_phase", [1])
    ranks = listening(job([SUM], [BARRIER], [SUM]))
    assert gist(ranks) == ("hung", "collective_mismatch", [1]) and is_ended(ranks)


def test_only_the_rank_that_is_waited_for_is_named():
    blocked = outside(BARRIER, system_call="read", file="FIFO input")
    assert gist(job([BARRIER, receive(2)], blocked, blocked)) == ("hung", "blocked_rank", [2])


PAIRS = [part("split", 0, 1), part("split", 2, 3)]
SLOW_BUT_SOUND = {
    "a transfer": lambda: job([send(1)], [receive(0)]),
    "a message in the network": lambda: job([send(1), receive(1, 8)], [receive(0)]),
    "an earlier request": lambda: job([send(1)], ([receive(0, 8)], {"holds": [irecv(0)]})),
    "the first of two receives": lambda: job(
        [send(1), BARRIER], ([plain("Wait")], {"holds": [irecv(0)], "awaits": [irecv(0)]})
    ),
    "one collective from two lines": lambda: job([SUM], [collective("Allreduce", at=33)]),
    "a root that is left alone": lambda: job(
        [collective("Gather", root=0)], [collective("Gather", root=0), FINALIZE]
    ),
    "a broadcast that is not joined yet": lambda: job(
        [collective("Bcast", root=0)],
        [collective("Bcast", root=0)],
        [receive(0)],
        outside(plain("Comm_rank"), state="running"),
    ),
    "teams in different collectives": lambda: [
        recorded(n, (world(4), PAIRS[n // 2]), collective(("Allreduce", "Alltoall")[n // 2], on=1))
        for n in range(4)
    ],
    "a write of one rank": lambda: job([plain("File_write_at")], [BARRIER]),
}


@pytest.mark.parametrize("name", SLOW_BUT_SOUND)
def test_what_may_only_be_slow_is_not_hung(name):
    ranks = SLOW_BUT_SOUND[name]()
    assert not is_ended(ranks)
    assert cause(ranks).verdict == "inconclusive"


def test_receives_that_are_posted_ahead_hide_no_missing_message():
    ahead = [plain("Wait")], {"awaits": [irecv(0)], "holds": [irecv(0)]}
    assert is_ended(job([BARRIER], ahead))


def test_a_job_that_was_killed_keeps_its_cause():
    ranks = [changed(each, state="died", inspection=None, ended_at=END) for each in drifted(4)]
    assert gist(ranks) == ("hung", "tag_mismatch", [0, 1])


def test_unseen_ranks_withhold_only_what_needs_them():
    ranks = job([receive(1)], [receive(0)], [receive(3)], [receive(2)])
    found = cause(ranks[:3], size=4)
    assert (found.culprit_numbers, found.confidence) == ([0, 1], "medium")
    assert not is_ended(ranks[:3], size=4)
    assert gist(ranks[1:3], size=4) == ("inconclusive", "unseen_ranks", [])


def test_like_ranks_are_merged_and_the_verdict_stays_short():
    ranks = job(*([SUM] for _ in range(299)), [receive(17)])
    [entry] = json.loads(verdict_json(diagnose(profile(*ranks))))["findings"]
    nodes = [(node["ranks"], node["is_culprit"]) for node in entry["graph"]["nodes"]]
    assert nodes == [([[17, 17]], True), ([[299, 299]], True), ([[0, 16], [18, 298]], False)]
    edges = [(edge["source"], edge["target"]) for edge in entry["graph"]["edges"]]
    assert edges == [(0, 1), (1, 0), (2, 1)]
    assert [(each["rank"], each["peer"]) for each in entry["operations"]] == [(299, 17), (17, None)]
    scattered = job(*([collective("Bcast", at=n, root=n)] for n in range(40)))
    assert all(text(each).count("\n") < 12 for each in (ranks, drifted(40), scattered))


def test_an_uncaught_exception_leads():
    ranks = job([FINALIZE], [FINALIZE], [collective("Bcast", root=0)])
    raised = PythonException("ValueError", "too\ndense", Stack([line(8)]))
    ranks[0] = replace(ranks[0], exception=raised)
    assert gist(ranks) == ("hung", "collective_mismatch", [0])
    assert "HUNG: rank 0 raised ValueError: too dense (confidence: high)" in text(ranks)
    assert "raised ValueError, in main (solver.c:8); now in MPI_Finalize" in text(ranks)


@pytest.mark.parametrize(
    ("holds", "kind", "culprits"),
    [("file_lock", "held_lock", [1]), ("pipe", "blocked_rank", [0, 1])],
)
def test_a_wait_outside_mpi_leads_on_to_the_rank_that_holds_it(holds, kind, culprits):
    blocked = outside(SUM, system_call="flock", file="log", holder=Holder(holds, 1001))
    ranks = job(blocked, [SUM, BARRIER], [SUM, BARRIER])
    assert gist(ranks) == ("hung", kind, culprits) and not is_ended(ranks)
    ranks = job(blocked, outside(SUM, state="running"), [SUM, BARRIER])
    assert gist(ranks) == ("inconclusive", "serial_phase", [1])


def test_a_communicators_name_stays_text():
    ranks = job([send(1, on=1)], [receive(0)], extra=[part("dup", 0, 1, name=AWKWARD_TEXT)])
    assert "<script>" in text(ranks) and "\x1b[2J" not in text(ranks)


def _can_finish(scripts):
    """Plays the calls, with every send buffered. Returns how far each rank gets."""
    at, sent = [0] * len(scripts), []
    for _ in range(sum(map(len, scripts))):
        for number, script in enumerate(scripts):
            call = script[at[number]]
            if call.kind == "send":
                sent.append((number, call.peer, call.tag))
            elif call.kind == "receive" and (call.peer, number, call.tag) in sent:
                sent.remove((call.peer, number, call.tag))
            elif call.kind != "collective" or any(
                other[: reached + 1].count(BARRIER) < script[: at[number] + 1].count(BARRIER)
                for other, reached in zip(scripts, at, strict=True)
            ):
                continue
            at[number] += 1
    return at


_peers, _tags = st.integers(0, 2), st.integers(0, 1)
_calls = st.builds(send, _peers, _tags) | st.builds(receive, _peers, _tags) | st.just(BARRIER)


@seeded
@given(st.lists(st.lists(_calls, max_size=4), min_size=3, max_size=3), st.data())
def test_a_job_is_ended_if_and_only_if_it_cannot_finish(programs, data):
    scripts = [[*each, FINALIZE] for each in programs]
    reached = _can_finish(scripts)
    is_stuck = any(script[at] != FINALIZE for script, at in zip(scripts, reached, strict=True))
    ranks = job(*(script[: at + 1] for script, at in zip(scripts, reached, strict=True)))
    assert is_ended(ranks) == is_stuck
    # However slow the network is, a job that will finish is left alone at any earlier moment.
    earlier = job(*(script[: data.draw(st.integers(1, len(script)))] for script in scripts))
    is_send = any(each.current_call.function == "MPI_Send" for each in earlier)
    assert is_stuck or is_send or not is_ended(earlier)
