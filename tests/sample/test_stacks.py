"""Snapshots name the call and its site, and leave the process as it was."""

import os
import signal
import sys
from pathlib import Path

import psutil
import pytest
from sample.common import PROGRAMS, site_line, without_perf

from mpitrace.profile.values import Location
from mpitrace.target.procfs import read_stat, status_number
from support.mpis import DEBIAN_MPIS, MPICH4, OPENMPI4, PYTHON
from support.processes import wait_until
from support.programs import build
from support.requirements import require_root


def stick(job):
    pids = job.wait_at("ready")
    job.advance_to("stuck", count=1)
    return pids


def call_of(stacks_of, pid, function):
    def find():
        call = next((thread.call for thread in stacks_of(pid).threads if thread.call), None)
        return call if call and call.function == function else None

    return wait_until(find, function, timeout=30)


def asleep(stacks_of, pid):
    wait_until(lambda: read_stat(pid).state == "S", "sleep")
    return stacks_of(pid).threads[0]


def functions(thread):
    return [frame.function for frame in thread.frames]


@pytest.mark.every_mpi
def test_both_sides_of_a_hang_are_found_without_a_stop(mpi, launch, stacks_of):
    job = launch(mpi, build(mpi, PROGRAMS / "stuck.c"), "receive")
    culprit, victim = stick(job)
    site = call_of(stacks_of, victim, "MPI_Recv").location
    assert (site.function, Path(site.file).name) == ("receive", "stuck.c")
    assert site.line == site_line("stuck.c")
    thread = asleep(stacks_of, culprit)
    assert thread.outside_mpi and thread.complete and not thread.paused_seconds
    assert functions(thread)[thread.program_frame :][:3] == ["pause_at", "load_step", "main"]
    assert os.readlink(f"/proc/{culprit}/fd/{thread.syscall.arguments[0]}").startswith("socket:")
    job.finish()


@pytest.mark.parametrize("mpi", DEBIAN_MPIS, ids=str)
def test_finalize_is_named_though_it_may_leave_no_frame(mpi, launch, stacks_of):
    job = launch(mpi, build(mpi, PROGRAMS / "stuck.c"), "finalize")
    assert call_of(stacks_of, stick(job)[1], "MPI_Finalize").location.function == "main"
    job.finish()


@pytest.mark.parametrize("flags", [["-s"], ["-s", "-no-pie", "-fno-plt"]], ids=" ".join)
def test_a_stripped_program_gives_the_call_and_no_wrong_name(flags, launch, stacks_of):
    job = launch(MPICH4, build(MPICH4, PROGRAMS / "stuck.c", flags=flags), "thread")
    site = call_of(stacks_of, stick(job)[1], "MPI_Recv").location
    assert (site.module, site.function, site.line) == ("stuck", None, None)
    job.finish()


@pytest.mark.parametrize("mpi", DEBIAN_MPIS, ids=str)
@pytest.mark.parametrize("binding", ["-DMODULE", "-DF08"])
def test_a_fortran_call_has_its_c_name_and_the_program_s_site(mpi, binding, launch, stacks_of):
    job = launch(mpi, build(mpi, PROGRAMS / "stuck.F90", flags=[binding]))
    site = call_of(stacks_of, stick(job)[1], "MPI_Barrier").location
    assert (site.function, site.line) == ("solver::exchange", site_line("stuck.F90"))
    job.finish()


def test_a_call_from_python_is_found(launch, stacks_of):
    job = launch(OPENMPI4, PYTHON, build(None, PROGRAMS / "stuck.py"))
    assert call_of(stacks_of, stick(job)[1], "MPI_Barrier").location.module.startswith("MPI.")
    job.finish()


def test_a_call_with_a_pending_return_probe_is_named(launch, attach, stacks_of):
    job = launch(OPENMPI4, build(OPENMPI4, PROGRAMS / "stuck.c"), "receive")
    job.wait_at("ready")
    attach(job, "--backend", "bpf", "--returns", "on", "--overhead", "off")
    job.advance_to("stuck", count=1)
    victim = job.rank_pids[1]
    wait_until(lambda: call_of(stacks_of, victim, "MPI_Recv").location == Location(), "the probe")
    assert not stacks_of(victim).threads[0].complete
    job.finish()


def bystander(launch, *arguments, flags=()):
    job = launch(None, build(None, PROGRAMS / "bystander.c", flags=flags), *arguments, ranks=1)
    job.wait_at("ready")
    return job


def test_a_sleeper_that_needs_its_frame_pointer_is_unwound(launch, stacks_of):
    job = bystander(launch, flags=["-O0"])
    thread = asleep(stacks_of, job.pid)
    assert thread.complete
    assert functions(thread)[1:3] == ["pause_at", "main"]


def test_a_signal_handler_is_unwound_to_main(launch, stacks_of):
    job = bystander(launch, "handler")
    job.release()
    wait_until(lambda: functions(stacks_of(job.pid).threads[0])[0] == "spin", "the handler")
    assert "main" in functions(stacks_of(job.pid).threads[0])


def test_a_loop_that_changes_nothing_repeats_its_fingerprint(launch, stacks_of):
    job = bystander(launch)
    assert asleep(stacks_of, job.pid).fingerprint is None
    job.release()
    wait_until(lambda: functions(stacks_of(job.pid).threads[0])[0] == "spin", "the loop")
    fingerprints = {stacks_of(job.pid).threads[0].fingerprint for _ in range(20)}
    assert None not in fingerprints and len(fingerprints) == 1


def test_a_stopped_process_stays_stopped(launch, stacks_of):
    job = bystander(launch, flags=["-O0"])
    job.release()
    wait_until(lambda: functions(stacks_of(job.pid).threads[0])[0] == "spin", "the loop")
    job.send_signal(signal.SIGSTOP)
    wait_until(lambda: read_stat(job.pid).state == "T", "the stop")
    [thread] = stacks_of(job.pid).threads
    assert (thread.state, functions(thread)[:2]) == ("T", ["spin", "main"])
    assert thread.paused_seconds > 0
    wait_until(lambda: read_stat(job.pid).state == "T", "the stop to be kept")
    job.send_signal(signal.SIGCONT)
    job.send_signal(signal.SIGUSR1)
    job.wait()


def test_uninterruptible_sleep_is_seen_and_not_waited_for(launch, stacks_of):
    job = bystander(launch, "vfork", flags=["-O0"])
    job.advance_to("child")
    wait_until(lambda: read_stat(job.pid).state == "D", "the parent's sleep")
    [thread] = stacks_of(job.pid).threads
    assert thread.state == "D" and thread.frames and not thread.paused_seconds
    assert status_number(job.pid, "TracerPid") == 0
    job.finish()


@pytest.mark.parametrize("habit", ["epoll", "signals"])
def test_stops_go_unnoticed_even_if_mpitrace_is_killed(habit, launch, start):
    require_root()
    job = bystander(launch, habit)
    job.release()
    reader = start([*without_perf(), sys.executable, PROGRAMS / "read_stacks.py", job.pid])
    reader.wait_for_line("50 stops", "stdout")
    helpers = psutil.Process(reader.pid).children()
    assert len(helpers) == 2
    reader.send_signal(signal.SIGKILL)
    wait_until(lambda: all(has_ended(helper) for helper in helpers), "the helpers to end")
    job.send_signal(signal.SIGUSR1)
    job.wait()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
