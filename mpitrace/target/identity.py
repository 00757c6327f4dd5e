"""Who a rank is, from what its launcher left in the environment."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from string import Template

from mpitrace.target.launchers import JOB_ALIAS, JOB_ID, LAUNCHERS, UNKNOWN, Launcher, variables_in

Environment = Mapping[str, str]

_MAX_NAME_LENGTH = 128
_REMEMBERED_LAUNCHES = 4096


@dataclass(frozen=True, slots=True)
class Identity:
    """Where a rank stands in its job."""

    job_id: str
    launch: str
    rank: int | None
    size: int | None


def identify(environment: Environment, control_port: str | None, local_name: str) -> Identity:
    """`local_name` is unique to the process, and names its launch if nothing else does."""
    launcher, launch = _innermost(environment, control_port)
    launch = launch or _text(UNKNOWN.launch, environment) or local_name
    if secret := _text(launcher.secret, environment):
        launch += "-" + hashlib.sha256(secret.encode()).hexdigest()[:6]
    for variable, suffix in launcher.suffixes.items():
        if number := _number([variable], environment):
            launch += suffix.format(number)
    job_id = scheduler_job_id(environment) or launch
    rank, size = _number(launcher.rank, environment), _number(launcher.size, environment)
    return Identity(job_id[:_MAX_NAME_LENGTH], launch[:_MAX_NAME_LENGTH], rank, size)


def launcher_of(environment: Environment, control_port: str | None) -> str | None:
    return _innermost(environment, control_port)[0].name or None


def scheduler_job_id(environment: Environment) -> str | None:
    for template in JOB_ID:
        text = _text([template], environment) or ""
        if job_id := text.lstrip("/").partition("/")[0] if template.endswith("_PATH") else text:
            return job_id[:_MAX_NAME_LENGTH]
    return None


def job_alias(environment: Environment) -> str | None:
    alias = _text(JOB_ALIAS, environment)
    return alias and alias[:_MAX_NAME_LENGTH]


def was_launched_as_rank(environment: Environment) -> bool:
    return _number(UNKNOWN.rank, environment) is not None or bool(launcher_of(environment, None))


def hydra_control_port(ancestor_arguments: Iterable[Sequence[str]]) -> str | None:
    """The address of mpiexec, which only the arguments of Hydra's proxy give."""
    for arguments in ancestor_arguments:
        if "--control-port" in arguments[:-1]:
            return arguments[arguments.index("--control-port") + 1]
    return None


def _innermost(environment: Environment, control_port: str | None) -> tuple[Launcher, str | None]:
    """The launcher that started the process, and its name for the launch."""
    variables = {**environment, "control_port": control_port or ""}
    for launcher in LAUNCHERS.values():
        if name := _launch_name(launcher, variables):
            imitator = LAUNCHERS.get(launcher.imitated_by or "")
            if imitator and _launch_name(imitator, variables) == name:
                return imitator, name
            return launcher, name
    return UNKNOWN, None


def _launch_name(launcher: Launcher, variables: Environment) -> str | None:
    """None unless the process is one of its ranks."""
    for variable, limit in launcher.below.items():
        if (number := _number([variable], variables)) is None or number >= limit:
            return None
    return None if _number(launcher.rank, variables) is None else _text(launcher.launch, variables)


def _texts(templates: Iterable[str], variables: Environment) -> Iterator[str]:
    """Of those whose variables are all set."""
    for template in templates:
        if all(variables.get(name) for name in variables_in(template)):
            yield Template(template).substitute(variables)


def _text(templates: Iterable[str], variables: Environment) -> str | None:
    return next(_texts(templates, variables), None)


def _number(templates: Iterable[str], variables: Environment) -> int | None:
    texts = _texts(templates, variables)
    return next((int(text) for text in texts if text.isdecimal() and len(text) <= 10), None)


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
