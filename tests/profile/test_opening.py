"""Profiles that are packed, that contradict themselves, or that do not fit in memory."""

import gzip
import os
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mpitrace.errors import ProfileError
from mpitrace.output.encoding import encode
from mpitrace.output.file import save
from mpitrace.profile.file import load
from mpitrace.profile.model import CallPath, Checkpoint, FunctionStats
from mpitrace.profile.values import Stack
from support.processes import run
from support.product import mpitrace_command
from support.profiles import profile, rank, realistic_profile, realistic_rank
from support.requirements import require_root
from support.strategies import seeded


def packed(whole):
    return gzip.compress("".join(encode(whole)).encode(), mtime=0)


def test_a_gzipped_profile_opens_as_a_file_in_a_folder_and_on_a_pipe(workdir):
    whole = realistic_profile(8)
    (workdir / "a.json.gz").write_bytes(packed(whole))
    assert load([workdir / "a.json.gz"]) == whole
    save(profile(rank(8), size=9), workdir / "b.json")
    assert [each.rank for _, each in load([workdir]).each_rank()] == list(range(9))
    script = 'cat a.json.gz | "$0" report --format json /dev/stdin'
    shown = run(["sh", "-c", script, mpitrace_command()], cwd=workdir).stdout
    assert shown == "".join(encode(whole))


def test_a_gzip_bomb_is_refused_early(workdir):
    bomb = workdir / "bomb.json.gz"
    bomb.write_bytes(gzip.compress(b'{"a":') + gzip.compress(b" " * (1 << 22)) * 4096)
    limited = ["prlimit", f"--as={200 << 20}", mpitrace_command()]
    assert "250 times its size" in run([*limited, "report", bomb], status=1).stderr


@seeded
@given(at=st.integers(2, 250), junk=st.binary(max_size=3), is_cut=st.booleans())
def test_a_damaged_gzip_file_is_refused_and_never_misread(tmp_path, at, junk, is_cut):
    data, path = packed(profile(rank())), tmp_path / "damaged.json.gz"
    path.write_bytes(data[:at] + junk + (b"" if is_cut else data[at + len(junk) :]))
    try:
        assert load([path]) == profile(rank())
    except ProfileError as refusal:
        assert "damaged gzip" in refusal.cause


def sends(**fields):
    stats = FunctionStats(2, 2.0, min_seconds=0.5, max_seconds=1.5)
    return {"functions": {"MPI_Send": replace(stats, **fields)}}


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"mpi_seconds": 50.0}, "50 s in MPI, of 10 s observed"),
        ({"mpi_seconds": 0.05, "observed_seconds": 0.01, "mpi_seconds_exact": False}, "in MPI"),
        ({"unobserved_seconds": 9.5}, "unobserved"),
        ({"unobserved_seconds": 50.0, "mpi_seconds": None}, "unobserved"),
        ({"history": (Checkpoint(1.0, 5.0, 25.0),)}, "history"),
        ({"started_at": 200.0, "ended_at": 100.0}, "end before its start"),
        (sends(seconds=50.0), "50 s in MPI_Send"),
        (sends(max_seconds=50.0), "a call of 50 s"),
        (sends(min_seconds=2.0), "shortest call"),
        (sends(errors=10**6), "errors of 2 calls"),
        (sends() | {"paths": (CallPath("MPI_Send", None, 1.5),) * 2}, "3 s in MPI_Send, of 2 s"),
        ({"paths": (CallPath("MPI_Recv", None, 0.0),)}, "MPI_Recv, and no call"),
        ({"paths": (CallPath(None, None, 1e9),)}, "1e.09 s outside MPI"),
        ({"paths": (CallPath(None, Stack([]), 1.0),)}, "no frames"),
    ],
)
def test_impossible_figures_are_refused(tmp_path, fields, cause):
    save(profile(rank(3, **fields)), tmp_path / "p.json")
    with pytest.raises(ProfileError, match=f"impossible figures: rank 3 has .*{cause}"):
        load([tmp_path], totals_only=True)


def test_figures_that_only_look_impossible_open(tmp_path):
    long_init = {"MPI_Init": FunctionStats(1, 90.0, max_seconds=90.0)}
    odd = profile(
        rank(0, **sends(calls=8, seconds=75.0, max_seconds=9.5)),  # eight threads
        rank(1, functions=long_init),
        rank(2, observed_seconds=-1e-7, mpi_seconds=0.0),
        rank(3, mpi_seconds=10.0, unobserved_seconds=3.0, mpi_seconds_exact=False),
    )
    save(odd, tmp_path / "p.json")
    assert load([tmp_path]) == odd


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """About 70 MB once it is loaded."""
    path, one = tmp_path_factory.mktemp("large") / "large.json", realistic_rank(0)
    save(profile(*(replace(one, rank=number) for number in range(2000))), path)
    return path


def check_refusal(*command):
    result = run(command, status=1, timeout=30)
    assert result.stderr.startswith("Error: there is not enough memory."), result
    assert len(result.stderr.splitlines()) == 2


@pytest.mark.parametrize(
    ("limit", "megabytes", "verb"),
    [("as", 60, "report"), ("as", 95, "report"), ("as", 110, "diagnose"), ("data", 35, "report")],
)
def test_a_limit_on_memory_is_a_clear_error(large, limit, megabytes, verb):
    check_refusal("prlimit", f"--{limit}={megabytes << 20}", mpitrace_command(), verb, large)


def test_a_control_groups_limit_is_a_clear_error_and_no_kill(large, cleanup):
    require_root()
    groups = dict(line.split(":")[1:] for line in Path("/proc/self/cgroup").read_text().split())
    if "memory" in groups:
        parent, limit = Path(f"/sys/fs/cgroup/memory{groups['memory']}"), "memory.limit_in_bytes"
    else:
        parent, limit = Path("/sys/fs/cgroup"), "memory.max"
    group = parent / f"mpitrace-test-{os.getpid()}"
    try:
        group.mkdir()
        cleanup.callback(group.rmdir)
        (group / limit).write_text(str(40 << 20))
    except OSError as error:
        pytest.skip(f"no control group can be made here: {error}")
    inside = ["sh", "-c", 'echo $$ > "$0" && exec "$@"', group / "cgroup.procs", mpitrace_command()]
    check_refusal(*inside, "report", "--format", "json", large)
    assert run([*inside, "report", Path(__file__).with_name("every-field.json")]).stdout
