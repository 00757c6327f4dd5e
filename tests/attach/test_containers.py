"""Processes and files that are not where their PIDs and paths say."""

import os
import shutil

import psutil
import pytest

from support.mpis import MPICH4, OPENMPI4
from support.namespaces import inner_pid, with_mounts
from support.product import barrier_counts


@pytest.fixture
def assert_counted(attach):
    def assert_counted(job, **options):
        tracer = attach(job, "--backend", "bpf", "--overhead", "off", **options)
        job.advance_to("done")
        assert barrier_counts(tracer.profile()) == dict.fromkeys(job.rank_pids, 31)
        job.finish()

    return assert_counted


def mapped_files(job):
    return {mapping.path for mapping in psutil.Process(job.rank_pids[0]).memory_maps()}


def test_job_in_its_own_pid_namespace(waiting_job, pid_namespace, assert_counted):
    job = waiting_job(prefix=pid_namespace.prefix)
    assert inner_pid(job.rank_pids[0]) != job.rank_pids[0]
    assert_counted(job)


def test_path_names_another_library_outside_the_job(waiting_job, workdir, assert_counted):
    folder = workdir / "lib"
    folder.mkdir()
    shutil.copy(MPICH4.library, folder / "libmpi.so.40")
    prefix = with_mounts(["mount", "-t", "tmpfs", "none", folder], ["cp", OPENMPI4.library, folder])
    job = waiting_job(prefix=prefix, env={"LD_LIBRARY_PATH": folder})
    assert f"{folder}/libmpi.so.40" in mapped_files(job)
    assert_counted(job)


def test_library_hidden_from_the_tracer(waiting_job, assert_counted):
    prefix = with_mounts(["mount", "--bind", "/dev/null", OPENMPI4.library.resolve()])
    assert_counted(waiting_job(), prefix=prefix)


def test_tracer_and_job_in_one_container(waiting_job, pid_namespace, attach):
    job = waiting_job(prefix=pid_namespace.prefix)
    first, second = map(inner_pid, job.rank_pids)
    tracer = attach(first, "--pid", second, "--overhead", "off", prefix=pid_namespace.prefix)
    job.advance_to("done")
    job.finish()
    assert barrier_counts(tracer.final_profile()) == {first: 31, second: 31}


def test_tracer_in_a_container_that_cannot_see_the_job(waiting_job, pid_namespace, mpitrace):
    job = waiting_job()
    result = mpitrace("attach", "--pid", job.pid, prefix=pid_namespace.prefix, status=1)
    assert f"no process {job.pid}" in result.error()


def test_tracer_in_a_pid_namespace_with_the_host_proc(waiting_job, mpitrace):
    """It can read about the job, but the kernel does not know the job by that PID."""
    job = waiting_job()
    arguments = ["attach", "--pid", job.pid, "--backend", "bpf", "--duration", "1"]
    result = mpitrace(*arguments, prefix=["unshare", "--pid", "--kill-child"], status=1)
    assert "namespace" in result.error()


@pytest.mark.parametrize("change", ["none", "deleted", "replaced"])
def test_library_in_a_folder_with_a_space(change, waiting_job, workdir, assert_counted):
    folder = workdir / "my libs (deleted)"
    folder.mkdir()
    library = shutil.copy(OPENMPI4.library, folder)
    job = waiting_job(env={"LD_LIBRARY_PATH": folder})
    assert library in mapped_files(job)
    if change != "none":
        os.remove(library)
    if change == "replaced":
        shutil.copy(MPICH4.library, library)
    assert_counted(job)
