"""Real jobs that wait: which are left alone, which are called hung, and which are ended."""

import json
import os
import signal
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from mpitrace.analysis.diagnose import diagnose as judge
from mpitrace.output.findings.job import summary
from mpitrace.profile.file import load
from support.mpis import DEBIAN_MPIS
from support.processes import wait_until
from support.product import mpitrace_command
from support.programs import build
from support.requirements import require_root

pytestmark = pytest.mark.parametrize("mpi", DEBIAN_MPIS, ids=str)

TRIAL = [mpitrace_command(), "diagnose", "--format", "json"]
TIMED = ("receive", "send", "terminal", "timerfd", "polled_timerfd", "epoll", "poll_loop", "select")
VERDICTS = {
    **dict.fromkeys((*TIMED, "sleep", "condition"), ("inconclusive", "serial_phase")),
    **dict.fromkeys(("alarm", "lock_holder", "system", "popen"), ("inconclusive", "blocked_rank")),
    **dict.fromkeys(
        ("endless_receive", "endless_poll", "endless_select", "endless_beside_child"),
        ("hung", "blocked_rank"),
    ),
}


def test_only_a_wait_that_nothing_is_seen_to_end_is_hung(mpi, program, launch, diagnose, workdir):
    job = launch(mpi, program(mpi, "timed_waits.c"), *VERDICTS, ranks=len(VERDICTS) + 1)
    job.wait_at("ready")
    job.release()
    assert diagnose(job, "--output", "p.json", seconds=2.5).verdict == "inconclusive"
    profile = load([workdir / "p.json"])
    *ranks, waiter = sorted(profile.jobs[0].ranks, key=lambda rank: rank.rank)
    results = {}
    for how, rank in zip(VERDICTS, ranks, strict=True):
        pair = replace(profile.jobs[0], size=2, ranks=(rank, waiter))
        [results[how]] = judge(replace(profile, jobs=(pair,))).jobs
    assert {how: (r.verdict, r.findings[0].kind) for how, r in results.items()} == VERDICTS
    assert all("its child process sleep" in summary(results[how]) for how in ("system", "popen"))

    main = waiter.threads[0]
    assert (main.id, main.is_programs_own) == (waiter.pid, True)
    assert main.call.function == waiter.inspection.snapshots[-1].function
    assert "main" in [frame.function for frame in main.stack.frames]
    assert waiter.coverage.has_stacks
    # The MPI's own threads are there too, and are told from the program's.
    own = {
        how: sum(t.is_programs_own for t in r.threads)
        for how, r in zip(VERDICTS, ranks, strict=True)
    }
    assert (own["sleep"], own["lock_holder"]) == (1, 2)


def test_a_timed_read_is_not_woken_by_any_command(mpi, program, launch, attach, start_mpitrace):
    require_root()
    # Without optimisation, its stack needs a register that only a stop would give.
    patient = program(mpi, "patient.c", flags=["-O0"])
    prefixes = [[], [], [*TRIAL, "--"], [mpitrace_command(), "run", "--"]]
    jobs = attached, examined, tried, _ = [
        launch(mpi, patient, "timeout", prefix=prefix) for prefix in prefixes
    ]
    for job in jobs:
        job.wait_at("ready")
    attach(attached)
    tool = start_mpitrace("diagnose", "--pid", examined.pid, "--duration", 2, "--format", "json")
    tool.wait_until_tracing()
    for job in jobs:
        job.release()
    assert [list(job.told("sleeps", 1).values()) for job in jobs] == [[1]] * 4
    assert tool.wait(0).json()["verdict"] != "hung"
    for job in jobs:
        job.wait(0)
    assert json.loads(tried.stdout)["verdict"] != "hung"


NOTICES = {
    "child": "rank 0 in read() on a pipe, waiting for its child process sleep, in main",
    "socket": "rank 0 in read() on a socket, in pause_at",
    "stopped": "rank 0 stopped",
    "thread": "the other threads of rank 0 may still act",
    "pairs": "at work inside MPI",
}


def test_a_command_that_can_go_on_is_watched_to_its_end(mpi, program, launch):
    patient, prefix = program(mpi, "patient.c"), [*TRIAL, "--"]
    jobs = {
        how: launch(mpi, patient, how, prefix=prefix, ranks=4 if how == "pairs" else 2)
        for how in NOTICES
    }
    for job in jobs.values():
        job.wait_at("ready")
        job.release()
    # By the time that a later deadlock has been ended, these would have been.
    launch(mpi, program(mpi, "collective_mismatch"), prefix=prefix).wait(3)
    for how, job in jobs.items():
        wait_until(lambda how=how, job=job: NOTICES[how] in job.stderr, job, timeout=30)
        assert job.stderr.count(NOTICES[how]) == 1, job
    [sleep] = [each for each in jobs["child"].family() if each.name() == "sleep"]
    sleep.kill()
    os.kill(jobs["stopped"].rank_pids[0], signal.SIGCONT)
    for how, count in (("socket", 1), ("thread", 1), ("pairs", 3)):
        jobs[how].wait_at("waiting", count)
        jobs[how].release()
    for job in jobs.values():
        assert "Ending the job" not in job.wait(0).stderr
    notes = json.loads(jobs["child"].stdout)["jobs"][0]["notes"]
    assert "rank 0 waits for its child process sleep" in notes


@pytest.mark.parametrize(
    "how",
    ["alarm", *(pytest.param(how, marks=pytest.mark.extended) for how in ("timer", "process"))],
)
def test_a_thread_that_can_be_woken_is_no_proof(mpi, program, launch, how):
    job = launch(mpi, program(mpi, "woken.c"), how, prefix=[*TRIAL, "--"])
    assert "Ending the job" not in job.wait(0).stderr


def test_a_thread_that_nothing_can_wake_is_no_hope(mpi, program, launch):
    job = launch(mpi, program(mpi, "woken.c"), "never", prefix=[*TRIAL, "--"])
    assert json.loads(job.wait(3).stdout)["findings"][0]["proof"] == "cycle"


def test_an_operator_in_a_library_is_work(mpi, program, launch, diagnose):
    source = Path(__file__).with_name("programs") / "operator.c"
    library = build(mpi, source, flags=["-shared", "-fPIC", "-DLIBRARY"], name="libop.so")
    job = launch(mpi, program(mpi, "operator.c", flags=[str(library)]))
    job.wait_at("ready")
    job.release()
    diagnose(job).expect("inconclusive", "long_call", [])


def test_a_command_outlives_a_failure_to_watch_it(mpi, program, launch):
    failing = (
        "import sys; from mpitrace.monitor import examine; examine.announce = None;"
        "from mpitrace.cli.main import main; sys.argv[0] = 'mpitrace'; main()"
    )
    prefix = [sys.executable, "-c", failing, "diagnose", "--"]
    job = launch(mpi, program(mpi, "patient.c"), "nothing", prefix=prefix)
    job.wait_at("ready")
    wait_until(lambda: "The job runs on, unwatched" in job.stderr, job)
    job.release()
    assert "Ending the job" not in job.wait(1).stderr and "ended with status" not in job.stderr


def test_a_command_that_cannot_go_on_is_ended(mpi, program, launch):
    def tried(*command):
        return launch(mpi, *command, prefix=[*TRIAL, "--"])

    jobs = [
        (tried(program(mpi, "early_finalize")), "unmatched_calls"),
        (tried(program(mpi, "wait_cycle")), "cycle"),
        (tried(program(mpi, "tag_mismatch")), "unmatched_calls"),
        (tried("sh", "-c", f"{program(mpi, 'dead_rank')} 1 1; sleep 600"), "dead_rank"),
    ]
    for job, proof in jobs:
        assert json.loads(job.wait(3).stdout)["findings"][0]["proof"] == proof
        assert "Ending the job" in job.stderr and not job.family()
