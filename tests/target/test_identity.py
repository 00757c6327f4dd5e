"""Launchers that cannot be run here, and environments that lie."""

import pytest

from mpitrace.target.identity import Identity, Worlds, hydra_control_port, identify

SBATCH = {"SLURM_JOB_ID": "4812", "SLURM_PROCID": "0"}
SRUN = {**SBATCH, "SLURM_STEP_ID": "3", "SLURM_PROCID": "5", "SLURM_STEP_NUM_TASKS": "8"}
OPEN_MPI = {"OMPI_COMM_WORLD_RANK": "1", "OMPI_COMM_WORLD_SIZE": "2", "PMIX_NAMESPACE": "77"}
FLUX = {"FLUX_JOB_ID": "ƒ2x", "FLUX_TASK_RANK": "1", "FLUX_JOB_SIZE": "4"}
# What Slurm 22.05's mpi/cray_shasta adds.
CRAY = {"PALS_APID": "4812.3", "PALS_RANKID": "5"}
MPISPAWN = {"MPIRUN_ID": "711", "PMI_ID": "2"}
MVAPICH_2 = {**MPISPAWN, "MV2_COMM_WORLD_RANK": "2", "MV2_COMM_WORLD_SIZE": "3"}
MVAPICH_3 = {**MPISPAWN, "MVP_COMM_WORLD_RANK": "2", "MVP_COMM_WORLD_SIZE": "3"}


@pytest.mark.parametrize(
    ("environment", "expected"),
    [
        ({}, ("here", "here", None, None)),
        (SBATCH, ("4812", "here", None, None)),
        ({**SBATCH, "SLURM_STEP_ID": "4294967290"}, ("4812", "here", None, None)),
        (SRUN, ("4812", "4812.3", 5, 8)),
        ({**SRUN, "PMIX_RANK": "6", "PMIX_NAMESPACE": "slurm"}, ("4812", "4812.3", 6, 8)),
        ({**SRUN, "SLURM_RESTART_COUNT": "2"}, ("4812", "4812.3-restart2", 5, 8)),
        ({**SRUN, **OPEN_MPI}, ("4812", "77", 1, 2)),
        ({"PBS_JOBID": "9.pbs", "PALS_APID": "ab", "PALS_RANKID": "4"}, ("9.pbs", "ab", 4, None)),
        (FLUX, ("ƒ2x", "ƒ2x", 1, 4)),
        ({**FLUX, "FLUX_JOB_ID_PATH": "/ƒD2e/ƒ9/ƒ2x"}, ("ƒD2e", "ƒ2x", 1, 4)),
        ({**FLUX, "FLUX_JOB_ID_PATH": "/ƒ2x"}, ("ƒ2x", "ƒ2x", 1, 4)),
        ({**FLUX, "FLUX_JOB_ID_PATH": "/"}, ("ƒ2x", "ƒ2x", 1, 4)),
        ({**SRUN, **CRAY, "SLURM_RESTART_COUNT": "1"}, ("4812", "4812.3-restart1", 5, 8)),
        ({**SRUN, **CRAY, "PALS_APID": "ab", "PALS_RANKID": "2"}, ("4812", "ab", 2, None)),
        ({**SRUN, **MVAPICH_2}, ("4812", "mpirun_rsh-711", 2, 3)),
        (MVAPICH_3, ("mpirun_rsh-711", "mpirun_rsh-711", 2, 3)),
        ({"LSB_JOBID": "12", "JSM_NAMESPACE_RANK": "7"}, ("12", "12", 7, None)),
        ({"I_MPI_HYDRA_UUID": "u", "PMI_RANK": "0", "PMI_SIZE": "2"}, ("u", "u", 0, 2)),
        ({"PMI_RANK": "-1", "PMI_SIZE": "9" * 5000}, ("here", "here", None, None)),
        ({"SLURM_JOB_ID": "x" * 5000}, ("x" * 128, "here", None, None)),
    ],
)
def test_who_a_rank_is(environment, expected):
    assert identify(environment, None, "here") == Identity(*expected)


def test_hydra_names_the_launch_by_its_proxy_even_under_slurm():
    port = hydra_control_port([["sh"], ["hydra_pmi_proxy", "--control-port", "n01:4000", "-x"]])
    assert identify({**SRUN, "PMI_ID": "3"}, port, "here") == Identity("4812", "n01:4000", 3, None)


def test_open_mpi_4_s_secret_key_tells_launches_apart_and_is_not_shown():
    key = "OMPI_MCA_orte_precondition_transports"
    first, second = (identify({**OPEN_MPI, key: text}, None, "").launch for text in ("s3cr", "et"))
    assert first != second and "s3cr" not in first


def test_a_reused_name_or_another_user_makes_another_launch():
    worlds = Worlds()

    def launch(rank, size=2, uid=1000):
        return worlds.admit(Identity("4812", "n01:4000", rank, size), uid).launch

    assert [launch(0), launch(1, uid=1001), launch(1), launch(1), launch(0), launch(2, 3)] == [
        "n01:4000",
        "n01:4000+1",
        "n01:4000",
        "n01:4000+2",
        "n01:4000+2",
        "n01:4000+3",
    ]
