"""Who failed first, on made-up profiles."""

from dataclasses import replace

import pytest

from mpitrace.analysis.diagnose import diagnose
from mpitrace.capture.recorder.ending import type_name
from mpitrace.output.html.page import render
from mpitrace.output.verdict import closing_text, headline, verdict_lines
from mpitrace.profile.ending import CxxException, Ending, Signal
from mpitrace.profile.model import Call, Thread
from mpitrace.profile.values import Location, Stack
from support.profiles import AWKWARD_TEXT, profile, rank

END = 1_800_000_000.0
BARRIER = Call("MPI_Barrier", Location("app", 5, "main", "app.c", 9), 0.1)
HALO = Stack([Location("app", 7, "halo", "app.c", 3)])


def ended(number, after=0.0, signal=None, *, how="unknown", host="n01", call=None, **fields):
    """With `began_at=None`, as attach sees it."""
    signal = Signal(signal) if isinstance(signal, str) else signal
    ending = Ending(how, END + after, **{"began_at": END + after, "signal": signal, **fields})
    return rank(number, host=host, ended_at=END + after, current_call=call, ending=ending)


def gist(*ranks):
    [result] = diagnose(profile(*ranks)).jobs
    assert verdict_lines(result)
    first = result.findings[0] if result.verdict == "failed" else None
    return first and (first.kind, first.culprit_numbers)


def test_an_error_that_follows_a_kill_is_a_victim():
    killed = ended(1, 0, "SIGKILL", was_alone=True)
    assert gist(ended(0, 0.002, failed_call="MPI_Recv"), killed) == ("killed_rank", [1])


@pytest.mark.parametrize("answer", ["SIGKILL", "SIGTERM"])
def test_the_killers_choice_outranks_a_victim_that_was_seen_first(answer):
    chosen = ended(1, 0.001, Signal("SIGKILL", is_out_of_memory=True))
    assert gist(ended(0, 0, answer, was_alone=True), chosen) == ("killed_rank", [1])


def test_the_one_sigkill_among_sigterms_is_named_where_no_order_was_seen():
    ranks = [ended(n, n / 1e4, "SIGKILL" if n == 1 else "SIGTERM", began_at=None) for n in range(3)]
    [finding] = diagnose(profile(*ranks)).jobs[0].findings
    assert (finding.culprit_numbers, finding.confidence) == ([1], "medium")


def test_a_crash_outranks_a_kill_on_a_node_whose_clock_is_behind():
    victim = ended(0, -0.1, "SIGKILL", host="n02", was_alone=True)
    assert gist(victim, ended(1, 0, "SIGSEGV")) == ("crashed_rank", [1])


def test_ranks_that_crash_at_one_place_are_all_culprits():
    crashes = [ended(number, number / 100, "SIGSEGV", stack=HALO) for number in (0, 2)]
    other = ended(1, 0.5, "SIGABRT")
    assert gist(crashes[0], other, crashes[1]) == ("crashed_rank", [0, 2])


@pytest.mark.parametrize(
    "ranks",
    [
        [ended(0, 0, "SIGTERM"), ended(1, 0.001, "SIGKILL")],
        [ended(0, 0, "SIGINT"), ended(1, 0.01, failed_call="MPI_Recv")],
        [ended(0, 0, "SIGTERM"), ended(1, 1, abort_code=59)],
        [ended(n, 30, "SIGKILL", stop_requested_at=END) for n in (0, 1)],
        [ended(n, 5, how="finalized", exit_status=99, stop_requested_at=END) for n in (0, 1)],
        [ended(n, 0, exit_status=0) for n in (0, 1)],
        [ended(n, n, began_at=None) for n in (0, 1)],
    ],
    ids=["launcher", "ctrl-c", "handler", "grace", "checkpoint", "no-finalize", "unseen"],
)
def test_no_rank_is_at_fault(ranks):
    assert gist(*ranks) is None


def test_a_crash_long_after_a_warning_counts():
    assert gist(ended(0, 500, "SIGSEGV", stop_requested_at=END)) == ("crashed_rank", [0])


def test_ranks_that_are_killed_together_are_not_accused():
    assert gist(*(ended(n, n / 1e4, "SIGKILL", was_alone=False) for n in (0, 1))) == (
        "killed_rank",
        [],
    )


def test_the_one_that_the_others_waited_for_is_named_with_low_confidence():
    ranks = [
        ended(n, 0, "SIGKILL", began_at=None, call=None if n == 1 else BARRIER) for n in range(3)
    ]
    [finding] = diagnose(profile(*ranks)).jobs[0].findings
    assert (finding.culprit_numbers, finding.confidence) == ([1], "low")


def test_a_live_job_whose_survivors_hang_on_is_hung():
    dead = ended(1, -60, "SIGSEGV")
    waiting = rank(0, ended_at=END, stalled_seconds=60.0, current_call=BARRIER)
    [result] = diagnose(profile(waiting, dead)).jobs
    assert (result.verdict, result.findings[0].kind) == ("hung", "dead_rank")
    assert "crashed with SIGSEGV" in dict(verdict_lines(result))["Ending"]
    killed = replace(waiting, ending=Ending("unknown", END, signal=Signal("SIGTERM")))
    assert gist(killed, dead) == ("crashed_rank", [1])


def test_advice_on_a_job_that_is_over_needs_no_process():
    def advice(state):
        common = {"ended_at": END, "last_progress_at": END - 400, "state": state}
        common["stalled_seconds"] = 400.0 if state == "running" else None
        ranks = rank(0, current_call=BARRIER, **common), rank(1, last_call=BARRIER, **common)
        return dict(verdict_lines(diagnose(profile(*ranks)).jobs[0]))["Next"]

    assert "running job" in advice("running") and "give the job more time" in advice("died")


def test_the_text_of_an_exception_stays_text():
    failed = profile(ended(0, 0, "SIGABRT", exception=CxxException("E", AWKWARD_TEXT), stack=HALO))
    diagnosis = diagnose(failed)
    assert "\x1b[2J" not in "".join(closing_text(diagnosis, 100, False))
    page = render(failed, diagnosis)
    assert 'class="verdict failed"' in page and "<script>alert" not in page


@pytest.mark.parametrize(
    ("mangled", "name"),
    [
        ("St13runtime_error", "std::runtime_error"),
        ("NSt8ios_base7failureE", "std::ios_base::failure"),
        ("*N12_GLOBAL__N_13BadE", "Bad"),
        ("PKc", "const char *"),
        ("3BoxIiE", "3BoxIiE"),
    ],
)
def test_type_names(mangled, name):
    assert type_name(mangled) == name


def headline_of(*ranks, size):
    [result] = diagnose(profile(*ranks, size=size)).jobs
    return headline(result), [each.culprit_numbers for each in result.findings[:1]]


@pytest.mark.parametrize("signal", ["SIGKILL", "SIGTERM"])
def test_a_rank_that_waited_in_init_for_one_that_never_came_is_a_victim(signal):
    init = replace(BARRIER, function="MPI_Init")
    text, culprits = headline_of(ended(0, 0, signal, call=init), size=2)
    assert text.startswith(f"FAILED: rank 0 got {signal} in MPI_Init, and no MPI call of rank 1")
    assert culprits == [[]]
    cancelled = ended(0, 0, signal, call=init, stop_requested_at=END)
    assert not headline_of(cancelled, size=2)[0].startswith("FAILED")


def test_a_kill_that_no_rank_was_seen_to_outlive_may_be_the_launchers():
    text, culprits = headline_of(ended(0, 0, "SIGKILL", call=BARRIER), size=3)
    assert "perhaps after a failure of ranks 1-2" in text and culprits == [[]]


@pytest.mark.parametrize(
    ("signal", "after", "answer"),
    [("SIGALRM", 1, "SIGTERM"), ("SIGTERM", 1, "SIGTERM"), ("SIGTERM", 0.01, "SIGKILL")],
)
def test_a_signal_that_reached_one_rank_alone_is_its_failure(signal, after, answer):
    first, other = ended(1, 0, signal, was_alone=True), ended(0, after, answer, call=BARRIER)
    assert gist(other, first) == ("killed_rank", [1])
    assert gist(other, ended(1, 0, signal, was_alone=True, stop_requested_at=END)) is None
    assert gist(ended(0, 0.01, signal), first) is None


def test_a_stack_that_does_not_reach_the_caller_gives_way_to_the_calls_site():
    cut = Stack([Location("libc.so.6", 3, "dlsym", "dlsym.c", 68)])
    waiting = replace(
        ended(0, 1, "SIGTERM", call=BARRIER), threads=(Thread(1, True, BARRIER, cut),)
    )
    [result] = diagnose(profile(waiting, ended(1, 0, "SIGSEGV"))).jobs
    assert dict(verdict_lines(result))["Victims"].endswith("in main (app.c:9)")


def test_a_short_job_is_said_to_have_ended_normally():
    ranks = [replace(ended(n, how="finalized"), observed_seconds=0.01) for n in range(2)]
    [line] = closing_text(diagnose(profile(*ranks)), 100, False)
    assert "the job ended normally" in line


def test_an_abort_with_code_0_is_not_told_to_abort():
    aborted = ended(1, how="aborted", abort_code=0, exit_status=0)
    [result] = diagnose(profile(ended(0, 1, "SIGTERM"), aborted)).jobs
    assert "why the program gave up" in dict(verdict_lines(result))["Next"]


def test_ranks_that_open_mpi_ends_on_losing_the_launcher_have_not_failed():
    loop = Location("libevent_core-2.1.so.7", 9, "event_base_loop")
    stack = Stack([Location("mca_pmix_ext3x.so", 5, "ext3x_abort"), loop])
    ranks = [ended(n, 0, failed_call="MPI", exit_status=195, stack=stack) for n in range(2)]
    assert gist(*ranks) is None
    assert gist(ranks[0], ended(1, 0.001, "SIGSEGV")) == ("crashed_rank", [1])
