"""Who a rank is, from what its launcher left in the environment."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from mpitrace.profile.invocation import Launcher

Environment = Mapping[str, str]

_RANK_VARIABLES = (
    "OMPI_COMM_WORLD_RANK",
    "PMIX_RANK",
    "PMI_RANK",
    "PMI_ID",
    "FLUX_TASK_RANK",
    "PALS_RANKID",
    "JSM_NAMESPACE_RANK",
)
_SCHEDULER_VARIABLES = ("SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID")
# The variables for the launch's name, the rank and the size.
_OTHER_LAUNCHERS = (
    ("FLUX_JOB_ID", "FLUX_TASK_RANK", "FLUX_JOB_SIZE"),
    ("PALS_APID", "PALS_RANKID", "PMI_SIZE"),
    ("PMIX_NAMESPACE", "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"),
    ("LSB_JOBID", "JSM_NAMESPACE_RANK", "JSM_NAMESPACE_SIZE"),
)
# Slurm numbers its batch, extern and interactive steps from here; they launch no ranks.
_FIRST_SPECIAL_STEP = 0xFFFFFFF0
_MAX_NAME_LENGTH = 128
_REMEMBERED_LAUNCHES = 4096


@dataclass(frozen=True, slots=True)
class Identity:
    """Where a rank stands in its job."""

    job_id: str
    launch: str
    rank: int | None
    size: int | None


_Place = tuple[str, int | None, int | None]


def identify(environment: Environment, control_port: str | None, local_name: str) -> Identity:
    """`local_name` is unique to the process, and names its launch if nothing else does."""
    launch, rank, size = (
        _under_open_mpi(environment)
        or _under_hydra(environment, control_port)
        or _under_other_launcher(environment)
        or _under_srun(environment)
        or _under_pmi(environment, local_name)
    )
    job_id = scheduler_job_id(environment) or launch
    return Identity(job_id[:_MAX_NAME_LENGTH], launch[:_MAX_NAME_LENGTH], rank, size)


def launcher_of(environment: Environment, control_port: str | None) -> Launcher | None:
    signs: dict[Launcher, object] = {
        "open_mpi": _under_open_mpi(environment),
        "hydra": _under_hydra(environment, control_port),
        "flux": "FLUX_TASK_RANK" in environment,
        "pals": "PALS_RANKID" in environment,
        "jsrun": "JSM_NAMESPACE_RANK" in environment,
        "srun": _under_srun(environment),
    }
    return next((launcher for launcher, sign in signs.items() if sign), None)


def scheduler_job_id(environment: Environment) -> str | None:
    ids = (environment.get(name, "")[:_MAX_NAME_LENGTH] for name in _SCHEDULER_VARIABLES)
    return next(filter(None, ids), None)


def was_launched_as_rank(environment: Environment) -> bool:
    return _number(environment, *_RANK_VARIABLES) is not None or bool(_under_srun(environment))


def hydra_control_port(ancestor_arguments: Iterable[Sequence[str]]) -> str | None:
    """The address of mpiexec, which only the arguments of Hydra's proxy give."""
    for arguments in ancestor_arguments:
        if "--control-port" in arguments[:-1]:
            return arguments[arguments.index("--control-port") + 1]
    return None


def _number(environment: Environment, *names: str) -> int | None:
    values = (environment.get(name, "") for name in names)
    return next((int(text) for text in values if text.isdecimal() and len(text) <= 10), None)


def _under_open_mpi(environment: Environment) -> _Place | None:
    rank = _number(environment, "OMPI_COMM_WORLD_RANK")
    launch = environment.get("PMIX_NAMESPACE") or environment.get("OMPI_MCA_ess_base_jobid")
    if rank is None or not launch:
        return None
    # Open MPI 4 has only 65,536 namespaces. Its random transport key makes the name unique; the
    # key is a secret of the job's, so only a digest is shown.
    if key := environment.get("OMPI_MCA_orte_precondition_transports"):
        launch += "-" + hashlib.sha256(key.encode()).hexdigest()[:6]
    return launch, rank, _number(environment, "OMPI_COMM_WORLD_SIZE")


def _under_hydra(environment: Environment, control_port: str | None) -> _Place | None:
    rank = _number(environment, "PMI_RANK", "PMI_ID")
    launch = environment.get("I_MPI_HYDRA_UUID") or control_port
    if rank is None or not launch:
        return None
    if _number(environment, "PMI_SPAWNED"):
        launch += "-spawned"
    return launch, rank, _number(environment, "PMI_SIZE")


def _under_other_launcher(environment: Environment) -> _Place | None:
    for launch_variable, rank_variable, size_variable in _OTHER_LAUNCHERS:
        rank = _number(environment, rank_variable)
        if rank is not None and (launch := environment.get(launch_variable)):
            return launch, rank, _number(environment, size_variable)
    return None


def _under_srun(environment: Environment) -> _Place | None:
    job, step = environment.get("SLURM_JOB_ID"), _number(environment, "SLURM_STEP_ID")
    if not job or step is None or step >= _FIRST_SPECIAL_STEP:
        return None
    launch = f"{job}.{step}"
    # A requeued job keeps its id and numbers its steps from 0 again.
    if restarts := _number(environment, "SLURM_RESTART_COUNT"):
        launch += f"-restart{restarts}"
    rank = _number(environment, "PMIX_RANK", "PMI_RANK", "SLURM_PROCID")
    return launch, rank, _number(environment, "SLURM_STEP_NUM_TASKS")


def _under_pmi(environment: Environment, local_name: str) -> _Place:
    launch = environment.get("PMIX_NAMESPACE") or local_name
    size = _number(environment, "OMPI_COMM_WORLD_SIZE", "PMI_SIZE")
    return launch, _number(environment, *_RANK_VARIABLES), size


class Worlds:
    """Keeps apart the launches that their launchers named alike.

    Hydra reuses ports and gives spawned worlds no name, and any user can set any variable.
    """

    def __init__(self) -> None:
        self._by_launch: dict[str, list[tuple[tuple[int, int | None], set[int | None]]]] = {}

    def admit(self, identity: Identity, uid: int) -> Identity:
        # No launcher's name may pose as one of those that are made below.
        if "+" in identity.launch:
            identity = _renamed(identity, identity.launch.replace("+", "%2B"))
        worlds = self._by_launch.pop(identity.launch, [])
        self._by_launch[identity.launch] = worlds
        if len(self._by_launch) > _REMEMBERED_LAUNCHES:
            del self._by_launch[next(iter(self._by_launch))]

        traits = (uid, identity.size)
        fitting = (
            index
            for index, (world_traits, taken) in enumerate(worlds)
            if world_traits == traits and (identity.rank is None or identity.rank not in taken)
        )
        index = next(fitting, len(worlds))
        if index == len(worlds):
            worlds.append((traits, set()))
        worlds[index][1].add(identity.rank)
        return _renamed(identity, f"{identity.launch}+{index}") if index else identity


def _renamed(identity: Identity, launch: str) -> Identity:
    job_id = launch if identity.job_id == identity.launch else identity.job_id
    return replace(identity, job_id=job_id, launch=launch)
