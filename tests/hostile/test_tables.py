"""Tables in /dev/shm that shrink, lie, or are somebody else's."""

import os
import pwd
import shutil
import signal
from pathlib import Path

import numpy as np
import pytest

from mpitrace.bundle import RECORDER_NAME
from mpitrace.capture.backend import CaptureOptions
from mpitrace.capture.processes import Processes
from mpitrace.capture.recorder import backend
from mpitrace.capture.recorder.table import HEADER
from mpitrace.capture.session import Session
from mpitrace.launch.preload import recorder_path
from mpitrace.output.notes import sentence
from mpitrace.target.finder import Finder, Target
from support import fuse
from support.namespaces import with_mounts
from support.processes import UNPRIVILEGED, as_user, run, wait_until
from support.product import ranks_of
from support.tables import HEAD_BYTES, SITES, THREADS, with_entry

OWNER = pwd.getpwnam(UNPRIVILEGED).pw_uid
NAME = f"mpitrace.{OWNER}.site.0123456789abcdef"


@pytest.fixture
def recorded(scene, workdir):
    """recorded() -> a job whose 31 barriers the agent has read from its `table`"""
    preload = ["env", f"LD_PRELOAD={shutil.copy(recorder_path(), workdir / RECORDER_NAME)}"]

    def recorded():
        job = scene.traced(prefix=preload)
        [pid] = job.advance_to("done")
        wait_until(lambda: scene.node.barriers(job.id) == 31, "the barriers")
        words = Path(f"/proc/{pid}/maps").read_text().split()
        [job.path] = {word for word in words if word.startswith("/dev/shm/mpitrace.")}
        job.table = Path(f"/proc/{pid}/root{job.path}")
        return job

    return recorded


def change_header(path, **fields):
    with path.open("r+b") as table:
        header = np.frombuffer(bytearray(table.read(HEADER.itemsize)), HEADER)
        for name, value in fields.items():
            header[name] = value
        table.seek(0)
        table.write(header.tobytes())


def change_entry(path, kind, **members):
    with path.open("r+b") as table:
        head = with_entry(table.read(HEAD_BYTES), kind, **members)
        table.seek(0)
        table.write(head)


DAMAGE = {
    "is cut short": lambda path: os.truncate(path, 100),
    "claims more sites": lambda path: change_entry(path, SITES, count=1 << 60),
    "claims more threads": lambda path: change_entry(path, THREADS, offset=1 << 63),
    "needs a newer mpitrace": lambda path: change_header(path, version=999),
    "is not one of mpitrace's": lambda path: change_header(path, magic=7),
}


def test_a_table_that_goes_wrong_keeps_its_last_figures_and_says_why(scene, recorded):
    jobs = {cause: recorded() for cause in DAMAGE}
    for cause, job in jobs.items():
        DAMAGE[cause](job.table)
    scene.check_that_others_are_served()
    for job in jobs.values():
        os.kill(job.rank_pids[0], signal.SIGKILL)
    for cause, job in jobs.items():
        rank = scene.saved_rank(job)
        barrier = rank["functions"]["MPI_Barrier"]
        assert (rank["backend"], barrier["calls"], barrier["calls_exact"]) == ("native", 31, False)
        assert cause in rank["notes"][0]


def test_one_users_tables_get_only_so_much_time_and_take_turns(recorded, monkeypatch):
    monkeypatch.setattr(backend, "_READING_SECONDS_FOR_A_USER", 0.0)
    pids = tuple(recorded().rank_pids[0] for _ in range(2))
    with Session(Processes(Finder(Target(pids)), CaptureOptions(), ["native"], print)) as session:
        session.poll()
        readings = [{rank.pid: rank for _, rank in session.profile().each_rank()} for _ in pids]
    for pid in pids:
        left_out, read = sorted((r[pid] for r in readings), key=lambda r: r.mpi_seconds_exact)
        assert "takes too long to read" in sentence(left_out.notes[0])
        assert read.functions["MPI_Barrier"].calls == 31 and read.mpi_seconds_exact


def test_a_table_without_messages_says_so_to_whoever_asks_for_them(recorded, attach):
    [rank] = ranks_of(attach(recorded().rank_pids[0], "--messages").profile())
    assert any("started without --messages" in note for note in rank["notes"])


def test_another_user_can_neither_read_a_table_nor_pass_it_off_as_theirs(scene, recorded):
    victim = recorded()
    as_other = [*scene.node.prefix, *as_user("games")]
    assert "denied" in run([*as_other, "cat", victim.path], status=1).stderr

    victim.table.chmod(0o666)
    thief = scene.traced("table", victim.path, user="games")
    assert "belongs to another user" in scene.message_about(thief)
    os.kill(thief.rank_pids[0], signal.SIGKILL)
    assert scene.saved_rank(thief, "games")["functions"] == {}
    assert victim.table.exists()


def test_a_table_on_a_users_own_file_system_is_left_alone(scene, workdir, cleanup):
    files = {NAME: bytes(8192)}
    server = fuse.FileServer(scene.node.prefix, workdir / "mount", files, owner=OWNER)
    cleanup.enter_context(server).hang_for_root(fuse.READ)
    own_shm = with_mounts(["mount", "--no-canonicalize", "--bind", server.folder, "/dev/shm"])
    job = scene.traced("table", f"/dev/shm/{NAME}", as_root=own_shm)
    assert "on a file system that may hang" in scene.message_about(job)
    job.advance_to("done")
    wait_until(lambda: scene.node.barriers(job.id) == 31, "the barriers, by probes")
