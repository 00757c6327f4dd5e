"""What needs no container: the options that a runtime is given, and what root is told."""

import shutil

import pytest

from mpitrace.bundle import bundle_root
from mpitrace.launch.preload import recorder_path
from support.processes import UNPRIVILEGED, run
from support.requirements import require_root

RANK = {"PMI_RANK": "0"}


@pytest.fixture
def options_seen(tmp_path):
    """By an `echo` that bears a runtime's name."""

    def options_seen(line, variables):
        name, *arguments = line.split()
        program = shutil.copy(shutil.which("echo"), tmp_path / name)
        env = {"LD_PRELOAD": recorder_path(), "MPITRACE_OUTPUT_DIR": tmp_path, **variables}
        return run([program, *arguments], env=env).stdout.split()

    return options_seen


@pytest.mark.parametrize(
    ("line", "variables"),
    [
        ("apptainer exec --nv a.sif app", RANK),
        ("singularity --quiet run a.sif", {"SLURM_PROCID": "3"}),
        ("apptainer exec a.sif mpirun app", {}),
    ],
)
def test_a_container_for_mpi_gets_the_binds(options_seen, tmp_path, line, variables):
    expected = line.split()[1:]
    after_verb = 1 + next(place for place, word in enumerate(expected) if word in ("exec", "run"))
    expected.insert(after_verb, f"--bind={bundle_root()},{tmp_path}")
    assert options_seen(line, variables) == expected


def test_a_folder_that_this_node_lacks_is_not_bound(options_seen):
    seen = options_seen("apptainer exec a.sif", {**RANK, "MPITRACE_OUTPUT_DIR": "/nonexistent"})
    assert seen == ["exec", f"--bind={bundle_root()}", "a.sif"]


@pytest.mark.parametrize(
    ("line", "variables"),
    [
        ("apptainer exec a.sif gzip data", {"SLURM_JOB_ID": "7"}),
        ("apptainer build a.sif folder", RANK),
        ("apptainer exec --writable folder app", RANK),
        ("apptainer exec instance://one app", RANK),
        ("docker exec one app", RANK),
    ],
)
def test_any_other_command_is_left_alone(options_seen, line, variables):
    assert options_seen(line, variables) == line.split()[1:]


def test_root_is_not_told_to_use_sudo(start, mpitrace):
    require_root()
    closed = start(["sh", "-c", "echo up; exec sleep 60"], user=UNPRIVILEGED)
    closed.wait_for_line("up", "stdout")
    prefix = ["setpriv", "--bounding-set=-sys_ptrace,-perfmon,-sys_admin"]
    message = mpitrace("stacks", "--pid", closed.pid, prefix=prefix, status=1).error()
    assert "even by root" in message and "CAP_SYS_PTRACE" in message and "sudo" not in message
