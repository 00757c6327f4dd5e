"""Verdicts on made-up profiles, for the cases that are too large or too slow to run."""

from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mpitrace.analysis.diagnose import diagnose
from mpitrace.analysis.efficiency import efficiency
from mpitrace.output.findings.job import evidence, finding_unknowns, job_notes
from mpitrace.output.verdict import verdict_json, verdict_text
from mpitrace.profile.inspection import Inspection, Snapshot
from mpitrace.profile.model import Call, CallSite, Checkpoint, FunctionStats, Profile
from mpitrace.profile.values import Location
from support import strategies
from support.profiles import job, profile, rank

END = 1000.0
MAIN = Location("solver", 0x100, "main", "solver.c", 141)


def stalled(number, function=None, seconds=10.0, counted=True, changing=(), **seen):
    """A rank that is in `function`, or else outside MPI. `changing` fields rise by one."""
    defaults = {"state": "running" if function else "sleeping", "location": MAIN}
    rising = (*changing, "cpu_seconds") if function else changing
    snapshots = tuple(
        Snapshot(
            at=END - seconds * (1 - step / 10),
            function=function,
            outside_mpi=not function,
            **defaults | seen | dict.fromkeys(rising, step),
        )
        for step in range(10)
    )
    return rank(
        number,
        mpi_seconds=10.0 if function else 0.0,
        ended_at=END,
        stalled_seconds=seconds if counted else None,
        inspection=Inspection(snapshots),
    )


def busy(number, share, **fields):
    return rank(number, mpi_seconds=10 * (1 - share), **fields)


def outcome(*ranks, **job_fields):
    [result] = diagnose(profile(*ranks, **job_fields)).jobs
    return result.verdict, *((each.kind, each.culprit_numbers) for each in result.findings)


def test_the_factors_are_those_of_the_pop_model():
    shares = {"a": (0.9, 0.5), "b": (0.3, 0.3)}
    figures = efficiency([busy(0, share, host=host) for host in shares for share in shares[host]])
    assert figures.parallel == pytest.approx(0.5)
    assert figures.communication == pytest.approx(0.9)
    assert figures.load_balance == pytest.approx(0.5 / 0.9)
    assert figures.within_nodes == pytest.approx(0.5 / 0.6)
    assert figures.between_nodes == pytest.approx(0.6 / 0.9)


def test_an_imbalance_that_moves_is_not_blamed_on_the_network():
    def taking_turns(number):
        waited = [(second + number) // 2 for second in range(11)]
        history = tuple(Checkpoint(second, second, waited[second]) for second in range(11))
        return busy(number, 0.5, history=history)

    ranks = taking_turns(0), taking_turns(1)
    assert outcome(*ranks) == ("inefficient", ("moving_imbalance", []))
    assert efficiency(ranks).transfer == pytest.approx(1.0)


def test_a_single_call_is_not_taken_for_transfer():
    stats = FunctionStats(1, 8.0, sites=(CallSite(MAIN, 1, 8.0, min_seconds=8.0),))
    ranks = [busy(number, 0.2, functions={"MPI_Recv": stats}) for number in range(2)]
    [finding] = diagnose(profile(*ranks)).jobs[0].findings
    assert evidence(finding)[0][1].endswith("80% of the time")


def test_waiting_is_the_time_beyond_count_times_minimum():
    stats = FunctionStats(100, 8.0, sites=(CallSite(MAIN, 100, 8.0, min_seconds=0.06),))
    ranks = [busy(number, 0.2, functions={"MPI_Alltoall": stats}) for number in range(2)]
    [finding] = diagnose(profile(*ranks)).jobs[0].findings
    assert "25% is beyond the shortest call" in evidence(finding)[0][1]
    assert finding.wasted_core_seconds == pytest.approx(16.0)


def test_a_flood_is_not_hidden_by_the_calls_in_which_a_rank_lost_its_cpu():
    stats = FunctionStats(None, 9.9, seconds_exact=False, histogram=((11, 2000), (22, 3)))
    ranks = [busy(number, 0.01, functions={"MPI_Allreduce": stats}) for number in range(2)]
    assert outcome(*ranks) == ("inefficient", ("short_calls", []))


def test_one_slow_rank_is_not_a_slow_node():
    ranks = [busy(n, 0.95 if n == 5 else 0.4, host=f"n{n // 4}") for n in range(12)]
    assert outcome(*ranks) == ("inefficient", ("load_imbalance", [5]))
    ranks = [busy(n, 0.95 if n // 4 == 1 else 0.4, host=f"n{n // 4}") for n in range(12)]
    assert outcome(*ranks) == ("inefficient", ("slow_node", [4, 5, 6, 7]))


def test_a_rank_that_lacks_a_cpu_is_not_said_to_have_more_work():
    starved = busy(0, 1.0, inspection=Inspection(cpus="0", run_queue_share=0.5))
    assert outcome(starved, busy(1, 0.5)) == ("inefficient", ("core_contention", [0]))


def test_time_that_was_not_seen_accuses_nobody_and_clears_nobody():
    half_seen = rank(1, mpi_seconds=1.0, unobserved_seconds=7.0)
    assert outcome(busy(0, 1.0), half_seen) == ("inconclusive",)


def test_an_idle_rank_of_a_halo_exchange_is_not_taken_for_a_master():
    def exchanging(number, share):
        stats = FunctionStats(9, 10 - 10 * share, sites=(CallSite(MAIN, 9, 10 - 10 * share),))
        return busy(number, share, functions={"MPI_Waitall": stats})

    ranks = exchanging(0, 0.05), exchanging(1, 0.98), exchanging(2, 0.98)
    assert outcome(*ranks) == ("inefficient", ("load_imbalance", [1, 2]))


@pytest.mark.parametrize(
    "function",
    [
        "MPI_Init",
        "MPI_Finalize",
        "MPI_Alltoall",
        "MPI_File_sync",
        "MPI_Win_fence",
        "MPI_Comm_spawn",
    ],
)
def test_everyone_in_one_call_is_no_deadlock(function):
    assert outcome(*(stalled(n, function) for n in range(4))) == ("inconclusive", ("long_call", []))


def test_a_root_that_still_reduces_is_no_mismatch():
    others = (stalled(number, "MPI_Barrier") for number in (1, 2))
    root = stalled(0, "MPI_Reduce", moving_data=True)
    assert outcome(root, *others) == ("inconclusive", ("long_call", []))


def test_samples_of_a_send_and_a_receive_could_be_a_healthy_loop():
    def pair(counted):
        return stalled(0, "MPI_Send", counted=counted), stalled(1, "MPI_Recv", counted=counted)

    assert outcome(*pair(False)) == ("inconclusive", ("long_call", []))
    assert outcome(*pair(True)) == ("hung", ("point_to_point_deadlock", []))


def test_a_blocked_rank_may_be_waiting_for_one_that_works():
    ranks = (
        stalled(0, system_call="read", file="a pipe"),
        stalled(1, state="running", changing=["cpu_seconds", "fingerprint"]),
        stalled(2, "MPI_Barrier"),
    )
    assert outcome(*ranks) == ("inconclusive", ("serial_phase", [1]))


def test_a_pause_like_earlier_ones_is_no_hang():
    earlier = {"MPI_Barrier": FunctionStats(3, 9.0, max_seconds=8.0)}
    ranks = stalled(0, system_call="read"), stalled(1, "MPI_Barrier")
    assert outcome(*ranks)[0] == "hung"
    assert outcome(ranks[0], replace(ranks[1], functions=earlier))[0] != "hung"


def test_ranks_that_got_no_cpu_are_not_deadlocked():
    starved = stalled(0, state="running", fingerprint=7)
    assert outcome(starved, stalled(1, "MPI_Recv")) == ("inconclusive", ("unseen_ranks", []))


def test_polling_is_never_certain():
    ranks = stalled(0, "MPI_Test"), stalled(1, "MPI_Barrier"), stalled(2, "MPI_Barrier")
    [finding] = diagnose(profile(*ranks)).jobs[0].findings
    assert (finding.kind, finding.confidence) == ("endless_polling", "medium")


def test_a_stuck_worker_is_not_the_busiest_rank():
    stuck = stalled(0, system_call="read", file="/scratch/input")
    [result] = diagnose(profile(stuck, busy(1, 0.9), busy(2, 0.9))).jobs
    assert result.verdict == "inconclusive"
    assert next(job_notes(result)).startswith("rank 0 is blocked: read() on /scratch/input")


@pytest.mark.parametrize(("seconds", "verdict"), [(30.0, "inconclusive"), (400.0, "hung")])
def test_without_stacks_only_a_long_stall_is_a_hang(seconds, verdict):
    waiting = rank(1, stalled_seconds=seconds, current_call=Call("MPI_Bcast", MAIN, seconds))
    assert outcome(rank(0, stalled_seconds=seconds), waiting) == (verdict, ("serial_phase", [0]))


def test_a_job_that_was_killed_at_its_time_limit():
    def killed(number, function):
        fields = {"state": "died", "ended_at": END, "last_progress_at": END - 600}
        return rank(number, current_call=Call(function, MAIN, 600.0), **fields)

    ranks = killed(0, "MPI_Bcast"), killed(1, "MPI_Barrier"), killed(2, "MPI_Bcast")
    assert outcome(*ranks) == ("hung", ("collective_mismatch", [1]))


def test_each_job_is_judged_alone_and_the_worst_comes_first():
    healthy = job(busy(0, 0.95), busy(1, 0.95), launch="1.0")
    hung = job(stalled(0, "MPI_Recv"), stalled(1, "MPI_Recv"), launch="2.0")
    results = diagnose(Profile((healthy, hung))).jobs
    assert [(each.job, each.verdict) for each in results] == [(hung, "hung"), (healthy, "healthy")]


def test_a_large_hang_fits_a_dozen_lines():
    ranks = [stalled(number, "MPI_Allreduce") for number in range(1000)]
    ranks[17] = stalled(17, system_call="read", file="FIFO input")
    result = diagnose(replace(profile(*ranks, size=1024), silent_nodes=("n09",)))
    text = "\n".join(verdict_text(result, 160))
    assert "ranks 0-16,18-999 in MPI_Allreduce" in text and text.count("\n") < 12
    assert "partial: 24 ranks not seen (1000-1023), no answer from n09" in text


def test_a_job_is_not_cleared_when_only_some_functions_were_traced():
    def chosen(number, share):
        return busy(number, share, mpi_seconds_exact=False)

    assert outcome(chosen(0, 1.0), chosen(1, 1.0)) == ("inconclusive",)
    [finding] = diagnose(profile(chosen(0, 1.0), chosen(1, 0.2))).jobs[0].findings
    assert (finding.kind, finding.confidence) == ("load_imbalance", "low")
    sampled = {"MPI_Send": FunctionStats(9, 1.0, False, False, "sampled")}
    shed = replace(chosen(0, 0.9), functions=sampled), replace(chosen(1, 0.9), last_progress_at=END)
    assert outcome(*shed) == ("healthy",)


def test_an_earlier_long_call_clears_no_job_that_stands_still():
    def after_hours(seen):
        earlier = {"MPI_Bcast": FunctionStats(1, 60.0, max_seconds=60.0)}
        return replace(seen, observed_seconds=7200.0, functions=earlier)

    waiting = after_hours(stalled(1, "MPI_Recv", seconds=100.0))
    other = after_hours(stalled(0, "MPI_Recv", seconds=100.0))
    stopped = after_hours(stalled(0, state="stopped", seconds=100.0))
    sending = after_hours(stalled(0, "MPI_Send", seconds=100.0))
    assert outcome(sending, waiting) == ("inconclusive",)
    assert outcome(other, waiting) == ("hung", ("point_to_point_deadlock", []))
    assert outcome(stopped, waiting) == ("hung", ("stopped_rank", [0]))


def test_ranks_that_go_on_are_not_blamed_for_a_hang_among_the_others():
    working = [busy(number, 0.95, stalled_seconds=0.01) for number in range(2, 40)]
    waiting = stalled(1, "MPI_Recv")
    assert outcome(stalled(0, system_call="read"), waiting, *working[:2]) == ("inconclusive",)
    deadlocked = stalled(0, "MPI_Recv"), waiting
    [result] = diagnose(profile(*deadlocked, *working)).jobs
    assert result.verdict == "inconclusive"
    assert next(job_notes(result)).startswith("ranks 0-1 have completed no MPI call in 10")
    [finding] = diagnose(profile(*deadlocked, *working[:2])).jobs[0].findings
    assert finding.confidence == "low"


def test_a_root_may_call_a_collective_from_a_branch_of_its_own():
    def from_two_places(function):
        root = stalled(0, function, location=replace(MAIN, line=139))
        return outcome(root, stalled(1, function), stalled(2, function))

    assert from_two_places("MPI_Gather") == ("inconclusive", ("long_call", []))
    assert from_two_places("MPI_Barrier") == ("hung", ("collective_mismatch", [0]))


@pytest.mark.parametrize(
    ("function", "kind", "culprits", "unknown"),
    [
        ("MPI_Allreduce", "collective_mismatch", [0], "by_majority"),
        ("MPI_Gather", "collective_mismatch", [0], "skipped_by_majority"),
        ("MPI_Waitall", "unmatched_message", [], "peers"),
    ],
)
def test_the_odd_one_out_may_be_the_victim(function, kind, culprits, unknown):
    ranks = stalled(0, function), stalled(1, "MPI_Barrier"), stalled(2, "MPI_Barrier")
    [finding] = diagnose(profile(*ranks)).jobs[0].findings
    assert (finding.kind, finding.culprit_numbers) == (kind, culprits)
    assert finding.confidence == "medium" and unknown in finding.unknowns


def test_the_first_rank_to_be_killed_did_not_cause_the_hang():
    def killed(number, ended_at):
        fields = {"state": "died", "ended_at": ended_at, "last_progress_at": END - 600}
        return rank(number, current_call=Call("MPI_Recv", MAIN), **fields)

    assert outcome(killed(0, END - 30), killed(1, END)) == ("hung", ("point_to_point_deadlock", []))
    assert outcome(killed(0, END - 599), killed(1, END)) == ("hung", ("dead_rank", [0]))


@pytest.mark.parametrize(("seconds", "is_older"), [(10.0, True), (7.0, False)])
def test_only_a_stall_that_fills_the_watch_is_said_to_be_older(seconds, is_older):
    ranks = (stalled(number, "MPI_Recv", seconds, counted=False) for number in range(2))
    [finding] = diagnose(profile(*ranks)).jobs[0].findings
    assert list(finding_unknowns(finding))[-1].endswith("before the watch") == is_older


def test_ranks_on_one_source_line_share_a_line_of_evidence():
    places = MAIN, replace(MAIN, offset=0x200, file="src/solver.c"), replace(MAIN, line=9)
    ranks = (stalled(number, "MPI_Recv", location=at) for number, at in enumerate(places))
    [finding] = diagnose(profile(*ranks)).jobs[0].findings
    assert evidence(finding)[1:] == [
        ("Waiting", "rank 2 in MPI_Recv, in main (solver.c:9)"),
        ("Waiting", "ranks 0-1 in MPI_Recv, in main (solver.c:141)"),
    ]


def test_a_job_that_sleeps_is_not_at_work():
    ranks = (stalled(number, system_call="nanosleep", sleep_seconds=90.0) for number in range(2))
    assert outcome(*ranks) == ("inconclusive",)


snapshots = st.builds(
    Snapshot,
    at=st.floats(END - 20, END),
    state=st.sampled_from(["running", "sleeping", "stopped", "uninterruptible"]),
    function=st.sampled_from([None, "MPI_Recv", "MPI_Test", "MPI_Barrier", "MPI_Finalize"]),
    outside_mpi=st.booleans(),
    system_call=st.sampled_from([None, "read", "nanosleep"]),
)
inspected_ranks = st.builds(
    rank,
    st.none() | st.integers(0, 5),
    state=st.sampled_from(["running", "running", "died", "finalized"]),
    observed_seconds=st.sampled_from([0.0, 10.0]),
    mpi_seconds=st.none() | st.floats(0, 12),
    unobserved_seconds=st.sampled_from([0.0, 10.0]),
    ended_at=st.sampled_from([None, END - 15, END]),
    stalled_seconds=st.sampled_from([None, 0.0, 20.0, 20.0]),
    inspection=st.builds(
        Inspection,
        st.builds(
            lambda one, others: (one, one, *others), snapshots, st.lists(snapshots, max_size=2)
        ),
        cpus=st.sampled_from([None, "0", "junk"]),
        run_queue_share=st.sampled_from([None, 0.9]),
        absent_ranks=st.integers(0, 1),
    ),
)


@settings(derandomize=True, deadline=None, max_examples=150, database=None)
@given(
    st.lists(inspected_ranks, min_size=1, max_size=4).map(lambda r: profile(*r))
    | strategies.profiles
)
def test_any_profile_gets_a_verdict(any_profile):
    result = diagnose(any_profile)
    assert result.verdict.upper() in next(verdict_text(result, 100))
    assert "NaN" not in verdict_json(result)
