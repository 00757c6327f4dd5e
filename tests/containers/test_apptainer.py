"""An ordinary user's ranks in Apptainer, from an image that has glibc 2.28 and no libdw."""

import contextlib
import json
import os
import shutil
import tempfile
from pathlib import Path

import psutil
import pytest
from kernels.pretence import as_on

from mpitrace.bundle import RECORDER_NAME
from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.processes import Processes
from mpitrace.target.finder import Finder, Target
from support import containers
from support.paths import CACHE
from support.processes import run, wait_until
from support.product import barrier_counts, mpitrace_command, ranks_of
from support.prometheus import free_address
from support.requirements import require_program

pytestmark = pytest.mark.extended

# An overlay lets root read the image, but not map it. Without one, squashfuse refuses root.
each_layout = pytest.mark.parametrize("layout", [[], ["--underlay"]], ids=["overlay", "squashfuse"])
# The user's copy of mpitrace is in /tmp, which Apptainer would bind by itself.
NO_TMP = ["--no-mount", "tmp"]


def assert_traced(profile, job):
    assert barrier_counts(profile) == dict.fromkeys(job.rank_pids, 31)
    for rank in ranks_of(profile):
        [site] = rank["functions"]["MPI_Barrier"]["sites"]
        assert "barriers.c" in json.dumps(site), site
        assert rank["mpi"].startswith("MPICH")


@each_layout
@pytest.mark.parametrize("kernel", [None, "5.4"])
def test_attach(launch_contained, attach, layout, kernel):
    job = launch_contained(*layout)
    job.wait_at("ready")
    tracer = attach(job, "--overhead", "off", env=as_on(kernel))
    job.advance_to("done")
    job.finish()
    assert "with BPF" in tracer.stderr
    assert_traced(tracer.final_profile(), job)


def evict(pid, path):
    """What the kernel does to pages that no process has mapped, when it wants memory."""
    inside = ["nsenter", "--target", pid, "--user", "--preserve-credentials"]
    run(
        [*inside, "dd", f"if=/proc/{pid}/root{path}", "iflag=nocache", "count=0"],
        user=containers.USER,
    )


@each_layout
def test_probes_are_placed_in_a_library_that_has_left_the_page_cache(launch_contained, layout):
    job = launch_contained(*layout)
    job.wait_at("ready")
    source = Processes(Finder(Target((job.pid,))), CaptureOptions(), ["bpf"], print)
    with contextlib.closing(source):
        ranks = source.find(is_urgent=True)
        for rank in ranks:
            evict(rank.pid, rank.image.libraries[0].mapping.path)
        assert [source.attach(rank, 2) for rank in ranks] == ["bpf"] * 2


@each_layout
@pytest.mark.parametrize("user", [None, containers.USER])
def test_stacks(launch_contained, mpitrace, layout, user):
    job = launch_contained(*layout)
    job.wait_at("ready")
    assert "barriers.c:11" in mpitrace("stacks", "--pid", job.pid, user=user).stdout


def test_without_probes_a_rank_is_sampled(launch_contained, attach):
    job = launch_contained("--underlay")
    job.wait_at("ready")
    tracer = attach(job, prefix=["setpriv", "--bounding-set=-bpf,-sys_admin"])
    assert "Sampling stacks, with no call counts, because" in tracer.stderr
    assert [rank["backend"] for rank in ranks_of(tracer.profile())] == ["sample"] * 2
    assert "sudo" not in tracer.stderr


def test_root_that_cannot_become_the_user_is_told_why(launch_contained, mpitrace):
    job = launch_contained("--underlay")
    job.wait_at("ready")
    prefix = ["setpriv", "--bounding-set=-setuid,-setgid"]
    message = mpitrace("attach", "--pid", job.pid, prefix=prefix, status=1).error()
    assert "copying it as its user failed" in message and "CAP_SETUID" in message
    assert "sudo" not in message


def has_sampler(rank):
    mounts = os.readlink(f"/proc/{rank}/ns/mnt")
    for process in psutil.process_iter(["name"]):
        with contextlib.suppress(OSError):
            is_sampler = process.info["name"] == "mpitrace-sampler"
            if is_sampler and os.readlink(f"/proc/{process.pid}/ns/mnt") == mounts:
                return True
    return False


@pytest.fixture
def elsewhere(cleanup):
    """A folder that Apptainer does not bind by itself."""
    folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(dir=CACHE)))
    folder.chmod(0o777)
    return folder


@each_layout
def test_run_binds_what_the_ranks_need(launch_contained, mpitrace, elsewhere, layout):
    folder = elsewhere / "profile"
    tracer = [
        mpitrace_command(containers.USER),
        "run",
        "--listen",
        free_address(),
        "--output-dir",
        folder,
        "--",
    ]
    # The handshake's socket is in /tmp too.
    sockets = ["sh", "-c", 'APPTAINER_BIND=$HANDSHAKE_SOCKET exec "$@"', "sh"]
    job = launch_contained(*layout, *NO_TMP, before=[*tracer, *sockets])
    for pid in job.wait_at("ready"):
        maps = Path(f"/proc/{pid}/maps").read_text()
        assert "libc-2.28.so" in maps and RECORDER_NAME in maps
    # Each container has a saver and a sampler of its own, which run under its glibc.
    wait_until(lambda: all(map(has_sampler, job.rank_pids)), "the samplers")
    job.advance_to("done")
    job.finish()
    assert "Warning" not in job.stderr and "ERROR" not in job.stderr, job
    assert_traced(mpitrace("report", folder, "--format", "json").json(), job)


@each_layout
def test_the_default_folder_does_not_hide_the_working_one(
    launch, image, workdir, elsewhere, layout
):
    (elsewhere / "input").write_text("data\n")
    tracer = [mpitrace_command(containers.USER), "run", "--"]
    prefix = [*containers.as_container_user(workdir), *tracer]
    command = [containers.apptainer(), "exec", *layout, image, "cat", "input"]
    env = containers.environment(workdir)
    job = launch(containers.MPI, *command, prefix=prefix, env=env, cwd=elsewhere)
    assert job.wait().stdout == "data\n" * 2


def test_run_says_what_a_container_lacks(launch, image, workdir):
    tracer = [mpitrace_command(containers.USER), "run", "--"]
    command = [containers.apptainer(), "exec", "--cleanenv", image, "sh", "-c", "true"]
    prefix = [*containers.as_container_user(workdir), *tracer]
    job = launch(containers.MPI, *command, prefix=prefix, env=containers.environment(workdir))
    assert "--bind /" in job.wait().stderr and "--cleanenv" in job.stderr


def test_run_leaves_an_image_with_musl_working(launch, workdir):
    """Its loader would end a program for which it found the recorder."""
    musl, tree = require_program("/lib/ld-musl-x86_64.so.1"), workdir / "alpine"
    (tree / "bin").mkdir(parents=True)
    shutil.copy(musl, tree / "bin/libc.so")
    shutil.copy(require_program("busybox"), tree / "bin/sh")
    source = workdir / "seven.c"
    source.write_text("void _exit(int); void _start(void) { _exit(7); }")
    link = ["-nostdlib", f"-L{tree}/bin", "-lc", "-Wl,--dynamic-linker=/bin/libc.so"]
    run(["gcc", source, *link, "-o", tree / "bin/seven"])
    prefix = [
        *containers.as_container_user(workdir),
        mpitrace_command(containers.USER),
        "run",
        "--",
    ]
    command = [containers.apptainer(), "exec", tree, "/bin/seven"]
    env = containers.environment(workdir)
    launch(containers.MPI, *command, ranks=1, prefix=prefix, env=env).wait(7)
