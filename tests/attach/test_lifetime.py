"""How an attach ends, and what it leaves in the job."""

import json
import os
import signal

import psutil
import pytest

from support.mpis import MPICH4, OPENMPI4
from support.namespaces import inner_pid
from support.processes import wait_until
from support.product import barrier_counts, counts, ranks_of
from support.programs import barriers
from support.prometheus import wait_for_calls


@pytest.fixture
def two_phases(launch, program):
    job = launch(OPENMPI4, program(OPENMPI4, "two_phases.c"))
    job.wait_at("ready")
    return job


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_ends_it_with_a_report(number, two_phases, attach, is_probed):
    tracer = attach(two_phases, "--overhead", "off", "--format", "json")
    two_phases.advance_to("between", count=1)
    wait_for_calls(tracer.address, "MPI_Recv", 1)
    tracer.stop(number)

    assert tracer.json() == tracer.final_profile()
    receiver, sender = ranks_of(tracer.json())
    assert counts(receiver) == {"MPI_Barrier": 13, "MPI_Recv": 1}
    assert (receiver["state"], sender["state"]) == ("running", "running")
    assert receiver["current_call"]["function"] == "MPI_Recv"
    wait_until(lambda: not any(map(is_probed, two_phases.rank_pids)), "the probes to go")
    two_phases.finish()


@pytest.mark.alone
def test_duration_ends_it(waiting_job, attach):
    job = waiting_job()
    ranks = ranks_of(attach(job, "--duration", "1s").final_profile())
    assert [rank["state"] for rank in ranks] == ["running"] * 2
    assert all(rank["observed_seconds"] >= 0.9 for rank in ranks)


def test_a_killed_tracer_leaves_nothing(two_phases, attach, is_probed):
    tracer = attach(two_phases, "--overhead", "off")
    two_phases.advance_to("between", count=1)
    wait_for_calls(tracer.address, "MPI_Recv", 1)
    tracer.send_signal(signal.SIGKILL)
    tracer.wait(-signal.SIGKILL)

    wait_until(lambda: not tracer.family(), "the tracer's helpers to end")
    wait_until(lambda: not any(map(is_probed, two_phases.rank_pids)), "the probes to go")
    # Rank 0 now returns from a call whose return probe has gone.
    two_phases.finish()


def test_two_tracers_count_apart(two_phases, attach):
    early, throughout = (attach(two_phases, "--overhead", "off") for _ in range(2))
    two_phases.advance_to("between", count=1)
    wait_for_calls(early.address, "MPI_Recv", 1)
    late = attach(two_phases, "--overhead", "off")
    assert barrier_counts(early.profile()) == dict.fromkeys(two_phases.rank_pids, 13)

    two_phases.finish()
    assert barrier_counts(throughout.final_profile()) == dict.fromkeys(two_phases.rank_pids, 42)
    assert barrier_counts(late.final_profile()) == dict.fromkeys(two_phases.rank_pids, 29)


@pytest.mark.alone
@pytest.mark.parametrize("sign", ["capstone", "bpf-map", "bpf_link"])
def test_the_job_ends_during_the_attach(sign, waiting_job, attach):
    """The ranks are killed once the tracer has its backend, a map, or its first probes."""
    job = waiting_job(ranks=4)
    tracer = attach(job, wait=False)
    while tracer.returncode is None and "Tracing " not in tracer.stderr:
        if sign in held_by(tracer.pid):
            break
    for pid in job.rank_pids:
        os.kill(pid, signal.SIGKILL)

    if tracer.wait(status=None).returncode == 0:
        assert {rank["state"] for rank in ranks_of(tracer.final_profile())} == {"died"}
    else:
        assert tracer.returncode == 1
        assert "ended" in tracer.error()
    assert "Traceback" not in tracer.stderr


def held_by(pid):
    """The names of what a process has mapped or open, as one text."""
    try:
        with open(f"/proc/{pid}/maps") as maps:
            return maps.read() + " ".join(map(os.readlink, os.scandir(f"/proc/{pid}/fd")))
    except OSError:
        return ""


def test_a_reused_pid_is_another_process(launch, attach, program, pid_namespace):
    def singleton(calls, *prefix):
        command = [*pid_namespace.prefix, *prefix, barriers(MPICH4), calls]
        job = launch(None, *command, ranks=1, env=MPICH4.env)
        return job, inner_pid(*job.wait_at("ready"))

    (first, reused), (keeper, kept) = singleton(13), singleton(29)
    tracer = attach(reused, "--pid", kept, "--overhead", "off", prefix=pid_namespace.prefix)
    first.advance_to("done")
    first.finish()
    stranger, pid = singleton(101, program(None, "with_pid.c"), reused)
    assert pid == reused
    stranger.advance_to("done")
    keeper.advance_to("done")
    keeper.finish()

    profile = tracer.final_profile()
    assert len(profile["jobs"]) == 2
    assert barrier_counts(profile) == {reused: 13, kept: 29}


def test_every_function_of_eight_ranks_within_the_usual_file_limit(waiting_job, attach):
    job = waiting_job(7, ranks=8)
    limit = ["prlimit", "--nofile=1024:1024"]
    tracer = attach(job, "--functions", "*", "--overhead", "off", prefix=limit)
    job.advance_to("done")

    assert psutil.Process(tracer.pid).num_fds() < 256
    assert barrier_counts(tracer.profile()) == dict.fromkeys(job.rank_pids, 7)
    assert "MPI_Barrier" in tracer.stdout
    job.finish()


def test_the_saved_profile_is_what_report_shows(waiting_job, attach, mpitrace):
    job = waiting_job()
    tracer = attach(job, "--overhead", "off")
    job.advance_to("done")
    tracer.stop()
    assert mpitrace("report", tracer.output).stdout == tracer.stdout
    shown = mpitrace("report", tracer.output, "--format", "json").json()
    assert shown == json.loads(tracer.output.read_text())


@pytest.mark.alone
def test_a_tracer_with_no_return_probes_counts_beside_one_that_has_them(waiting_job, attach):
    job = waiting_job()
    timing, counting = attach(job, "--returns", "on"), attach(job, "--returns", "off")
    job.advance_to("done")
    for tracer in (timing, counting):
        assert barrier_counts(tracer.profile()) == dict.fromkeys(job.rank_pids, 31)
