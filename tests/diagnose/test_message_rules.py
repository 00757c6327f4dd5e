"""Verdicts from what `--messages` reads, on made-up profiles."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpitrace.analysis.diagnose import diagnose
from mpitrace.output.findings.job import evidence, job_notes
from mpitrace.output.findings.phrases import words
from mpitrace.profile.model import Call, CallSite, FunctionStats, Peer, Transfer
from mpitrace.profile.values import Location
from support.profiles import changed, payload, profile, rank
from support.strategies import seeded

MAIN = Location("solver", 0x100, "main", "solver.c", 141)


def receive(peer, tag=7):
    return Transfer("receive", peer, tag)


def send(peer, tag=7):
    return Transfer("send", peer, tag)


def waiting(number, function, *transfers, sent_to=range(4), stalled=10.0):
    return rank(
        number,
        backend="native",
        mpi_seconds=10.0,
        stalled_seconds=stalled,
        current_call=Call(function, MAIN, stalled, waits_for=transfers),
        peers=tuple(Peer(peer, 1, 8) for peer in sent_to),
    )


def judged(*ranks, **fields):
    return diagnose(profile(*ranks, **fields)).jobs[0]


def worst(*ranks, **fields):
    return judged(*ranks, **fields).findings[0]


def numbers(ranks):
    return tuple(each.rank for each in ranks)


def said(finding, heading):
    return [
        text.removesuffix(", in main (solver.c:141)")
        for at, text in evidence(finding)
        if at == heading
    ]


def test_a_cycle_is_spelled_out_and_those_behind_it_only_wait():
    awaited = {0: 3, 1: 3, 2: 1, 3: 2}
    ranks = [waiting(n, "MPI_Recv", receive(peer, 10 + n)) for n, peer in awaited.items()]
    finding = worst(*ranks, waiting(4, "MPI_Barrier"))
    assert (finding.kind, finding.confidence) == ("point_to_point_deadlock", "high")
    assert words(finding).summary == "ranks 1-3 wait for each other in a cycle, 1 -> 3 -> 2 -> 1"
    assert (numbers(finding.culprits), numbers(finding.waiting)) == ((1, 3, 2), (0, 4))
    assert said(finding, "Cycle") == [
        "rank 1 in MPI_Recv: receive from rank 3, tag 11",
        "rank 3 in MPI_Recv: receive from rank 2, tag 13",
        "rank 2 in MPI_Recv: receive from rank 1, tag 12",
    ]


def test_a_cycle_of_ten_thousand_ranks_takes_five_lines():
    finding = worst(*(waiting(n, "MPI_Send", send((n + 1) % 10_000)) for n in range(10_000)))
    assert words(finding).summary.endswith("0 -> 1 -> 2 -> 3 -> ... -> 9999 -> 0")
    assert said(finding, "Cycle")[3:] == [
        "... 9,996 more ranks ...",
        "rank 9999 in MPI_Send: send to rank 0, tag 7",
    ]
    assert len(numbers(finding.culprits)) == 10_000 and "large MPI_Send" in words(finding).advice


@seeded
@given(st.lists(st.sets(st.integers(0, 5), min_size=1, max_size=2), min_size=6, max_size=6))
def test_the_culprits_are_a_set_of_ranks_that_wait_only_for_each_other(awaited):
    ranks = [waiting(n, "MPI_Waitall", *map(receive, peers)) for n, peers in enumerate(awaited)]
    finding = worst(*ranks)
    cycle = [need.action.number for need in finding.cycle]
    assert cycle and len(set(cycle)) == len(cycle)
    assert all(number in awaited[cycle[at - 1]] for at, number in enumerate(cycle))
    reached = {cycle[0]}
    for _ in range(6):
        reached |= {peer for number in reached for peer in awaited[number]}
    assert reached == set(finding.culprit_numbers)
    assert all(any(number in awaited[other] for other in reached) for number in reached)


def test_a_rank_can_wait_for_itself():
    finding = worst(waiting(0, "MPI_Recv", receive(0)), waiting(1, "MPI_Barrier"))
    assert (words(finding).summary, numbers(finding.culprits)) == ("rank 0 waits for itself", (0,))


@pytest.mark.parametrize(
    ("tag", "culprits", "advice"),
    [(8, (0, 1), "two tags agree"), (7, (), "communicators"), ("any", (), "communicators")],
)
def test_a_send_and_a_receive_are_a_cycle_only_if_they_cannot_match(tag, culprits, advice):
    finding = worst(waiting(0, "MPI_Ssend", send(1)), waiting(1, "MPI_Recv", receive(0, tag)))
    assert numbers(finding.culprits) == culprits and advice in words(finding).advice


@pytest.mark.parametrize(
    ("peer", "culprits", "heading", "name"),
    [("any", (0, 1, 2), "Cycle", "any rank"), (None, (), "Peers", "an unknown rank")],
)
def test_a_cycle_goes_through_any_source_but_no_untranslated_peer(peer, culprits, heading, name):
    ranks = [waiting(n, "MPI_Recv", receive(each)) for n, each in enumerate((1, 2, peer))]
    finding = worst(*ranks)
    assert (finding.kind, numbers(finding.culprits)) == ("point_to_point_deadlock", culprits)
    assert said(finding, heading)[2] == f"rank 2 in MPI_Recv: receive from {name}, tag 7"


def halo(number, function="MPI_Waitall", **fields):
    return waiting(number, function, *(receive((number + by) % 4) for by in (-1, 1)), **fields)


def test_transfers_that_may_have_completed_do_not_hide_the_rank_that_left():
    finding = worst(halo(0), halo(1), halo(2), waiting(3, "MPI_Barrier"))
    assert (finding.kind, numbers(finding.culprits)) == ("unmatched_message", (0, 3))
    assert finding.confidence == "medium"


@pytest.mark.parametrize(
    ("function", "sent_to", "confidence"),
    [
        ("MPI_Waitall", range(4), "medium"),
        ("MPI_Waitall", (), "high"),
        ("MPI_Waitany", range(4), "medium"),
        ("MPI_Waitany", (), "high"),
    ],
)
def test_one_of_several_receives_is_certain_only_if_nothing_was_sent(function, sent_to, confidence):
    finding = worst(*(halo(number, function, sent_to=sent_to) for number in range(4)))
    assert finding.confidence == confidence
    assert ("seem to wait" in words(finding).summary) == (confidence == "medium")
    assert said(finding, "Cycle")[0].endswith("from rank 3, tag 7")


def test_a_rank_that_was_attached_to_may_have_sent_before():
    finding = worst(
        *(changed(halo(number, sent_to=()), backend="bpf", peers=()) for number in range(4))
    )
    assert finding.confidence == "medium"


def test_matched_transfers_of_a_waitall_are_taken_as_complete():
    finding = worst(
        waiting(0, "MPI_Waitall", receive(1), send(1), receive(2)),
        waiting(1, "MPI_Waitall", receive(0), send(0), receive(2)),
        waiting(2, "MPI_Recv", receive(1, tag=9)),
    )
    assert numbers(finding.culprits) == (1, 2)


def test_a_rank_left_behind_is_shown_with_the_peer_that_went_on():
    finding = worst(
        waiting(0, "MPI_Recv", receive(2)), *(waiting(n, "MPI_Barrier") for n in (1, 2))
    )
    assert (finding.kind, numbers(finding.culprits)) == ("unmatched_message", (0, 2))
    assert said(finding, "Receiver") == ["rank 0 in MPI_Recv: receive from rank 2, tag 7"]


def test_a_cycle_beside_ranks_that_make_progress_is_noted():
    stuck = [waiting(n, "MPI_Recv", receive(1 - n)) for n in (0, 1)]
    result = judged(*stuck, *(rank(n, mpi_seconds=0.1, stalled_seconds=0.0) for n in (2, 3)))
    assert result.verdict != "hung"
    assert "deadlocked: ranks 0-1 wait for each other in a cycle" in "".join(job_notes(result))


def talker(number, to, calls, size, seconds=8.0, function="MPI_Send"):
    """It sends `calls` messages to each of `to`, in `seconds` of its 10."""
    data, total = payload({size: calls * len(to)}), calls * len(to)
    stats = FunctionStats(
        total,
        seconds,
        timed_seconds=seconds,
        histogram=((int(seconds / total * 1e9).bit_length() - 1, total),),
        sites=(CallSite(MAIN, total, seconds, payload=data),),
        payload=data,
    )
    peers = tuple(Peer(peer, calls, calls * size) for peer in to)
    return rank(number, mpi_seconds=seconds, functions={function: stats}, peers=peers)


def kinds(*ranks, **fields):
    return [(each.kind, numbers(each.culprits)) for each in judged(*ranks, **fields).findings]


@pytest.mark.parametrize(
    ("calls", "size", "options", "expected"),
    [
        (4_000_000, 8, {}, ["tiny_messages"]),
        (4_000_000, 4096, {}, ["short_calls"]),
        (4_000_000, 8, {"function": "MPI_Allreduce"}, ["short_calls"]),
        (100, 8, {}, ["communication"]),
        (400_000, 8, {"seconds": 0.8}, []),
    ],
)
def test_tiny_messages_are_a_finding_only_where_the_time_goes_into_them(
    calls, size, options, expected
):
    ranks = [talker(n, [1 - n], calls, size, **options) for n in (0, 1)]
    assert [kind for kind, _ in kinds(*ranks)] == expected


def test_tiny_messages_are_traced_to_their_site():
    finding = worst(*(talker(n, [1 - n], 4_000_000, 8) for n in (0, 1)))
    assert said(finding, "Source") == ["mostly main (solver.c:141) > MPI_Send, with 8 B a call"]
    assert said(finding, "Evidence")[1] == "each rank sends ~400,000 of those a second"


def star(size, hub_seconds=8.0, **options):
    hub = talker(2, [0], 1, 8, seconds=hub_seconds, function="MPI_Ssend")
    return [hub if n == 2 else talker(n, [2], 100, size, **options) for n in range(6)]


def test_a_hot_spot_is_named_with_its_share():
    finding = worst(*star(8 << 20))
    assert (finding.kind, numbers(finding.culprits), numbers(finding.waiting)) == (
        "hot_spot",
        (2,),
        (0, 1, 3, 4, 5),
    )
    assert said(finding, "Culprit")[0].endswith("100% of all bytes between ranks, ~400 MiB/s")


def test_a_master_is_a_hot_spot_only_if_its_workers_queue():
    assert kinds(*star(8 << 20, hub_seconds=9.9, seconds=0.5)) == []
    assert kinds(*star(8 << 20, hub_seconds=9.9, seconds=5.0)) == [("hot_spot", (2,))]


def test_light_or_even_traffic_has_no_hot_spot():
    assert kinds(*star(8)) == [("communication", ())]
    ring = [talker(n, [(n + 1) % 6, (n - 1) % 6], 100, 8 << 20) for n in range(6)]
    assert kinds(*ring) == [("communication", ())]
