"""Tables in /dev/shm and in profile folders: their life, full disks, and hostile ones."""

import os
import pwd
import random
import shutil
import signal
import stat
import time
from pathlib import Path

import numpy as np
import pytest

from mpitrace.bundle import RECORDER_NAME
from mpitrace.capture.recorder.folder import load_with_tables
from mpitrace.capture.recorder.table import HEADER, LAYOUT
from mpitrace.errors import ProfileError
from mpitrace.output.file import save
from mpitrace.output.notes import sentence
from mpitrace.profile.file import load
from support.mpis import OPENMPI4
from support.namespaces import with_mounts
from support.processes import UNPRIVILEGED, as_user, run, wait_until
from support.product import Attachment, counts, mpitrace_command, ranks_of
from support.programs import barriers
from support.prometheus import free_address, get, samples, wait_for_calls
from support.tables import SITES

SAVED_BY_VERSION_1 = Path(__file__).with_name("version_1")


@pytest.fixture
def site_job(launch, stand_in, preload, workdir, own_shm):
    """Starts a user's job under a site's preload. It waits at "started"."""

    def site_job():
        recorder = workdir / RECORDER_NAME
        if not recorder.exists():
            shutil.copy(preload, recorder)
        prefix = [*own_shm[1], *as_user(UNPRIVILEGED), "env", f"LD_PRELOAD={recorder}"]
        job = launch(None, stand_in("waiting.c"), ranks=1, prefix=prefix)
        job.wait_at("started")
        return job

    return site_job


def test_a_table_is_its_owners_alone_and_goes_with_its_rank(site_job, own_shm):
    job = site_job()
    assert list(own_shm[0].iterdir()) == []
    job.advance_to("ready")
    [table] = own_shm[0].iterdir()
    assert (table.owner(), stat.S_IMODE(table.stat().st_mode)) == (UNPRIVILEGED, 0o600)
    assert job.finish().stderr == ""
    assert not table.exists()


def test_a_killed_ranks_table_can_be_reported_on_after_later_jobs(site_job, own_shm, mpitrace):
    living, killed = site_job(), site_job()
    living.advance_to("ready")
    [alive] = own_shm[0].iterdir()
    killed.advance_to("ready")
    killed.send_signal(signal.SIGKILL)
    killed.wait(-signal.SIGKILL)
    following = site_job()
    following.advance_to("ready")
    following.finish()
    [dead] = set(own_shm[0].iterdir()) - {alive}

    [rank] = ranks_of(mpitrace("report", dead, "--format", "json").json())
    assert (rank["state"], counts(rank)) == ("died", {"MPI_Barrier": 31})
    # This recorder was installed without the saver.
    assert "Nothing saw the rank end" in rank["notes"][0]
    for paths in ([alive, dead], [own_shm[0]]):
        jobs = mpitrace("report", *paths, "--format", "json").json()["jobs"]
        assert sorted(job["ranks"][0]["state"] for job in jobs) == ["died", "running"]
    assert dead.exists()


def test_killed_ranks_tables_take_bounded_memory(site_job, own_shm):
    def leave(number, hours_ago, megabytes=0, flags=LAYOUT.constants["MPITRACE_TABLE_KEPT"]):
        path = own_shm[0] / f"mpitrace.{pwd.getpwnam(UNPRIVILEGED).pw_uid}.site.{number:016x}"
        path.write_bytes(with_header(flags=flags) + b"x" * (megabytes << 20))
        shutil.chown(path, UNPRIVILEGED)
        os.utime(path, (time.time() - hours_ago * 3600,) * 2)
        return path

    def survivors():
        job = site_job()
        job.advance_to("ready")
        job.finish()
        return set(own_shm[0].iterdir())

    recent, _too_old, _not_wanted = leave(1, 23), leave(2, 25), leave(3, 0, flags=0)
    assert survivors() == {recent}
    newest, _past_the_limit = leave(4, 1, megabytes=33), leave(5, 2, megabytes=33)
    assert survivors() == {newest}


@pytest.mark.parametrize("moment", ["started", "ready"])
def test_attach_reads_a_sites_tables_without_root(moment, site_job, cleanup, workdir):
    job, address = site_job(), free_address()
    if moment == "ready":
        job.advance_to("ready")
    arguments = ["--pid", job.pid, "--listen", address]
    tracer = cleanup.enter_context(
        Attachment(*arguments, output=workdir / "out.json", user=UNPRIVILEGED, cwd=workdir)
    ).wait_until_tracing()
    if moment == "started":
        job.advance_to("ready")
    wait_for_calls(address, "MPI_Barrier", 31)
    job.finish()
    [rank] = ranks_of(tracer.final_profile())
    assert (rank["backend"], rank["state"]) == ("native", "finalized")
    assert counts(rank) == {"MPI_Barrier": 37}
    sites = rank["functions"]["MPI_Barrier"]["sites"]
    assert {site["location"]["function"] for site in sites} == {"main"}


def test_stack_samples_see_through_the_recorder(launch, attach, preload):
    job = launch(OPENMPI4, barriers(OPENMPI4), 1, env={"LD_PRELOAD": preload})
    job.release(job.wait_at("ready")[0])
    tracer = attach(job, "--backend", "sample")
    seconds = "mpitrace_rank_call_seconds_total"
    wait_until(lambda: samples(get(tracer.address), seconds, function="MPI_Barrier"), "a sample")
    sites = ranks_of(tracer.profile())[0]["functions"]["MPI_Barrier"]["sites"]
    assert [site["location"]["function"] for site in sites] == ["main"]


def test_root_survives_a_table_that_shrinks(site_job, own_shm, attach):
    job = site_job()
    job.advance_to("ready")
    tracer = attach(job)
    wait_for_calls(tracer.address, "MPI_Barrier", 31)
    os.truncate(*own_shm[0].iterdir(), 100)
    assert "mpitrace_calls_total" in get(tracer.address)
    [rank] = ranks_of(tracer.profile())
    assert counts(rank) == {"MPI_Barrier": 31}
    assert not rank["functions"]["MPI_Barrier"]["calls_exact"]
    assert "is cut short" in rank["notes"][0]


def small_shm(size):
    return with_mounts(["mount", "-t", "tmpfs", "-o", f"size={size}", "none", "/dev/shm"])


def test_with_no_room_in_shm_the_job_runs_on_and_is_reported(stand_in, mpitrace):
    twice = ["sh", "-c", '"$0" && "$0"', stand_in("references.c")]
    traced = mpitrace(
        "run", "--listen", "0", "--output-dir", "out", "--", *twice, prefix=small_shm("8k")
    )
    assert traced.stderr.count("Warning") + traced.stderr.count("mpitrace:") == 1
    jobs = mpitrace("report", "out", "--format", "json").json()["jobs"]
    assert [counts(job["ranks"][0]) for job in jobs] == [{"MPI_Barrier": 52}] * 2


def test_shm_that_fills_up_later_gives_marked_counts(record, stand_in):
    _, rank = record(*small_shm("256k"), stand_in("crowd.c"), 20)
    barrier = rank.functions["MPI_Barrier"]
    assert 0 < barrier.calls == 2000 - rank.dropped_records < 2000
    assert not barrier.calls_exact


@pytest.mark.parametrize("trouble", ["no folder", "full disk", "file size limit", "full shm"])
def test_a_rank_on_its_own_warns_once(trouble, preload, stand_in, workdir):
    folder, prefix = {
        "no folder": (workdir / "absent", []),
        "full disk": (workdir, with_mounts(["mount", "-t", "tmpfs", "-osize=4k", "none", workdir])),
        "file size limit": (workdir, ["prlimit", "--fsize=1000"]),
        "full shm": (None, small_shm("4k")),
    }[trouble]
    env = {"LD_PRELOAD": preload, "MPITRACE_OUTPUT_DIR": folder}
    [line] = run([*prefix, stand_in("references.c")], env=env).stderr.splitlines()
    assert line.startswith("mpitrace: cannot ")
    assert list(workdir.iterdir()) == []


def test_a_requeued_job_does_not_inherit_its_killed_ranks(launch, stand_in, mpitrace, own_shm):
    folder, prefix = own_shm
    step = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_PROCID": "0"}
    command = [*prefix, mpitrace_command(), "run", "--output-dir", "first", "--"]
    job = launch(None, stand_in("waiting.c"), ranks=1, prefix=command, env=step)
    job.wait_at("started")
    job.advance_to("ready")
    # All are stopped first, so that the collector cannot see the rank go.
    family = job.family()
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for process in family:
            process.send_signal(number)
    wait_until(lambda: not job.family(), "the first attempt's end")
    assert list(folder.glob("mpitrace.*.*.*"))

    mpitrace("run", "--output-dir", "out", "--", stand_in("references.c"), prefix=prefix, env=step)
    [rank] = ranks_of(mpitrace("report", "out", "--format", "json").json())
    assert counts(rank) == {"MPI_Barrier": 52}
    assert list(folder.glob("mpitrace.*")) == []


def test_a_rank_that_may_write_no_file_leaves_nothing_in_shm(mpitrace, own_shm):
    folder, prefix = own_shm
    limited = [*prefix, "prlimit", "--fsize=0"]
    traced = mpitrace("run", "--", "echo", "ran", prefix=limited, env={"PMI_RANK": "0"})
    assert traced.stdout == "ran\n"
    assert list(folder.glob("mpitrace.*")) == []


def test_with_no_folder_at_all_the_profile_is_a_temporary_file(stand_in, workdir):
    (workdir / "closed").mkdir(0o555)
    command = [mpitrace_command(UNPRIVILEGED), "run", "--output-dir", "closed/out", "--"]
    env = {"TMPDIR": workdir, "XDG_STATE_HOME": workdir / "closed"}
    traced = run([*command, stand_in("references.c")], user=UNPRIVILEGED, cwd=workdir, env=env)
    [file] = workdir.glob("*.json")
    assert f"The profile is in {file} on " in traced.stderr
    assert len(load([file]).jobs) == 1
    assert traced.stderr.count("cannot write") == 1
    assert "MPI_Barrier" in traced.stderr


def test_a_table_from_the_first_release_still_opens(mpitrace):
    [rank] = ranks_of(mpitrace("report", SAVED_BY_VERSION_1, "--format", "json").json())
    assert (rank["rank"], rank["state"], counts(rank)) == (
        1,
        "finalized",
        {"MPI_Barrier": 52, "MPI_Sendrecv": 13},
    )
    assert rank["functions"]["MPI_Sendrecv"]["bytes_sent"] == 13 * 28
    assert [(peer["rank"], peer["messages"]) for peer in rank["peers"]] == [(0, 13)]


def first_table():
    return bytearray(next(SAVED_BY_VERSION_1.iterdir()).read_bytes())


def with_header(**fields):
    data = first_table()
    for name, value in fields.items():
        np.frombuffer(data, HEADER, 1)[name] = value
    return data


def with_too_many_sites():
    data = first_table()
    np.frombuffer(data, HEADER, 1)["version_1_sections"][0, SITES - 1] = (0, 1 << 60)
    return data


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: os.mkfifo(path), "not a regular file"),
        (lambda path: path.symlink_to(next(SAVED_BY_VERSION_1.iterdir())), "not a regular file"),
        (lambda path: path.write_bytes(first_table()[:-1]), "is cut short"),
        (lambda path: path.write_bytes(b"x" * 9000), "is not one of mpitrace's"),
        (lambda path: path.write_bytes(with_header(version=3)), "needs a newer mpitrace"),
        (lambda path: path.write_bytes(with_header(version=0)), "is damaged"),
        (lambda path: path.write_bytes(with_too_many_sites()), "claims more sites"),
    ],
    ids=["fifo", "link", "short", "foreign", "newer", "no version", "lying"],
)
def test_one_bad_table_does_not_lose_the_others(make, cause, workdir):
    make(workdir / "mpitrace.bad.table")
    with pytest.raises(ProfileError, match=cause):
        load_with_tables([workdir])
    (workdir / "mpitrace.good.table").write_bytes(first_table())
    profile = load_with_tables([workdir])
    assert len(list(profile.each_rank())) == 1
    assert [cause in warning for warning in map(sentence, profile.warnings)] == [True]


def test_any_damage_gives_a_message_or_a_valid_profile(workdir):
    generator, whole, outcomes = random.Random(3), first_table(), set()
    in_use = [at for at in range(0, len(whole), 8) if any(whole[max(at - 8, 0) : at + 8])]
    for _ in range(200):
        data = bytearray(whole)
        for at in generator.sample(in_use, 2):
            value = generator.choice(
                [0, 2**64 - 1, generator.getrandbits(generator.randint(1, 64))]
            )
            data[at : at + 8] = value.to_bytes(8, "little")
        (workdir / "mpitrace.x.table").write_bytes(data)
        try:
            profile = load_with_tables([workdir])
        except ProfileError:
            outcomes.add("refused")
            continue
        save(profile, workdir / ".copy")
        assert len(load([workdir / ".copy"]).jobs) == 1
        outcomes.add("read")
    assert outcomes == {"refused", "read"}
