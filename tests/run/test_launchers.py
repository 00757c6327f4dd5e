"""Launchers that are not installed here, as their sources show them."""

import pytest

from mpitrace.capture.recorder.folder import load_with_tables
from mpitrace.launch.command_line import outline
from mpitrace.launch.preload import recorder_path, with_recorder
from support.processes import run

STEP = {"SLURM_JOB_ID": 7, "SLURM_STEP_ID": 3, "SLURM_STEP_NUM_TASKS": 2, "SLURM_RESTART_COUNT": 1}
# The variables that hold the rank, those that all ranks share, and the job and the launch.
CASES = {
    "mpirun_rsh": (
        ["PMI_ID", "MV2_COMM_WORLD_RANK"],
        {"MPIRUN_ID": 711, "MV2_COMM_WORLD_SIZE": 2},
        ("mpirun_rsh-711", "mpirun_rsh-711"),
    ),
    "srun": (["SLURM_PROCID", "PALS_RANKID"], {**STEP, "PALS_APID": "7.3"}, ("7", "7.3-restart1")),
    "flux": (
        ["FLUX_TASK_RANK", "PMI_RANK"],
        {"FLUX_JOB_ID": "ƒ2x", "FLUX_JOB_ID_PATH": "/ƒD2e/ƒ2x", "FLUX_JOB_SIZE": 2},
        ("ƒD2e", "ƒ2x"),
    ),
}


@pytest.mark.parametrize("launcher", CASES)
def test_the_recorder_s_ranks_make_one_job(launcher, stand_in, workdir):
    of_rank, shared, names = CASES[launcher]
    env = {"LD_PRELOAD": recorder_path(), "MPITRACE_OUTPUT_DIR": workdir, **shared}
    for rank in range(2):
        run([stand_in("references.c")], env={**env, **dict.fromkeys(of_rank, rank)})
    [job] = load_with_tables([workdir]).jobs
    assert (job.job_id, job.launch, job.size) == (*names, 2)
    assert [(r.rank, r.invocation.launcher) for r in job.ranks] == [(0, launcher), (1, launcher)]


@pytest.mark.parametrize(
    "line",
    [
        "-np 2 true false @./app a=1",
        "-ssh -np 2 -hostfile true A=1 B=2 @./app -np 3 : x",
        "-np=1 -export true A=1 @./app",
        "-n 4 -ppn 2 -launcher srun @./app a b c d e",
        "-np 4 @./app a",
        "-np 1 A=1 @./app a b",
        "-config true -hostfile true @",
    ],
)
def test_mpirun_rsh_gets_the_variables_just_before_the_program(line):
    before, after = (part.split() for part in f"mpirun_rsh {line}".split("@"))
    assert outline([*before, *after]).programs == [len(before)] * bool(after)
    command, _ = with_recorder([*before, *after], {"SLURM_JOB_ID": "7"}, "1", None, ["MPI_*"])
    added = command[len(before) : len(command) - len(after)]
    assert command == [*before, *added, *after]
    # They pass through a shell on their way.
    expected = {f"LD_PRELOAD={recorder_path()}", "MPITRACE_FUNCTIONS='MPI_*'", "SLURM_JOB_ID=7"}
    assert expected < set(added)


def test_a_preload_on_mpirun_rsh_s_line_is_kept():
    line = ["mpirun_rsh", "-np", "1", "n1", "LD_PRELOAD=libm.so.6", "./app", "LD_PRELOAD=x"]
    command, _ = with_recorder(line, {}, "1", None, ())
    preloads = [word for word in command if word.startswith("LD_PRELOAD=")]
    assert preloads == [f"LD_PRELOAD=libm.so.6:{recorder_path()}", "LD_PRELOAD=x"]
