"""Gets the recorder into every rank of a command, on other nodes too."""

import platform
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from mpitrace.bundle import RECORDER_NAME, bundle_root
from mpitrace.errors import MpitraceError
from mpitrace.launch import option_files
from mpitrace.launch.command_line import find_program, outline
from mpitrace.launch.launcher_options import is_srun
from mpitrace.target.launchers import JOB_ID, variables_in

_PASSED_ON = (
    "LD_PRELOAD",
    "ASAN_OPTIONS",
    "MPITRACE_RUN",
    "MPITRACE_OUTPUT_DIR",
    "MPITRACE_FUNCTIONS",
    "MPITRACE_MESSAGES",
    "MPITRACE_PATHS",
    "MPITRACE_TIME_ALL",
    "MPITRACE_TRACE_WRITER",
    "MPITRACE_NEWS_MS",
)
# The first that is set stands in for srun's --export.
_EXPORT_VARIABLES = ("SRUN_EXPORT_ENV", "SLURM_EXPORT_ENV")
_EXPORT_OPTIONS = ("--exp", "--expo", "--expor", "--export")
_OPEN_MPI_LIST = "mca_base_env_list"


def require_recorder() -> None:
    if not (bundle_root() / "lib" / RECORDER_NAME).exists():
        raise MpitraceError(
            f"this build has no recorder, which needs x86-64 or AArch64, not {platform.machine()}.",
            "Start the job as usual, and use `mpitrace attach` or `mpitrace diagnose --pid` on it.",
        )


def recorder_path() -> str:
    require_recorder()
    path = str(bundle_root() / "lib" / RECORDER_NAME)
    if re.search(r"[\s:,]", path):
        raise MpitraceError(
            f"{path} cannot be preloaded: its path has a space, a colon or a comma.",
            "Install mpitrace in a folder whose path has none.",
        )
    return path


def with_recorder(
    command: Sequence[str],
    environment: Mapping[str, str],
    run: str,
    folder: Path | None,
    patterns: Sequence[str],
    messages: bool = False,
    news_seconds: float | None = None,
) -> tuple[list[str], dict[str, str]]:
    """The command and the environment under which each rank records its calls."""
    delimiter = _mca_parameter(f"{_OPEN_MPI_LIST}_delimiter", command, environment) or ";"
    added = {
        **preloading(environment),
        "MPITRACE_RUN": run,
        "MPITRACE_OUTPUT_DIR": str(folder or ""),
        "MPITRACE_FUNCTIONS": ",".join(patterns),
        "MPITRACE_MESSAGES": "1" if messages else "",
        "MPITRACE_NEWS_MS": str(round(news_seconds * 1000)) if news_seconds else "",
        # Open MPI warns of a variable that it is to pass on and cannot find.
        "MPITRACE_PATHS": environment.get("MPITRACE_PATHS", ""),
        "MPITRACE_TIME_ALL": environment.get("MPITRACE_TIME_ALL", ""),
        "MPITRACE_TRACE_WRITER": environment.get("MPITRACE_TRACE_WRITER", ""),
        **_open_mpi_forwarding(command, environment, delimiter),
    }
    for name in _EXPORT_VARIABLES:
        if environment.get(name, "ALL") != "ALL":
            added[name] = _slurm_export(environment[name])
    whole = {**environment, **added}
    if "LD_PRELOAD" not in environment and _srun_sets_preload(command, environment):
        # With ALL, srun prefers its own environment's value to the one in the option. The parts
        # of a heterogeneous job that have no such option get the recorder from the variable.
        whole.setdefault("SLURM_EXPORT_ENV", "ALL")
        for name in whole.keys() & _EXPORT_VARIABLES:
            if "LD_PRELOAD=" not in whole[name]:
                whole[name] += f",LD_PRELOAD={recorder_path()}"
        del whole["LD_PRELOAD"]
    return _with_assignments(_keep_variables(command, delimiter), whole), whole


def preloading(environment: Mapping[str, str]) -> dict[str, str]:
    return {
        "LD_PRELOAD": _with_recorder(environment.get("LD_PRELOAD", "")),
        # A program built with AddressSanitizer would refuse to start behind a preloaded library.
        "ASAN_OPTIONS": _join(":", environment.get("ASAN_OPTIONS"), "verify_asan_link_order=0"),
    }


def _join(separator: str, *parts: str | None) -> str:
    return separator.join(filter(None, parts))


def _with_recorder(preload: str) -> str:
    """A site's own copy gives way, since two recorders would make two of each rank."""
    others = (path for path in re.split(r"[\s:]", preload) if not path.endswith(RECORDER_NAME))
    return _join(":", *others, recorder_path())


def _open_mpi_forwarding(
    command: Sequence[str], environment: Mapping[str, str], delimiter: str
) -> dict[str, str]:
    """Hydra and srun pass every variable on to other nodes, but Open MPI has to be told.

    These settings also reach a launcher inside a script.
    """
    version_4, version_5 = (
        "OMPI_MCA_mca_base_envar_file_prefix",
        "PMIX_MCA_pmdl_ompi_include_envars",
    )
    users_list = _mca_parameter(_OPEN_MPI_LIST, command, environment)
    # In Open MPI 5, a variable that is passed on replaces the value that the list gives it.
    entries = (users_list or "").split(delimiter)
    given = {entry.partition("=")[0] for entry in entries if "=" in entry}
    names = (name for name in _PASSED_ON if name not in given)
    added = {version_5: _join(",", environment.get(version_5, "OMPI_*,OPAL_*"), *names)}
    # Open MPI 4 refuses to start with both this list and a -x, even one in a file.
    if users_list is not None:
        added[f"OMPI_MCA_{_OPEN_MPI_LIST}"] = _amend_list(users_list, delimiter)
    elif not option_files.script_mentions(_OPEN_MPI_LIST, command):
        tune_file = str(bundle_root() / "share/recorder/open-mpi.tune")
        added[version_4] = _join(",", environment.get(version_4), tune_file)
    return added


def _keep_variables(command: Sequence[str], delimiter: str) -> list[str]:
    """Amends the launcher's options that would replace the preload or hold variables back."""
    words = list(command)
    for index, reader in outline(command).options.items():
        option, value = _option_and_value(command, index)
        name = option.lstrip("-")
        if is_srun(reader):
            amended = _slurm_export(value) if option in _EXPORT_OPTIONS else value
        elif name == _OPEN_MPI_LIST:
            amended = _amend_list(value, delimiter)
        elif value.startswith("LD_PRELOAD="):
            amended = _amend_setting(value)
        elif re.search(
            r"(^| )-+g?env[ =]LD_PRELOAD$", " ".join(command[max(index - 2, 0) : index])
        ):
            amended = _with_recorder(value)
        elif name in ("envlist", "genvlist"):
            amended = _join(",", value, *_PASSED_ON)
        elif re.fullmatch(r"--?g?envnone", value):
            words[index] = f"{value.removesuffix('none')}list\0{','.join(_PASSED_ON)}"
            continue
        elif name in ("app", "configfile"):
            amended = option_files.with_preloads_amended(value, _with_recorder)
        elif name == "tune" and (preloads := option_files.preloads_in(value.split(","))):
            # Other nodes read these files too, so a copy will not do.
            amended = f"{value}\0-x\0LD_PRELOAD={_with_recorder(preloads[-1])}"
        else:
            continue
        words[index] = command[index].removesuffix(value) + amended
    return [part for word in words for part in word.split("\0")]


def _with_assignments(command: list[str], environment: Mapping[str, str]) -> list[str]:
    """mpirun_rsh gives other nodes only the variables on its line, and those through a shell."""
    shape = outline(command)
    if (end := shape.assignments_end) is None:
        return command
    given = {command[index].partition("=")[0] for index in shape.options if index < end}
    # Without the scheduler's id, the ranks of other nodes would make a job of their own.
    names = (*_PASSED_ON, *(name for template in JOB_ID for name in variables_in(template)))
    missing = (name for name in names if name not in given and environment.get(name))
    words = (f"{name}={shlex.quote(environment[name])}" for name in missing)
    return [*command[:end], *words, *command[end:]]


def _option_and_value(command: Sequence[str], index: int) -> tuple[str, str]:
    """Of `--option=value`, or else the word before and the word itself."""
    option, equals, value = command[index].partition("=")
    if equals and option.startswith("-"):
        return option, value
    return command[index - 1], command[index]


def _amend_setting(setting: str) -> str:
    if not setting.startswith("LD_PRELOAD="):
        return setting
    return f"LD_PRELOAD={_with_recorder(setting.partition('=')[2])}"


def _amend_list(settings: str, delimiter: str) -> str:
    """For a list of all the variables that the ranks get."""
    entries = settings.split(delimiter)
    named = {entry.partition("=")[0] for entry in entries}
    missing = (name for name in _PASSED_ON if name not in named)
    return _join(delimiter, delimiter.join(map(_amend_setting, entries)), *missing)


def _mca_parameter(name: str, command: Sequence[str], environment: Mapping[str, str]) -> str | None:
    shape = outline(command)
    given = [command[index] for index in shape.options if command[index - 1] == name]
    if given or f"OMPI_MCA_{name}" in environment:
        return given[-1] if given else environment[f"OMPI_MCA_{name}"]
    launchers = (word for word in command if Path(word).name == shape.launcher)
    launcher = next(filter(None, map(find_program, launchers)), None)
    return option_files.mca_parameter(name, environment.get("HOME"), launcher)


def _srun_sets_preload(command: Sequence[str], environment: Mapping[str, str]) -> bool:
    shape = outline(command)
    pairs = [
        _option_and_value(command, i) for i, reader in shape.options.items() if is_srun(reader)
    ]
    choices = [value for option, value in pairs if option in _EXPORT_OPTIONS]
    if not choices and is_srun(shape.launcher or ""):
        choices = [environment[name] for name in _EXPORT_VARIABLES if name in environment][:1]
    return any(",LD_PRELOAD=" in f",{each}" and ",ALL," in f",{each.upper()}," for each in choices)


def _slurm_export(choice: str) -> str:
    entries = [entry for entry in choice.split(",") if entry.upper() not in ("NONE", "NIL")]
    if "ALL" in map(str.upper, entries):
        return ",".join(map(_amend_setting, entries))
    return _amend_list(",".join(entries), ",")
