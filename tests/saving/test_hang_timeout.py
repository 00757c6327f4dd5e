"""`run --hang-timeout` ends a job that stands still, and no other."""

import contextlib
import ctypes
import os
import signal
import time
from pathlib import Path

import psutil
import pytest

from mpitrace.monitor.news import parse_news
from support.mpis import MPICH4, OPENMPI4
from support.processes import UNPRIVILEGED, wait_until
from support.stalling import YIELDING, finding_in, is_alive, line_of, run_with, stalling

PTRACE_DETACH, PTRACE_SEIZE, PTRACE_INTERRUPT = 17, 0x4206, 0x4207
WAIT_FOR_ALL = 0x40000000


def assert_left_alone(job, workdir, seconds=1.5):
    """With a timeout of half a second, the nodes would be asked for evidence within that time."""
    deadline = time.monotonic() + seconds
    while time.monotonic() < deadline:
        assert not list(workdir.glob("out/.*.request")) and job.returncode is None, job
        time.sleep(0.05)


def wait_for_progress(workdir):
    """Until the standstill at a checkpoint is over, and the collector has had time to hear it."""
    serials = set()

    def has_moved_on():
        every = [parse_news(path.read_bytes()) for path in workdir.glob("out/.*.news")]
        serials.update(news.serial for news in every if not news.still_ms)
        return len(serials) > 2 and not list(workdir.glob("out/.*.request"))

    wait_until(has_moved_on, "the job to move on")


@contextlib.contextmanager
def stopped(*processes):
    for each in processes:
        each.suspend()
    try:
        yield
    finally:
        for each in processes:
            each.resume()


@contextlib.contextmanager
def debugged(process):
    ptrace = ctypes.CDLL(None).ptrace
    assert ptrace(PTRACE_SEIZE, process.pid, None, None) == 0
    ptrace(PTRACE_INTERRUPT, process.pid, None, None)
    os.waitpid(process.pid, WAIT_FOR_ALL)
    try:
        yield
    finally:
        ptrace(PTRACE_DETACH, process.pid, None, None)


@contextlib.contextmanager
def frozen(process):
    root, control, on, off = Path("/sys/fs/cgroup/freezer"), "freezer.state", "FROZEN", "THAWED"
    if not root.exists():
        root, control, on, off = root.parent, "cgroup.freeze", "1", "0"
    (group := root / f"mpitrace-test-{process.pid}").mkdir()
    try:
        (group / "cgroup.procs").write_text(str(process.pid))
        (group / control).write_text(on)
        yield
    finally:
        (group / control).write_text(off)
        (root / "cgroup.procs").write_text(str(process.pid))
        group.rmdir()


def savers(job):
    return [each for each in job.family() if each.name() == "mpitrace-saver"]


def test_only_a_job_that_is_free_to_run_and_heard_from_is_ended(launch, mpitrace, workdir):
    prefix = run_with("500ms", UNPRIVILEGED)
    options = {"prefix": prefix, "user": UNPRIVILEGED, "env": YIELDING}
    job = launch(OPENMPI4, stalling(OPENMPI4), "later", **options)
    pids = job.wait_at("ready")
    job.release()
    [saver] = savers(job)
    wait_for_progress(workdir)
    for holding in (stopped, debugged, frozen):
        with holding(psutil.Process(pids[1])):
            assert_left_alone(job, workdir)
    with stopped(saver):
        (workdir / "stall").touch()
        assert_left_alone(job, workdir)

    job.wait(124)
    assert not any(map(is_alive, pids))
    assert job.stderr.count("HUNG") == 1 and "HUNG: rank 1 is blocked outside MPI" in job.stderr
    assert "FIFO" in job.stderr and line_of("block") in job.stderr
    finding = finding_in(mpitrace, "out")
    assert (finding["kind"], finding["culprits"]) == ("blocked_rank", [1])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--hang-timeout", "soon"], "not a length of time"),
        (["--hang-timeout", "0"], "not a length of time"),
        (["--hang-timeout", "5m", "--functions", "MPI_Send"], "Leave out --functions"),
        (["--hang-timeout", "5m", "--backend", "bpf"], "Leave out --backend"),
    ],
)
def test_a_timeout_that_cannot_work_is_refused_at_once(mpitrace, workdir, arguments, cause):
    result = mpitrace("run", *arguments, "--", "touch", "started", status=None)
    assert result.returncode in (1, 2) and cause in result.stderr
    assert not list(workdir.iterdir())


@pytest.mark.extended
@pytest.mark.parametrize("mpi", [OPENMPI4, MPICH4], ids=str)
@pytest.mark.parametrize("fault", ["block", "loop", "poll", "finalize"])
def test_each_kind_of_stall_is_ended_with_its_line(mpi, launch, mpitrace, fault):
    job = launch(mpi, stalling(mpi), fault, prefix=run_with("2s"), env=YIELDING)
    job.wait_at("ready")
    job.finish(124)
    assert job.stderr.count("HUNG") == 1
    # A rank that sleeps between polls may be seen on either line of its loop.
    places = {"finalize": line_of("block"), "poll": "poll_for_message (stalling.c:"}
    assert (places.get(fault) or line_of(fault)) in job.stderr
    assert 1 in finding_in(mpitrace, "out")["culprits"]


@pytest.mark.extended
def test_a_proven_deadlock_on_two_nodes_does_not_wait_for_the_timeout(launch, cluster):
    options = {"prefix": run_with("1m"), "cluster": cluster, "env": YIELDING}
    job = launch(OPENMPI4, stalling(OPENMPI4), "recv", **options)
    job.wait_at("ready")
    job.finish(124)
    assert "it cannot go on" in job.stderr and "Proof" in job.stderr
    assert line_of("recv") in job.stderr


@pytest.mark.extended
def test_a_silent_node_holds_the_timeout_off(launch, cluster, workdir):
    options = {"prefix": run_with("500ms"), "cluster": cluster, "env": YIELDING}
    job = launch(OPENMPI4, stalling(OPENMPI4), "later", **options)
    job.wait_at("ready")
    job.release()
    wait_for_progress(workdir)
    with stopped(savers(job)[0]):
        (workdir / "stall").touch()
        assert_left_alone(job, workdir, seconds=6)
    job.wait(124)


@pytest.mark.extended
@pytest.mark.parametrize("on_sigterm", ["ignores", "aborts"])
def test_under_the_launcher_every_rank_is_ended(launch, mpitrace, on_sigterm):
    command = [*run_with("2s"), stalling(OPENMPI4), "block", on_sigterm]
    job = launch(OPENMPI4, *command, ranks=3, env=YIELDING)
    pids = job.wait_at("ready")
    job.finish(None)
    assert job.returncode == 124 or (on_sigterm, job.returncode) == ("aborts", signal.SIGTERM)
    assert job.stderr.count("HUNG") == 1
    wait_until(lambda: not any(map(is_alive, pids)), "the ranks' end")
    assert finding_in(mpitrace, "out")["culprits"] == [2]


@pytest.mark.extended
def test_time_before_init_and_after_finalize_is_no_hang(launch, workdir):
    job = launch(OPENMPI4, stalling(OPENMPI4), "init", prefix=run_with("500ms"), env=YIELDING)
    first, _ = job.wait_at("before")
    assert_left_alone(job, workdir)
    job.release(first)
    job.wait_for_line("Warning: --hang-timeout leaves the job running, with no news of 1 rank (1)")
    job.advance_to("ready")
    job.advance_to("finalized")
    wait_for_progress(workdir)
    assert_left_alone(job, workdir, seconds=3)
    job.finish(0)


@pytest.mark.extended
def test_a_script_is_ended_only_when_all_its_launches_stand_still(launch, workdir):
    words = " ".join(map(str, OPENMPI4.command(stalling(OPENMPI4), ranks=2)))
    script = f"{words} fine; {words} block & {words} later; touch went-on"
    job = launch(None, *run_with("2s"), "sh", "-c", script, env={**OPENMPI4.env, **YIELDING})
    job.wait_at("ready")
    job.advance_to("finalized")
    pids = job.advance_to("ready", count=4)
    job.release()
    wait_for_progress(workdir)
    assert_left_alone(job, workdir, seconds=5)
    (workdir / "stall").touch()
    job.wait(124)
    assert job.stderr.count("HUNG") == 2
    assert not any(map(is_alive, pids)) and not (workdir / "went-on").exists()


@pytest.mark.extended
@pytest.mark.timeout(900)
def test_fifty_healthy_runs_with_long_quiet_phases_are_never_ended(launch, workdir):
    """Each has three phases of 85% of the timeout, in which no rank completes a call."""
    env = {**YIELDING, "QUIET_MS": "2550"}
    for _ in range(5):
        command = [*run_with("3s"), *OPENMPI4.command(stalling(OPENMPI4), "quiet", ranks=2)]
        command[-2:-2] = ["env", "-u", "HANDSHAKE_SOCKET"]
        jobs = [launch(None, *command, env={**OPENMPI4.env, **env}) for _ in range(10)]
        for job in jobs:
            assert "--hang-timeout" not in job.wait(0).stderr
