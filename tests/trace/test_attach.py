"""What is particular to tracing a running job."""

import json
import os
import re
import signal
import subprocess

import psutil
import pytest
from kernels.pretence import as_on

from support import leftovers
from support.mpis import OPENMPI4
from support.processes import UNPRIVILEGED, wait_until
from support.product import mpitrace_command
from support.programs import barriers
from support.requirements import require_root

from .common import Timeline, lines, scenes, site_of


@pytest.fixture
def ready(launch):
    def ready(*program, **options):
        require_root()
        job = launch(OPENMPI4, *program, **options)
        job.wait_at("ready")
        return job

    return ready


@pytest.fixture
def trace(start_mpitrace):
    return lambda job, *flags, **options: start_mpitrace(
        "trace", "--pid", job.pid, *flags, **options
    ).wait_until_tracing()


def test_a_rank_that_was_stuck_before_shows_its_call(ready, trace):
    job = ready(scenes(OPENMPI4), "late")
    job.advance_to("late", count=1)
    # Only the receive burns time.
    rank = psutil.Process(job.rank_pids[0])
    before = sum(rank.cpu_times()[:2])
    wait_until(lambda: sum(rank.cpu_times()[:2]) > before + 0.05, "the receive")
    tracer = trace(job)
    wait_until(lambda: lines(tracer.stdout), "a line")
    last = lines(tracer.stop().stdout)[-1]
    assert (last.rank, last.thread, last.result) == ("0", "?", "earlier")
    assert (last.function, last.site) == ("MPI_Recv", site_of("late", "late"))
    assert "1 unfinished" in tracer.stderr
    job.advance_to("done")
    job.finish()


@pytest.mark.alone
def test_calls_that_find_the_buffer_full_are_counted(ready, trace, workdir):
    job = ready(barriers(OPENMPI4), 400_009, ranks=1)
    # There is a buffer for each CPU.
    os.sched_setaffinity(job.rank_pids[0], [min(os.sched_getaffinity(0))])
    tracer = trace(job, "--output", "t.txt", "--format", "text")
    tracer.send_signal(signal.SIGSTOP)
    job.advance_to("done")
    tracer.send_signal(signal.SIGCONT)
    tracer.stop()

    text = (workdir / "t.txt").read_text()
    lost = sum(map(int, re.findall(r"--- (\d+) calls lost ---", text)))
    assert lost > 0 and text.count("MPI_Barrier") + lost == 400_009
    assert f"Warning: {lost:,} calls of rank 0 found no room" in tracer.stderr


@pytest.mark.alone
def test_probes_go_in_time_while_nobody_reads(ready, cleanup, workdir):
    job = ready(scenes(OPENMPI4), "endless", ranks=1)
    [pid] = job.rank_pids
    command = [mpitrace_command(), "trace", "--pid", str(pid), "--duration", "1"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    tracer = cleanup.enter_context(subprocess.Popen(command, pipesize=4096, **pipes))
    cleanup.callback(tracer.kill)
    job.release()
    assert tracer.stderr.readline().startswith("Tracing 1 rank with BPF")
    wait_until(lambda: not leftovers.of(pid)["breakpoints"], "the probes to go")
    assert tracer.poll() is None

    text, said = tracer.communicate(timeout=60)
    assert tracer.returncode == 0
    assert f"Traced {len(lines(text)):,} calls" in said and len(text) > 4096
    assert re.search(r"Probes took up to ~\d", said)


@pytest.mark.alone
def test_a_reader_that_leaves_ends_the_trace(ready, start):
    job = ready(scenes(OPENMPI4), "endless", ranks=1)
    job.release()
    script = 'set -o pipefail; "$@" | head -n 3'
    head = start(
        ["bash", "-c", script, "bash", mpitrace_command(), "trace", "--pid", job.pid]
    ).wait()
    assert len(lines(head.stdout)) == 2
    assert "Error" not in head.stderr and "Traceback" not in head.stderr
    assert not leftovers.of(job.rank_pids[0])["breakpoints"]


def test_two_jobs_keep_their_ranks_apart_on_stdout(ready, trace):
    first, second = (ready(barriers(OPENMPI4), calls, ranks=1) for calls in (31, 101))
    tracer = trace(first, "--pid", second.pid, "--format", "json")
    for job in (first, second):
        job.advance_to("done")
    timeline = json.loads(tracer.stop().stdout)
    tracks = {rank["pid"]: rank["track"] for rank in timeline["otherData"]["ranks"]}
    events = [event["pid"] for event in timeline["traceEvents"] if event["ph"] == "X"]
    assert [events.count(tracks[job.rank_pids[0]]) for job in (first, second)] == [31, 101]
    assert "RANK/2 is a rank of launch" in tracer.stderr


def test_a_job_with_the_recorder_is_traced_without_its_sites(ready, trace):
    job = ready(
        barriers(OPENMPI4), 31, ranks=1, prefix=[mpitrace_command(), "run", "--listen", "0", "--"]
    )
    tracer = trace(job)
    job.advance_to("done")
    assert [line.function for line in lines(tracer.stop().stdout)] == ["MPI_Barrier"] * 31
    assert "recorder hides the call sites" in tracer.stderr
    job.finish()


def test_linux_4_18_takes_the_programs(ready, trace, workdir):
    job = ready(barriers(OPENMPI4), 31, ranks=1)
    tracer = trace(job, "--output", "t.json", "--functions", "MPI_Barrier", env=as_on("4.18"))
    job.advance_to("done")
    tracer.stop()
    assert Timeline(workdir / "t.json").counts(0) == {"MPI_Barrier": 31}


def test_without_root_the_remedy_is_to_trace_from_launch(ready, mpitrace):
    job = ready(barriers(OPENMPI4), 31, ranks=1, user=UNPRIVILEGED)
    error = mpitrace("trace", "--pid", job.pid, user=UNPRIVILEGED, status=1).error()
    assert "BPF needs root" in error and "`mpitrace trace -- mpirun" in error
    roots = ready(barriers(OPENMPI4), 31, ranks=1)
    error = mpitrace("trace", "--pid", roots.pid, user=UNPRIVILEGED, status=1).error()
    assert "another user" in error and "`mpitrace trace -- mpirun" in error
