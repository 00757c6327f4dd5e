"""`mpitrace run` on one node: the job keeps what is its own, and the profile is whole."""

import os
import signal
import socket
import sys

import psutil
import pytest
from click.testing import CliRunner

from mpitrace.cli.main import main
from mpitrace.launch import preload
from support import workloads
from support.mpis import DEBIAN_MPIS, MPICH4, OPENMPI4
from support.paths import ROOT
from support.processes import UNPRIVILEGED, as_user, run, wait_until
from support.product import counts, mpitrace_command, ranks_of
from support.programs import barriers
from support.prometheus import check_metrics, free_address, get, wait_for_calls
from support.requirements import require_root

# Names each signal until SIGTERM comes.
SIGNAL_COUNTER = """
import signal
wanted = {signal.SIGUSR1, signal.SIGINT, signal.SIGRTMIN, signal.SIGCONT, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (number := signal.sigwait(wanted)) != signal.SIGTERM:
    print(number.name, flush=True)
raise SystemExit(9)
"""


def test_input_output_and_status_are_the_commands(mpitrace, workdir):
    traced = mpitrace("run", "--", "sh", "-c", "cat; exit 42", input="a\nb", status=42)
    assert traced.stdout == "a\nb"
    assert "No MPI rank was recorded" in traced.stderr
    assert list(workdir.iterdir()) == []


def test_the_command_inherits_what_it_would_untraced():
    script = 'grep -E "Sig(Blk|Ign)" /proc/self/status; ls /proc/self/fd; echo "[$LC_CTYPE]"'
    with_descriptor = ["sh", "-c", 'exec "$@" 7</dev/null', "sh"]
    env = {"LANG": "C", "LC_ALL": None, "LC_CTYPE": None}
    traced, untraced = (
        run([*with_descriptor, *prefix, "sh", "-c", script], env=env).stdout
        for prefix in ([mpitrace_command(), "run", "--output-dir", "/proc/none", "--"], [])
    )
    assert traced == untraced
    assert "7" in traced.split()


def test_death_by_a_signal_is_passed_up(mpitrace):
    mpitrace("run", "--", "sh", "-c", "kill -SEGV $$", status=-signal.SIGSEGV)


@pytest.mark.parametrize(("program", "status"), [("no-such-program", 127), ("/etc/passwd", 126)])
def test_a_command_that_cannot_start(program, status, mpitrace, workdir):
    failed = mpitrace("run", "--", program, status=status)
    assert f"Error: cannot run {program}: " in failed.stderr
    assert "No MPI rank" not in failed.stderr
    assert list(workdir.iterdir()) == []


def test_a_signal_arrives_once_whether_sent_to_run_or_to_its_group(start_mpitrace):
    traced = start_mpitrace("run", "--", sys.executable, "-c", SIGNAL_COUNTER)
    traced.wait_for_line("ready", "stdout")
    traced.send_signal(signal.SIGUSR1)
    traced.wait_for_line("SIGUSR1", "stdout")
    os.killpg(traced.pid, signal.SIGINT)
    traced.wait_for_line("SIGINT", "stdout")
    traced.send_signal(signal.SIGTERM)
    assert traced.wait(9).stdout == "ready\nSIGUSR1\nSIGINT\n"


def test_a_real_time_signal_is_the_commands(start_mpitrace):
    traced = start_mpitrace("run", "--", sys.executable, "-c", SIGNAL_COUNTER)
    traced.wait_for_line("ready", "stdout")
    traced.send_signal(signal.SIGRTMIN)
    traced.wait_for_line("SIGRTMIN", "stdout")
    traced.send_signal(signal.SIGTERM)
    traced.wait(9)


def test_ctrl_c_reaches_a_command_that_makes_its_own_group(start_mpitrace):
    traced = start_mpitrace("run", "--", "timeout", "200", "sh", "-c", "echo ready; exec sleep 200")
    traced.wait_for_line("ready", "stdout")
    wait_for_witness(traced)
    # Until both have settled, `timeout` and `sh` may turn the signal into an exit status.
    settled = {("timeout", psutil.STATUS_SLEEPING), ("sleep", psutil.STATUS_SLEEPING)}
    wait_until(lambda: settled <= states_of(traced), "the command to sleep")
    os.killpg(traced.pid, signal.SIGINT)
    traced.wait(-signal.SIGINT)


def states_of(traced):
    family = {process.pid for process in traced.family()}
    found = (process.info for process in psutil.process_iter(["pid", "name", "status"]))
    return {(each["name"], each["status"]) for each in found if each["pid"] in family}


def test_a_signal_to_each_process_named_like_run_reaches_the_command(start_mpitrace):
    traced = start_mpitrace("run", "--", sys.executable, "-c", SIGNAL_COUNTER)
    traced.wait_for_line("ready", "stdout")
    wait_for_witness(traced)
    front = psutil.Process(traced.pid)
    for process in [*front.children(), front]:
        if process.name() == front.name():
            process.terminate()
    traced.wait(9)


def test_suspending_run_suspends_the_command(start):
    # In an orphaned group, as a new session's is, SIGTSTP stops nothing.
    as_shell_job = (
        "import os, subprocess, sys\nsys.exit(subprocess.call(sys.argv[1:], preexec_fn=os.setpgrp))"
    )
    command = [mpitrace_command(), "run", "--", sys.executable, "-c", SIGNAL_COUNTER]
    shell = start([sys.executable, "-c", as_shell_job, *command])
    shell.wait_for_line("ready", "stdout")
    [front] = psutil.Process(shell.pid).children()
    [job] = (child for child in front.children() if child.cmdline()[1] == "-c")
    front.send_signal(signal.SIGTSTP)
    wait_until(lambda: front.status() == job.status() == psutil.STATUS_STOPPED, "both to stop")
    front.resume()
    shell.wait_for_line("SIGCONT", "stdout")
    front.terminate()
    shell.wait(9)


def wait_for_witness(traced):
    children = psutil.Process(traced.pid).children
    wait_until(lambda: "signal-witness" in (child.name() for child in children()), "the witness")


def test_a_script_with_no_interpreter_is_told_so(mpitrace, workdir):
    (workdir / "job.sh").write_text("true\n")
    (workdir / "job.sh").chmod(0o755)
    assert "#!/bin/sh" in mpitrace("run", "--", "./job.sh", status=126).stderr


def test_an_empty_command_is_a_usage_error(mpitrace):
    assert "is empty" in mpitrace("run", "--", "", status=2).stderr


def test_the_job_runs_in_a_folder_that_has_been_removed(workdir):
    in_removed = ["sh", "-c", 'mkdir gone && cd gone && rmdir ../gone && exec "$@"', "sh"]
    traced = run([*in_removed, mpitrace_command(), "run", "--", "echo", "ran"], cwd=workdir)
    assert traced.stdout == "ran\n"
    assert "The profile will be in " in traced.stderr


def test_no_profile_is_announced_where_none_was_saved(mpitrace, workdir):
    (workdir / "notes").touch()
    assert "The profile is in" not in mpitrace("run", "--output-dir", ".", "--", "true").stderr


def test_a_build_for_another_processor_leaves_the_recorder_out(workdir, monkeypatch):
    (workdir / "CMakeLists.txt").write_text(
        "cmake_minimum_required(VERSION 3.18)\nproject(part LANGUAGES C ASM)\n"
        f'add_compile_definitions(_GNU_SOURCE)\nadd_subdirectory("{ROOT}/native/recorder" part)\n'
    )
    cross = ["SYSTEM_NAME=Linux", "SYSTEM_PROCESSOR=ppc64le"]
    build, prefix = workdir / "build", workdir / "prefix"
    run(["cmake", "-S", workdir, "-B", build, *(f"-DCMAKE_{setting}" for setting in cross)])
    run(["cmake", "--build", build])
    run(["cmake", "--install", build, "--prefix", prefix])
    assert (prefix / "libexec/mpitrace-gate").exists()

    monkeypatch.setattr(preload, "bundle_root", lambda: prefix)
    for verb in (["run", "--output-dir", str(workdir / "out")], ["link"]):
        result = CliRunner().invoke(main, [*verb, "--", "true"])
        assert result.exit_code == 1
        assert "has no recorder, which needs x86-64 or AArch64" in result.output
    assert not (workdir / "out").exists()


def test_an_address_that_is_taken_is_refused_before_the_job_starts(mpitrace, workdir):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        listen = ["--listen", f"127.0.0.1:{taken.getsockname()[1]}"]
        failed = mpitrace("run", *listen, "--", "touch", "started", status=1)
    assert "cannot serve metrics" in failed.stderr
    assert list(workdir.iterdir()) == []


def test_the_job_and_its_profile_outlive_a_killed_run(launch, stand_in, mpitrace):
    prefix = [mpitrace_command(), "run", "--output-dir", "out", "--"]
    job = launch(None, stand_in("waiting.c"), ranks=1, prefix=prefix)
    job.wait_at("started")
    job.advance_to("ready")
    job.send_signal(signal.SIGKILL)
    job.release()
    job.wait_for_line("The profile is in ")
    [rank] = ranks_of(mpitrace("report", "out", "--format", "json").json())
    assert (rank["state"], counts(rank)) == ("finalized", {"MPI_Barrier": 37})


def test_the_front_of_run_stays_light():
    script = "import sys, mpitrace.cli.main, mpitrace.cli.run; print(*sys.modules)"
    modules = run([sys.executable, "-c", script]).stdout.split()
    assert "mpitrace.cli.run" in modules
    assert {"numpy", "rich", "prometheus_client"}.isdisjoint(modules)


@pytest.mark.parametrize("mpi", DEBIAN_MPIS, ids=str)
def test_under_the_launcher(mpi, launch, mpitrace, workdir, own_shm):
    address = free_address()
    each_rank = [
        mpitrace_command(UNPRIVILEGED),
        "run",
        "--listen",
        address,
        "--",
        barriers(mpi),
        43,
    ]
    prefix = [*own_shm[1], *as_user(UNPRIVILEGED)]
    job = launch(mpi, *each_rank, ranks=3, prefix=prefix, env={"HOME": workdir})
    job.wait_at("ready")
    job.advance_to("done")
    wait_for_calls(address, "MPI_Barrier", 3 * 43)
    check_metrics(get(address))
    job.finish()
    assert job.stdout == ""
    assert job.stderr.count("3 of 3 ranks") == 1
    [folder] = workdir.glob("mpitrace-*")
    assert [path.suffix for path in folder.iterdir()] == [".json"]
    ranks = ranks_of(mpitrace("report", folder, "--format", "json").json())
    assert [(r["rank"], counts(r)) for r in ranks] == [(n, {"MPI_Barrier": 43}) for n in range(3)]
    assert list(own_shm[0].glob("mpitrace.*")) == []


def test_under_a_launcher_that_kills_every_rank(launch, mpitrace, workdir):
    each_rank = [mpitrace_command(), "run", "--output-dir", "out", "--", barriers(MPICH4), 43]
    job = launch(MPICH4, *each_rank)
    job.wait_at("ready")
    os.kill(job.advance_to("done")[1], signal.SIGKILL)
    assert job.wait(None).returncode != 0
    wait_until(lambda: not job.family(), "the collector's end")
    ranks = ranks_of(mpitrace("report", "out", "--format", "json").json())
    assert [(r["state"], counts(r)) for r in ranks] == [("died", {"MPI_Barrier": 43})] * 2


def test_a_folder_keeps_earlier_runs(stand_in, mpitrace):
    for _ in range(2):
        traced = mpitrace("run", "--output-dir", "my profile", "--", stand_in("references.c"))
        assert traced.stderr.count("Job ") == 1
    assert len(mpitrace("report", "my profile", "--format", "json").json()["jobs"]) == 2


def test_patterns_that_match_nothing_are_pointed_out(stand_in, mpitrace):
    traced = mpitrace("run", "--functions", "MPI_Barier", "--", stand_in("references.c"))
    assert "no function that matches MPI_Barier" in traced.stderr


def test_lammps_has_the_same_counts_as_under_bpf(launch, mpitrace, workdir):
    require_root()
    lammps = workloads.lammps(workdir, steps=200)
    found = {}
    for backend, user in (("native", UNPRIVILEGED), ("bpf", None)):
        options = ["--backend", backend, "--overhead", "off", "--output-dir", backend]
        prefix = [mpitrace_command(user), "run", *options, "--"]
        launch(OPENMPI4, *lammps, prefix=prefix, user=user).wait()
        ranks = ranks_of(mpitrace("report", backend, "--format", "json").json())
        assert [rank["backend"] for rank in ranks] == [backend] * 2
        found[backend] = [counts(rank) for rank in ranks]
    assert found["native"][0]["MPI_Send"] > 500
    assert found["native"] == found["bpf"]
