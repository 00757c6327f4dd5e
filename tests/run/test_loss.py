"""The profile outlasts SIGKILL to every process, impatience, a full disk and our own faults."""

import contextlib
import os
import random
import signal
import sys
import time
from pathlib import Path

import psutil
import pytest

from mpitrace.capture.recorder.folder import load_with_tables
from mpitrace.errors import ProfileError
from mpitrace.output.notes import sentence
from support.mpis import MPICH4, OPENMPI4
from support.namespaces import with_mounts
from support.processes import run, wait_until
from support.product import counts, mpitrace_command, ranks_of
from support.programs import barriers

# A save is due every 4 s. The rest is for a busy machine.
SAVE_PATIENCE = 20
STILL_RUNNING = "The rank was still running when it was last saved, and its figures end there."


def own_shm_of(size):
    return with_mounts(["mount", "-t", "tmpfs", f"-osize={size}", "none", "/dev/shm"])


def run_words(folder, *options):
    return [mpitrace_command(), "run", "--listen", "0", "--output-dir", folder, *options, "--"]


def kill_everything(job):
    """All are stopped first, so that none can see another go."""
    family = job.family()
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
    wait_until(lambda: not job.family(), "the job's end")


def saved_ranks(*folders):
    with contextlib.suppress(ProfileError):
        return [rank for _, rank in load_with_tables(folders).each_rank()]
    return []


def savers_of(job):
    return [process for process in job.family() if process.name() == "mpitrace-saver"]


def helper_of(job):
    """The collector, which alone of `run`'s children has a session of its own."""
    children = psutil.Process(job.pid).children()
    return next(child for child in children if os.getsid(child.pid) == child.pid)


@pytest.fixture
def waiting(launch, stand_in):
    """waiting(*prefix, env=) -> one rank that has made 31 barriers, and will make 6 more"""

    def waiting(*prefix, env=None):
        job = launch(None, stand_in("waiting.c"), ranks=1, prefix=prefix, env=env)
        job.wait_at("started")
        job.advance_to("ready")
        return job

    return waiting


@pytest.mark.alone
@pytest.mark.parametrize("nodes", [1, 2])
def test_sigkill_to_a_hung_job(nodes, request, launch, preload, saved_jobs, workdir, mpitrace):
    cluster = request.getfixturevalue("cluster") if nodes == 2 else None
    # No collector can see a table of another node.
    apart = own_shm_of("64m") if cluster else []
    site = ["env", f"LD_PRELOAD={preload}", f"XDG_STATE_HOME={saved_jobs.parent}"]
    first, second = (OPENMPI4, MPICH4) if cluster else (MPICH4, OPENMPI4)
    jobs = {
        "around": launch(
            OPENMPI4, *apart, barriers(OPENMPI4), 19, cluster=cluster, prefix=run_words("around")
        ),
        "under": launch(first, *apart, *run_words("under"), barriers(first), 19, cluster=cluster),
        "site": launch(second, *site, barriers(second), 19, cluster=cluster),
    }

    def folders(name):
        return list(saved_jobs.glob("launch-*")) if name == "site" else [workdir / name]

    def has_waited(name):
        calls = [rank.current_call for rank in saved_ranks(*folders(name))]
        return len(calls) == 2 and calls[1] and calls[1].function == "MPI_Barrier"

    for job in jobs.values():
        job.wait_at("ready")
    # What follows must reach the folder by a later save than the first.
    for name, job in jobs.items():
        wait_until(lambda n=name: saved_ranks(*folders(n)), f"a save of {name}", SAVE_PATIENCE)
        job.release(job.rank_pids[1])
    for name, job in jobs.items():
        wait_until(lambda n=name: has_waited(n), f"the hang of {name}", SAVE_PATIENCE)
        assert len(savers_of(job)) == nodes
        kill_everything(job)

    for name in jobs:
        [folder] = folders(name)
        assert len([e for e in folder.glob("[!.]*") if e.suffix != ".evidence"]) == nodes
        outside, waiter = ranks_of(mpitrace("report", folder, "--format", "json").json())
        assert (counts(outside), counts(waiter)) == ({}, {"MPI_Barrier": 1})
        assert waiter["current_call"]["location"]["function"] == "main"
        assert waiter["current_call"]["seconds"] > 0
        assert len({outside["host"], waiter["host"]}) == nodes
        for rank in (outside, waiter):
            assert (rank["state"], rank["notes"][0]) == ("running", STILL_RUNNING)
            # Of another node's rank, only the age of its last save tells that it has gone.
            assert rank["note_codes"][1:] in (["saves_ceased"], ["saves_ceased"] * (nodes == 1))
    assert "still running" in mpitrace("report", "around").stdout
    assert "2 of 2 ranks" in mpitrace("diagnose", "around", status=None).stdout
    assert folder.name in mpitrace("report", saved_jobs, status=1).stderr


def test_sigkill_under_bpf_relinked_and_with_shm_full(launch, waiting, program, mpitrace, workdir):
    libraries = ["-l:libmpich.a", "-lpthread", "-lhwloc", "-lucp", "-lucs", "-lm"]
    main = program(MPICH4, "pausing.c", "-c", name="pausing.o")
    mpitrace("link", "--", "gcc", main, *libraries, "-o", "relinked")
    bpf = run_words("bpf", "--backend", "bpf", "--overhead", "off")
    jobs = {
        "bpf": launch(MPICH4, barriers(MPICH4), 31, ranks=1, prefix=bpf),
        "linked": launch(None, "./relinked", ranks=1, prefix=run_words("linked")),
        "full": waiting(*own_shm_of("8k"), *run_words("full")),
    }
    jobs["bpf"].wait_at("ready")
    jobs["bpf"].advance_to("done")
    jobs["linked"].wait_at("ready")

    def barriers_in(name):
        found = [rank.functions.get("MPI_Barrier") for rank in saved_ranks(workdir / name)]
        return [stats.calls for stats in found if stats]

    for name, job in jobs.items():
        wait_until(lambda n=name: barriers_in(n) == [31], f"a save of {name}", SAVE_PATIENCE)
        kill_everything(job)
        [rank] = saved_ranks(workdir / name)
        assert (rank.state, barriers_in(name)) == ("running", [31])
        assert STILL_RUNNING in map(sentence, rank.notes)


def test_a_site_keeps_only_jobs_that_end_badly(waiting, preload, saved_jobs, own_shm, mpitrace):
    site = [*own_shm[1], "env", f"LD_PRELOAD={preload}"]
    run([*site, "true"])
    assert not saved_jobs.exists()

    ancient, lately = saved_jobs / "job-1", saved_jobs / "job-2"
    for folder, days in ((ancient, 31), (lately, 29)):
        folder.mkdir(parents=True)
        (folder / "mpitrace.0.site.1.tables").write_text("x")
        os.utime(folder, (time.time() - days * 86400,) * 2)
    good, bad = (waiting(*site, f"SLURM_JOB_ID={number}") for number in (3, 4))
    [saver] = savers_of(good)
    saver.terminate()  # which asks for a save
    wait_until(lambda: saved_ranks(saved_jobs / "job-3"), "a save")
    good.finish()
    bad.send_signal(signal.SIGKILL)
    wait_until(lambda: not good.family() and not bad.family(), "the savers' end")

    assert sorted(path.name for path in saved_jobs.iterdir()) == ["job-2", "job-4"]
    [table] = own_shm[0].iterdir()
    for paths in ([saved_jobs / "job-4"], [table], [saved_jobs / "job-4", table]):
        [rank] = ranks_of(mpitrace("report", *paths, "--format", "json").json())
        assert (rank["state"], counts(rank), rank["notes"]) == ("died", {"MPI_Barrier": 31}, [])


def test_a_rank_does_not_notice_its_saver_even_if_that_is_stuck(launch, stand_in, preload, workdir):
    env = {"LD_PRELOAD": preload, "MPITRACE_OUTPUT_DIR": workdir}
    job = launch(None, stand_in("unaware.c"), ranks=1, env=env)
    job.wait_at("ready")
    [saver] = savers_of(job)
    wait_until(lambda: "anon_inode:[signalfd]" in descriptors(saver), "the saver's start")
    saver.suspend()
    assert job.finish().stderr == ""
    saver.resume()
    wait_until(lambda: not job.family(), "the saver's end")
    assert [path.suffix for path in workdir.iterdir()] == [".table"]


def descriptors(process):
    with contextlib.suppress(FileNotFoundError):
        folder = f"/proc/{process.pid}/fd"
        return [os.readlink(f"{folder}/{name}") for name in os.listdir(folder)]
    return []


def test_a_damaged_node_file_gives_a_message_or_a_profile(waiting, preload, workdir, own_shm):
    job = waiting(*own_shm[1], env={"LD_PRELOAD": preload, "MPITRACE_OUTPUT_DIR": workdir})
    job.send_signal(signal.SIGKILL)
    [file] = wait_until(lambda: list(workdir.glob("mpitrace.*.tables")), "the last save")
    generator, whole, outcomes = random.Random(5), file.read_bytes(), set()
    for _ in range(60):
        data = bytearray(whole)
        data[generator.randrange(generator.choice([200, len(data)]))] ^= 1 << generator.randrange(8)
        file.write_bytes(data)
        outcomes.add(len(saved_ranks(workdir)))
    assert outcomes == {0, 1}
    file.write_bytes(whole + whole[:-8])
    profile = load_with_tables([file])
    assert (
        len(profile.jobs),
        ["cut short" in each for each in map(sentence, profile.warnings)],
    ) == (1, [True])


def test_the_first_form_of_a_nodes_file_still_opens():
    ranks = saved_ranks(Path(__file__).with_name("node_file_1"))
    found = [(rank.rank, rank.state, rank.functions["MPI_Barrier"].calls) for rank in ranks]
    assert found == [(0, "died", 5000), (1, "died", 5000)]


def test_more_signals_during_the_save_lose_nothing(waiting, workdir):
    job = waiting(*run_words("out"))
    [rank], collector = job.rank_pids, helper_of(job)
    # With these gone and held, the folder is empty and all depends on the collector.
    for saver in savers_of(job):
        saver.kill()
    collector.suspend()
    os.killpg(job.pid, signal.SIGINT)
    wait_until(lambda: not psutil.pid_exists(rank), "the rank's end")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGINT):
        os.killpg(job.pid, number)
        collector.send_signal(number)
    with pytest.raises(psutil.TimeoutExpired):
        psutil.Process(job.pid).wait(0.5)
    collector.resume()
    job.wait(-signal.SIGINT)
    assert "Traceback" not in job.stderr
    assert [each.functions["MPI_Barrier"].calls for each in saved_ranks(workdir / "out")] == [31]


def faulty(target, *options):
    """`run`, in which a function always raises."""
    script = (
        "from unittest import mock; from mpitrace.cli.main import main\n"
        f"mock.patch('mpitrace.{target}', side_effect=RuntimeError('injected')).start(); main()"
    )
    return [sys.executable, "-c", script, *run_words("out", *options)[1:]]


@pytest.mark.parametrize(
    "method",
    [
        "session.Session.poll",
        "recorder.run_tables.RunTables.find",
        "recorder.ranks.TableBackend.read",
    ],
)
def test_a_fault_in_polling_loses_nothing(method, waiting, workdir):
    job = waiting(*faulty(f"capture.{method}")).finish()
    assert "injected" in job.stderr
    assert "Traceback" not in job.stderr
    assert "The profile is in " in job.stderr
    [rank] = saved_ranks(workdir / "out")
    assert (rank.state, rank.functions["MPI_Barrier"].calls) == ("finalized", 37)


def test_a_fault_in_polling_holds_no_rank_at_the_gate(launch):
    prefix = faulty("capture.session.Session.poll", "--backend", "bpf")
    job = launch(MPICH4, barriers(MPICH4), 31, ranks=1, prefix=prefix)
    job.wait_at("ready", timeout=60)
    job.advance_to("done")
    assert "injected" in job.finish().stderr


def test_strict_fails_if_the_report_does(stand_in, workdir):
    program = stand_in("references.c")
    stderr_full = ["sh", "-c", 'exec "$@" 2>/dev/full', "sh"]
    run([*run_words("good", "--strict"), program], cwd=workdir)
    run([*stderr_full, *run_words("lax"), program], cwd=workdir)
    run([*stderr_full, *run_words("strict", "--strict"), program], cwd=workdir, status=1)
    run([*faulty("output.text.report", "--strict"), program], cwd=workdir, status=1)
    assert [len(saved_ranks(workdir / name)) for name in ("lax", "strict", "out")] == [1, 1, 1]


@pytest.mark.parametrize("form", ["around", "under"])
def test_with_the_disk_full_every_node_goes_elsewhere(form, launch, cluster, saved_jobs, workdir):
    (workdir / "out").mkdir()
    for node in (cluster.head, *cluster.nodes):
        script = "mount -t tmpfs -osize=4k none $0 && head -c 4096 /dev/zero > $0/ballast"
        run([*node.prefix, "sh", "-c", script, workdir / "out"])
    apart = [*own_shm_of("64m"), "env", f"XDG_STATE_HOME={saved_jobs.parent}"]
    prefix, each = (run_words("out"), []) if form == "around" else ([], run_words("out"))
    job = launch(OPENMPI4, *apart, *each, barriers(OPENMPI4), 19, cluster=cluster, prefix=prefix)
    job.wait_at("ready")
    job.advance_to("done")
    job.finish()
    [folder] = saved_jobs.iterdir()
    assert "No space left on device" in job.stderr
    assert "2 of 2 ranks on 2 nodes" in job.stderr
    assert f"The profile is in {folder}\n" in job.stderr
    found = [(rank.state, rank.functions["MPI_Barrier"].calls) for rank in saved_ranks(folder)]
    assert found == [("finalized", 19)] * 2
