"""What is particular to tracing from launch."""

import os
import re
import signal
import sys

import psutil
import pytest

from support.mpis import MPICH4, OPENMPI4
from support.namespaces import with_mounts
from support.paths import ROOT
from support.processes import UNPRIVILEGED, wait_until
from support.product import mpitrace_command
from support.programs import barriers, build
from support.requirements import require_root

from .common import Timeline, by_pid, lines, scenes

TRACE = [mpitrace_command(), "trace"]
TO_FILE = [*TRACE, "--output", "t.json", "--"]
RING_CALLS = 1 << 19


def run_through(job):
    job.wait_at("ready")
    job.advance_to("done")
    return job.finish()


def writers(workdir):
    return [
        process
        for process in psutil.process_iter(["cmdline"])
        if re.match(f".*trace-writer {workdir}/", " ".join(process.info["cmdline"] or ()))
    ]


def test_the_job_keeps_its_input_output_and_status(mpitrace, workdir):
    earlier = "ENTERED RANK THREAD MICROSECONDS RESULT FUNCTION SITE\n"
    (workdir / "t.json").write_text(earlier)
    script = 'cat; echo "$0" >&2; exit 7'
    done = mpitrace(*TO_FILE[1:], "sh", "-c", script, "own", input="text", status=7)
    assert done.stdout == "text"
    assert done.stderr.splitlines()[1:] == [
        "own",
        "No MPI rank was traced, and the command failed: see its own messages.",
    ]
    assert {path.name: path.read_text() for path in workdir.iterdir()} == {"t.json": earlier}


def test_a_signal_reaches_the_job_and_the_timeline_is_whole(launch, workdir):
    user = {"user": UNPRIVILEGED, "prefix": [mpitrace_command(UNPRIVILEGED), *TO_FILE[1:]]}
    job = launch(None, barriers(MPICH4), 31, ranks=1, env=MPICH4.env, **user)
    job.wait_at("ready")
    job.advance_to("done")
    # Any other thread, such as numpy's, would take signals that are meant for the job.
    assert psutil.Process(job.pid).num_threads() == 1
    job.send_signal(signal.SIGTERM)
    job.wait(-signal.SIGTERM)
    assert Timeline(workdir / "t.json").counts(None) == {"MPI_Barrier": 31}
    assert not writers(workdir)


def test_the_rank_has_no_child_or_descriptor_of_ours(launch, workdir):
    seen = []
    for prefix in ([], TO_FILE):
        job = launch(None, barriers(MPICH4), 31, ranks=1, env=MPICH4.env, prefix=prefix)
        rank = psutil.Process(*job.wait_at("ready"))
        seen.append((len(rank.children()), rank.num_fds()))
    assert seen[0] == seen[1]
    [writer] = writers(workdir)
    held = [
        os.readlink(f"/proc/{writer.pid}/fd/{fd}") for fd in os.listdir(f"/proc/{writer.pid}/fd")
    ]
    assert all("mpitrace" in path for path in held)


def test_a_stopped_writer_never_blocks_the_job(launch, workdir):
    prefix = [*TRACE, "--output", "t.txt", "--format", "text", "--"]
    job = launch(OPENMPI4, barriers(OPENMPI4), 600_011, ranks=1, prefix=prefix)
    job.wait_at("ready")
    [first] = wait_until(lambda: list(workdir.glob(".*/*.0.spool")), "the spool")
    [writer] = writers(workdir)
    writer.suspend()
    try:
        job.advance_to("done")
    finally:
        writer.resume()
    wait_until(lambda: first.stat().st_size > 1 << 24, "the ring to be emptied")
    job.finish()

    text = (workdir / "t.txt").read_text()
    lost = sum(map(int, re.findall(r"--- (\d+) calls lost ---", text)))
    # MPI_Init may still have been in the ring.
    assert 600_011 - lost == text.count("MPI_Barrier") in (RING_CALLS - 1, RING_CALLS)
    assert lines(text[-200:])[-1].function == "MPI_Finalize"
    assert f"Warning: {lost:,} calls of rank 0 found no room" in job.stderr


def test_the_last_of_a_disk_is_left_to_the_job(launch, workdir):
    small = workdir / "small"
    small.mkdir()
    mounted = with_mounts(["mount", "-t", "tmpfs", "-o", "size=512k", "none", small])
    prefix = [*mounted, "env", f"--chdir={small}", *TRACE, "--"]
    job = run_through(launch(OPENMPI4, barriers(OPENMPI4), 20_011, ranks=1, prefix=prefix))
    assert re.search(r"Traced 0 calls .* 20,013 lost", job.stderr)


def test_a_timeline_too_big_for_its_disk_keeps_what_fits(launch, workdir):
    small = workdir / "small"
    small.mkdir()
    mounted = with_mounts(["mount", "-t", "tmpfs", "-o", "size=8m", "none", small])
    then_copy = ["sh", "-c", '"$@" && cp small/t.json .', "sh"]
    prefix = [*mounted, *then_copy, *TRACE, "--output", "small/t.json", "--"]
    job = run_through(launch(OPENMPI4, barriers(OPENMPI4), 70_001, ranks=1, prefix=prefix))
    timeline = Timeline(workdir / "t.json")
    [rank] = timeline.about["ranks"]
    assert timeline.counts(0)["MPI_Barrier"] > 0 and rank["lost_calls"] > 0
    assert rank["calls"] + rank["lost_calls"] == 70_003
    assert "found no room" in job.stderr


def test_a_rank_that_adopts_orphans_does_not_get_the_writer(launch, workdir):
    adopting = (
        "import ctypes, os, sys; ctypes.CDLL(None).prctl(36, 1, 0, 0, 0);"  # SET_CHILD_SUBREAPER
        "os.execv(sys.argv[1], sys.argv[1:])"
    )
    prefix = [*TO_FILE, sys.executable, "-c", adopting]
    job = launch(None, barriers(MPICH4), 31, ranks=1, env=MPICH4.env, prefix=prefix)
    rank = psutil.Process(*job.wait_at("ready"))
    [writer] = writers(workdir)
    assert writer.ppid() != rank.pid


def test_a_writer_that_cannot_be_run_is_named(launch, workdir):
    (workdir / "writer").write_text("for another processor")
    (workdir / "writer").chmod(0o755)
    prefix = [*TO_FILE, "env", f"MPITRACE_TRACE_WRITER={workdir}/writer:{workdir}"]
    job = run_through(launch(None, barriers(MPICH4), 31, ranks=1, env=MPICH4.env, prefix=prefix))
    assert f"cannot run {workdir}/writer: Exec format error" in job.stderr


def test_a_spool_that_cannot_be_read_is_named(launch, workdir):
    job = launch(OPENMPI4, barriers(OPENMPI4), 31, prefix=TO_FILE)
    job.wait_at("ready")
    wait_until(lambda: sum(p.stat().st_size > 0 for p in workdir.glob(".*/*.spool")) == 2, "spools")
    with next(workdir.glob(".*/*.spool")).open("r+b") as spool:
        spool.write(b"\xff\xff")
    job.advance_to("done")
    job.finish()
    timeline = Timeline(workdir / "t.json")
    [whole] = timeline.about["ranks"]
    assert timeline.counts(whole["rank"]) == {"MPI_Barrier": 31}
    assert "Warning: A rank was left out: its spool is damaged" in job.stderr
    assert f"the trace lacks rank {1 - whole['rank']} of launch" in job.stderr


@pytest.mark.alone
def test_the_job_runs_on_after_the_duration(launch, workdir):
    prefix = [*TRACE, "--duration", "1", "--output", "t.json", "--"]
    job = launch(OPENMPI4, scenes(OPENMPI4), "endless", ranks=1, prefix=prefix)
    job.wait_at("ready")
    job.release()
    job.wait_for_line("The trace is in")
    timeline = Timeline(workdir / "t.json")
    wait_until(lambda: not writers(workdir), "the writer to end")
    (workdir / "stop").touch()
    job.wait_at("done")
    job.finish()
    assert len(timeline.calls(0)) < by_pid(job, "calls")[0]
    assert job.stderr.splitlines()[-1].startswith("The trace is in")
    assert sorted(path.name for path in workdir.iterdir()) == ["stop", "t.json"]


@pytest.mark.alone
def test_the_job_runs_on_after_the_reader_has_left(launch, workdir):
    script = 'exec "$0" trace --format text --output >(head -n 3) -- "$@"'
    prefix = ["bash", "-c", script, mpitrace_command()]
    job = launch(OPENMPI4, scenes(OPENMPI4), "endless", ranks=1, prefix=prefix)
    job.wait_at("ready")
    job.release()
    wait_until(lambda: len(lines(job.stdout)) == 2, "two calls")
    wait_until(lambda: not writers(workdir), "the writer to end")
    (workdir / "stop").touch()
    job.wait_at("done")
    assert len(job.finish().stderr.splitlines()) == 1
    assert [path.name for path in workdir.iterdir()] == ["stop"]


@pytest.mark.parametrize(("mpi", "form"), [(OPENMPI4, "around"), (MPICH4, "under")], ids=str)
def test_two_nodes_make_one_timeline(mpi, form, launch, cluster, workdir):
    if form == "around":
        job = launch(mpi, barriers(mpi), 19, cluster=cluster, prefix=TO_FILE)
    else:
        job = launch(mpi, *TO_FILE, barriers(mpi), 19, cluster=cluster)
    run_through(job)
    timeline = Timeline(workdir / "t.json")
    assert timeline.track_names() == ["rank 0 (barriers on n1)", "rank 1 (barriers on n2)"]
    assert timeline.counts(0) == timeline.counts(1) == {"MPI_Barrier": 19}
    # These nodes share a clock, so no rank leaves a barrier before the other has entered it.
    for pair in zip(timeline.calls(0), timeline.calls(1), strict=True):
        assert max(call["ts"] for call in pair) < min(call["ts"] + call["dur"] for call in pair)
    assert job.stderr.count("as well as the nodes' clocks") == 1
    assert "nodes' clocks" in timeline.about["clock"]
    assert not list(workdir.glob(".mpitrace*"))


def test_under_the_launcher_the_death_of_rank_0_ends_the_job(launch, workdir):
    job = launch(OPENMPI4, *TO_FILE, barriers(OPENMPI4), 19)
    job.wait_at("ready")
    os.kill(job.advance_to("done")[0], signal.SIGKILL)
    assert job.wait(None).returncode != 0
    wait_until((workdir / "t.json").exists, "the timeline")
    timeline = Timeline(workdir / "t.json")
    assert timeline.counts(0) == timeline.counts(1) == {"MPI_Barrier": 19}
    wait_until(lambda: not list(workdir.glob(".mpitrace*")), "the spools to go")


def test_a_writer_that_is_killed_leaves_the_job_alone_and_is_missed(launch, workdir):
    prefix = [*TRACE, "--functions", "MPI_Barier", "--"]
    job = launch(None, barriers(MPICH4), 31, ranks=1, env=MPICH4.env, prefix=prefix)
    job.wait_at("ready")
    wait_until(lambda: any(p.stat().st_size for p in workdir.glob(".*/*.spool")), "the spool")
    [writer] = writers(workdir)
    writer.kill()
    job.advance_to("done")
    job.finish()
    assert "The trace stops early: its writer was killed" in job.stderr
    assert "no function that matches MPI_Barier was called" in job.stderr


def test_a_collector_that_is_killed_is_missed_and_cleared_up_after(launch, workdir):
    job = launch(None, barriers(MPICH4), 31, ranks=1, env=MPICH4.env, prefix=TO_FILE)
    job.wait_at("ready")
    wait_until(lambda: list(workdir.glob(".*/*.spool")), "the spool")
    [collector] = [p for p in psutil.Process(job.pid).children() if os.getsid(p.pid) == p.pid]
    collector.kill()
    job.advance_to("done")
    assert "the process that wrote it was killed" in job.finish().stderr
    assert not list(workdir.glob(".*/*.spool"))


def test_a_static_program_is_traced_with_bpf_or_not_started(launch, workdir):
    require_root()
    libraries = [
        "-l:libmpich.a",
        "-lpthread",
        "-lhwloc",
        "-lucp",
        "-lucs",
        "-lm",
        "-Wl,--as-needed",
    ]
    static = build(MPICH4, ROOT / "tests/run/programs/reductions.c", flags=libraries)
    launch(MPICH4, static, prefix=TO_FILE).wait()
    timeline = Timeline(workdir / "t.json")
    assert timeline.counts(1) == {"MPI_Barrier": 29, "MPI_Allreduce": 1, "MPI_Sendrecv": 1}
    assert len(timeline.calls(1, "MPI_Init")) == 1

    prefix = [mpitrace_command(UNPRIVILEGED), "trace", "--"]
    refused = launch(MPICH4, static, prefix=prefix, user=UNPRIVILEGED).wait(1)
    assert refused.stdout == "" and "mpitrace link" in refused.stderr


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ([], 2, "Give one thing to trace"),
        (["--job", "4812"], 2, "Give one thing to trace"),
        (["--messages"], 2, "shows no arguments"),
        (["--overhead", "2"], 2, "cannot keep an --overhead budget"),
        (["--format", "json"], 2, "needs --output"),
        (["--output", "missing/t.json"], 1, "cannot write missing/t.json"),
    ],
)
def test_a_mistake_is_refused_before_the_job_starts(arguments, status, words, mpitrace, workdir):
    command = ["--", sys.executable, "-c", "open('ran', 'w')"] if arguments else []
    assert words in mpitrace("trace", *arguments, *command, status=status).stderr
    assert not list(workdir.iterdir())
