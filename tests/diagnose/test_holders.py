"""A wait outside MPI is followed to the process, thread or mount that could end it."""

import re
from dataclasses import replace

import pytest

from mpitrace.analysis.diagnose import diagnose as judge
from mpitrace.capture.inspection.mounts import mount_at
from mpitrace.output.findings.job import evidence
from mpitrace.profile.file import load
from mpitrace.profile.inspection import Mount
from support.fuse import FileServer
from support.mpis import OPENMPI4
from support.product import mpitrace_command

HOLDERS = {
    "pipe": r"process \d+ \(writer\) has the other end, and is asleep in pause\(\)",
    "own_pipe": r"rank 1 itself has the other end, and no other process does",
    "fifo": r"process \d+ \(feeder\) has the other end, .*",
    "unix": r"process \d+ \(coupler\) has the other end, .*",
    "tcp": r"process \d+ \(server\) has the other end, .*",
    "flock": r"process \d+ \(locker\) holds the lock, .*",
    "range": r"process \d+ \(in_the_way\) holds the lock, .*",
    "mutex": r"its own thread \d+ holds the mutex, and is asleep in pause\(\), in keep_mutex .*",
    "join": r"its own thread \d+ has not ended, and is asleep in futex\(\), in await_work .*",
    "abandoned": r"thread \d+ ended without unlocking the mutex",
    "child": r"process \d+ \(mesher\) has not ended, and is stopped by a signal",
    "served/input": r"/.*/served \(fuse, test\) does not answer",
}


def test_each_wait_names_who_could_end_it(program, launch, diagnose, workdir):
    with FileServer([], workdir / "served", {"input": b""}) as server:
        job = launch(OPENMPI4, program(OPENMPI4, "holders.c"), *HOLDERS, ranks=len(HOLDERS) + 1)
        job.wait_at("ready")
        server.hang_for_root()
        job.release()
        diagnose(job, "--output", "p.json")
    profile = load([workdir / "p.json"])
    *ranks, waiter = sorted(profile.jobs[0].ranks, key=lambda rank: rank.rank)
    for (how, expected), rank in zip(HOLDERS.items(), ranks, strict=True):
        pair = replace(profile.jobs[0], size=2, ranks=(rank, waiter))
        [result] = judge(replace(profile, jobs=(pair,))).jobs
        lines = dict(evidence(result.findings[0]))
        assert re.fullmatch(expected, lines.get("Holder") or lines.get("Mount", "")), (how, lines)


def test_a_long_loop_is_set_against_the_ranks_earlier_steps(program, launch, diagnose):
    prefix = [mpitrace_command(), "run", "--"]
    job = launch(OPENMPI4, program(OPENMPI4, "diverging.c"), prefix=prefix)
    job.told("diverging", 1)
    found = diagnose(job).expect("inconclusive", "serial_phase", [1])
    assert re.search(r"in iterate \(\S*diverging.c:\d+\)", found), found
    assert re.search(r"in iterate at every look: at least [\d,]+ times its 12 earlier steps", found)


MOUNTS = (
    "21 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
    "22 21 0:40 / /scratch rw shared:3 - autofs systemd-1 rw\n"
    "23 22 0:41 / /scratch rw - nfs4 files:/scratch rw\n"
    "24 21 0:42 / /my\\040data rw - lustre mds:/data rw\n"
)


@pytest.mark.parametrize(
    ("path", "mount"),
    [
        ("/scratch/run/out", Mount("/scratch", "nfs4", "files:/scratch")),
        ("/scratch2/out", Mount("/", "ext4", "/dev/sda1")),
        ("/my data", Mount("/my data", "lustre", "mds:/data")),
    ],
)
def test_a_path_is_on_the_innermost_and_latest_mount(path, mount):
    assert mount_at(path, MOUNTS) == mount
