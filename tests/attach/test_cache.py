"""BCC compiles once, and only what root alone could have written goes into the kernel."""

import contextlib
import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.bpf import bytecode, cache
from mpitrace.capture.bpf.backend import BpfBackend
from mpitrace.errors import BackendUnavailableError
from mpitrace.stacks.symbols import Symbolizer
from support.agent import UNIT, UNIT_CAPABILITIES, holding
from support.namespaces import with_mounts
from support.processes import UNPRIVILEGED
from support.product import barrier_counts
from support.requirements import require_root


@pytest.fixture
def folder(workdir, monkeypatch):
    require_root()
    monkeypatch.setattr(cache, "FOLDER", str(workdir / "cache"))
    return workdir / "cache"


def test_each_input_is_compiled_once(folder):
    asked = [(b"a", b"1"), (b"b", b"2"), (b"a", b"3")]
    assert [cache.cached(key, made.strip) for key, made in asked] == [b"1", b"2", b"1"]


def behind_a_link(path):
    path.symlink_to(path.rename(path.with_name("elsewhere")))


def from_other_inputs(file):
    cache.cached(b"other", lambda: b"old")
    [other] = set(file.parent.iterdir()) - {file}
    other.rename(file)


FILE_FAULTS = {
    "empty": lambda file: file.write_bytes(b""),
    "cut": lambda file: file.write_bytes(file.read_bytes()[:-1]),
    "changed": lambda file: file.write_bytes(file.read_bytes().replace(b"old", b"odd")),
    "renamed": from_other_inputs,
    "a-users": lambda file: shutil.chown(file, UNPRIVILEGED),
    "groups": lambda file: file.chmod(0o664),
    "anyones": lambda file: file.chmod(0o646),
    "link": behind_a_link,
    "fifo": lambda file: (file.unlink(), os.mkfifo(file, 0o600)),
}
FOLDER_FAULTS = {
    "a-users": lambda folder: shutil.chown(folder, UNPRIVILEGED),
    "anyones": lambda folder: folder.chmod(0o1777),
    "link": behind_a_link,
}


@pytest.mark.parametrize("fault", FILE_FAULTS)
def test_a_doubtful_file_is_replaced(fault, folder):
    cache.cached(b"a", lambda: b"old")
    FILE_FAULTS[fault](*folder.iterdir())
    assert [cache.cached(b"a", made.strip) for made in (b"new", b"newer")] == [b"new"] * 2


@pytest.mark.parametrize("fault", FOLDER_FAULTS)
def test_a_doubtful_folder_is_neither_read_nor_written(fault, folder):
    cache.cached(b"a", lambda: b"old")
    FOLDER_FAULTS[fault](folder)
    assert cache.cached(b"a", lambda: b"new") == b"new"
    assert [file.read_bytes()[-3:] for file in folder.iterdir()] == [b"old"]


def test_writers_at_once_leave_one_whole_file(folder):
    made = b"x" * 100_000
    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(lambda _: cache.cached(b"a", lambda: made), range(32))) == {made}
    assert cache.cached(b"a", bytes) == made
    assert len(list(folder.iterdir())) == 1


def test_old_files_go(folder):
    for number in range(cache.MAX_FILES + 5):
        cache.cached(b"%d" % number, lambda: b"made")
    assert len(list(folder.iterdir())) == cache.MAX_FILES


def test_another_source_header_or_switch_is_compiled_anew(folder, workdir, monkeypatch):
    share = shutil.copytree(bytecode.bundle_root() / "share", workdir / "share")
    monkeypatch.setattr(bytecode, "bundle_root", lambda: workdir)
    monkeypatch.setattr(bytecode, "_compile", lambda *_: b'{"maps": {}, "code": {}}')
    for number, name in enumerate(["bpf/calls.c", "bpf/helpers.h", "record/mpitrace_record.h"], 1):
        (share / name).write_text("changed")
        for switch in (0, 1, 0):
            bytecode.compiled({"MESSAGES": switch})
        assert len(list(folder.iterdir())) == 2 * number


def test_headers_in_the_working_folder_are_not_compiled(folder, workdir, monkeypatch):
    for header in (bytecode.bundle_root() / "share").glob("*/*.h"):
        (workdir / header.name).write_text("#error the user's own\n")
    monkeypatch.chdir(workdir)
    with contextlib.closing(BpfBackend(CaptureOptions(), Symbolizer(), 1)):
        assert len(list(folder.iterdir())) == 1


def test_a_failure_to_compile_is_explained_and_not_kept(folder):
    with pytest.raises(BackendUnavailableError, match=r"cannot compile .*error: "):
        bytecode.compiled({})
    assert not folder.exists()


def test_the_tracer_never_holds_the_compiler(waiting_job, attach, workdir):
    """As under the agent's unit: a cache that cannot be written, one that can, and its reuse."""
    assert f"CacheDirectory={os.path.basename(cache.FOLDER)}\n" in UNIT.read_text()
    os.makedirs(cache.FOLDER, 0o755, exist_ok=True)
    (kept := workdir / "cache").mkdir(0o755)
    job, tracers, files = waiting_job(calls=31), [], []
    for access in ("ro", "rw", "ro"):
        mounted = with_mounts(["mount", "-o", f"bind,{access}", kept, cache.FOLDER])
        tracers.append(attach(job, prefix=[*mounted, *holding(UNIT_CAPABILITIES)]))
        files.append(len(list(kept.iterdir())))
        assert not [m for m in psutil.Process(tracers[-1].pid).memory_maps() if "bcc" in m.path]
    job.advance_to("done")

    assert files == [0, 1, 1]
    for tracer in tracers:
        assert barrier_counts(tracer.profile()) == dict.fromkeys(job.rank_pids, 31)
