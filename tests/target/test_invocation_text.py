"""What is kept of a command line and an environment."""

import pytest

from mpitrace.target.invocation import invocation_of

STEP = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_PROCID": "0"}


def kept(*arguments):
    return list(invocation_of("".join(f"{each}\0" for each in arguments), {}, None).arguments)


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ("--db-password hunter2 -n 4", "--db-password *** -n 4"),
        ("--API_KEY=hunter2 in.lj", "--API_KEY=*** in.lj"),
        ("--secret-key hunter2 LICENSE_KEY=hunter2", "--secret-key *** LICENSE_KEY=***"),
        ("train.py hub.token=hunter2", "train.py hub.token=***"),
        ("s3://me:hun@ter2@store/data", "s3://me:***@store/data"),
        ("--tokens 512 --passes=3 token.txt http://host:80/a@b", None),
    ],
)
def test_what_looks_like_a_secret_is_hidden(given, shown):
    assert kept("solver", *given.split()) == ["solver", *(shown or given).split()]


def test_a_bearer_token_is_hidden():
    assert kept("Authorization: Bearer hunter2") == ["Authorization: Bearer ***"]


def test_a_long_command_line_is_cut_and_says_so():
    arguments = kept("solver", *(f"mesh.{number}" for number in range(100_000)))
    assert arguments[:2] == ["solver", "mesh.0"] and arguments[-1].endswith("...")
    assert len(" ".join(arguments)) == 1003


def test_a_password_is_hidden_where_the_cut_falls_in_it():
    assert "hunter" not in kept("x" * 985, "db://me:hunter2222222@host")[-1]


@pytest.mark.parametrize(
    ("environment", "launcher"),
    [
        ({"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "PMI_RANK": "1"}, "srun"),
        ({**STEP, "FLUX_JOB_ID": "ƒ2x", "FLUX_TASK_RANK": "1"}, "flux"),
        ({**STEP, "PALS_APID": "7.0", "PALS_RANKID": "1"}, "srun"),
        ({**STEP, "MPIRUN_ID": "9", "MV2_COMM_WORLD_RANK": "1"}, "mpirun_rsh"),
        ({"SLURM_JOB_ID": "7", "OMPI_COMM_WORLD_RANK": "1", "PMIX_NAMESPACE": "9"}, "open_mpi"),
        ({"SLURM_JOB_ID": "7"}, None),
    ],
)
def test_the_launcher_is_the_innermost(environment, launcher):
    assert invocation_of("solver\0", environment, None).launcher == launcher
