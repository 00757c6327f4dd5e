"""Programs and libraries that are damaged, past a limit, or not what their path says."""

import os
import shutil
from pathlib import Path

import pytest

from mpitrace.target import procfs
from support import elf
from support.programs import build

PROGRAMS = Path(__file__).with_name("programs")
SMALL = elf.library(["MPI_Init", "MPI_Barrier"])


def functions(count, prefix="MPI_Call"):
    return ["MPI_Init", *(f"{prefix}{number}" for number in range(count - 1))]


BAD_LIBRARIES = {
    "not a 64-bit, little-endian ELF file": lambda: b"#!/bin/sh\n" * 500,
    "the file is cut short": lambda: SMALL[:-9],
    "larger than 64 MiB": lambda: elf.patched(SMALL, elf.SYMBOLS_HEADER + elf.SIZE, 1 << 40),
    "a symbol table has no names": lambda: elf.patched(SMALL, elf.SYMBOLS_HEADER + elf.LINK, 999),
    "has 4,097 MPI functions, and the limit is 4,096": lambda: elf.library(functions(4097)),
    "uses 4,097 MPI functions": lambda: elf.library(functions(4097), defined=False),
    "symbols look like MPI's": lambda: elf.library(functions(100_001)),
}


def test_each_bad_library_is_named_with_its_fault(scene, workdir):
    jobs = {}
    for number, (cause, make) in enumerate(BAD_LIBRARIES.items()):
        path = workdir / f"libmpi.so.{number}"
        path.write_bytes(make())
        jobs[path.name, cause] = scene.start("code", path)
    for (name, cause), job in jobs.items():
        message = scene.message_about(job)
        assert message.startswith("Not tracing") and name in message and cause in message
    scene.check_that_others_are_served()


def test_attach_refuses_a_library_past_the_limit_and_takes_one_at_it(scene, workdir, mpitrace):
    for count in (4096, 4097):
        (workdir / f"{count}.so").write_bytes(elf.library(functions(count)))
    at, past = (
        scene.start("code", workdir / f"{count}.so", env={"MPITRACE_OPT_OUT": 1}).rank_pids[0]
        for count in (4096, 4097)
    )
    assert (
        "the limit is 4,096" in mpitrace("attach", "--pid", past, "--listen", "0", status=1).error()
    )
    mpitrace(
        "attach", "--pid", at, "--duration", "0.1", "--listen", "0", "--functions", "MPI_Call4094"
    )


def test_what_is_kept_for_one_user_is_bounded(scene, workdir):
    importer = elf.library(["MPI_Send"], defined=False)
    arguments = []
    for number in range(300):
        (workdir / f"{number}.so").write_bytes(importer)
        arguments += ["code", workdir / f"{number}.so"]
    job = scene.start(*arguments, user="games")
    assert "more than 256 files with MPI" in scene.message_about(job)
    scene.check_that_others_are_served()


def test_root_loads_none_of_a_jobs_code(scene, workdir):
    sources = (
        PROGRAMS / "marker.c",
        Path(__file__).parents[1] / "conformance/programs/small_mpi.c",
    )
    library = shutil.copy(build(None, *sources, flags=["-shared", "-fPIC"]), workdir / "libmpi.so")
    job = scene.traced(prefix=["env", f"LD_PRELOAD={library}"])
    job.advance_to("done")
    job.finish()
    assert scene.saved_rank(job)["functions"]["MPI_Barrier"]["calls"] == 31
    assert [path.name for path in workdir.glob("*loaded*")] == ["libmpi.so.loaded-by-65534"]


@pytest.mark.parametrize("plant", ["mkfifo", "ln -s /dev/zero"])
def test_what_has_taken_a_librarys_path_is_not_opened(scene, workdir, plant):
    library = shutil.copy(scene.library, workdir / "libmpi.so")
    swap = f'exec 7<"$0" && rm -f "$0" && {plant} "$0" && LD_PRELOAD=/proc/self/fd/7 exec "$@"'
    job = scene.traced(prefix=["sh", "-c", swap, library])
    job.advance_to("done")
    job.finish()
    assert scene.saved_rank(job)["functions"]["MPI_Barrier"]["calls"] == 31


def test_without_map_files_a_path_is_followed_through_no_link(workdir, monkeypatch):
    (workdir / "real").mkdir()
    (workdir / "real/libmpi.so").write_bytes(SMALL)
    (workdir / "link").symlink_to("real")
    os.mkfifo(workdir / "real/fifo")
    real_open = os.open

    def open_without_the_capability(path, *arguments, **options):
        if "map_files" in path:
            raise PermissionError
        return real_open(path, *arguments, **options)

    def opened(name):
        mapping = procfs.Mapping(0, 1, 0, (workdir / name).stat().st_ino, str(workdir / name))
        os.close(procfs.open_mapping_to_read(os.getpid(), mapping))

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", open_without_the_capability)
        opened("real/libmpi.so")
        with pytest.raises(NotADirectoryError):
            opened("link/libmpi.so")
        with pytest.raises(OSError, match="not a regular file"):
            opened("real/fifo")
