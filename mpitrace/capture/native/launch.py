"""Gets the recorder into every rank of a command, on other nodes too."""

import platform
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from mpitrace.bundle import bundle_root
from mpitrace.capture.native.command_line import outline
from mpitrace.errors import MpitraceError

RECORDER_NAME = "libmpitrace-recorder.so"
GATE_VARIABLE = "MPITRACE_GATE"

_PASSED_ON = (
    "LD_PRELOAD",
    "ASAN_OPTIONS",
    "MPITRACE_RUN",
    "MPITRACE_OUTPUT_DIR",
    "MPITRACE_FUNCTIONS",
    "MPITRACE_MESSAGES",
    "MPITRACE_TRACE_WRITER",
)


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
) -> tuple[list[str], dict[str, str]]:
    """The command and the environment under which each rank records its calls."""
    added = {
        **preloading(environment),
        "MPITRACE_RUN": run,
        "MPITRACE_OUTPUT_DIR": str(folder or ""),
        "MPITRACE_FUNCTIONS": ",".join(patterns),
        "MPITRACE_MESSAGES": "1" if messages else "",
        # Open MPI warns of a variable that it is to pass on and cannot find.
        "MPITRACE_TRACE_WRITER": environment.get("MPITRACE_TRACE_WRITER", ""),
        **_open_mpi_forwarding(environment),
    }
    if environment.get("SLURM_EXPORT_ENV", "ALL") != "ALL":
        added["SLURM_EXPORT_ENV"] = _slurm_export(environment["SLURM_EXPORT_ENV"])
    return _keep_variables(command), {**environment, **added}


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


def _open_mpi_forwarding(environment: Mapping[str, str]) -> dict[str, str]:
    """Hydra and srun pass every variable on to other nodes, but Open MPI has to be told.

    These settings also reach a launcher inside a script, and unlike -x or mca_base_env_list they
    go together with whichever of the two the user has chosen.
    """
    version_4, version_5 = (
        "OMPI_MCA_mca_base_envar_file_prefix",
        "PMIX_MCA_pmdl_ompi_include_envars",
    )
    tune_file = str(bundle_root() / "share/recorder/open-mpi.tune")
    return {
        version_4: _join(",", environment.get(version_4), tune_file),
        version_5: _join(",", environment.get(version_5, "OMPI_*,OPAL_*"), *_PASSED_ON),
    }


def _keep_variables(command: Sequence[str]) -> list[str]:
    """Amends the launcher's options that would replace the preload or hold variables back."""
    words = list(command)
    for index, reader in outline(command).options.items():
        word, previous = command[index], command[index - 1].lstrip("-")
        name, equals, value = word.partition("=")
        if (
            name == "LD_PRELOAD"
            and equals
            and (reader == "env" or previous in ("x", "env", "genv"))
        ):
            words[index] = f"LD_PRELOAD={_with_recorder(value)}"
        elif previous == "LD_PRELOAD" and command[index - 2].lstrip("-") in ("env", "genv"):
            words[index] = _with_recorder(word)
        elif previous in ("envlist", "genvlist"):
            words[index] = _join(",", word, *_PASSED_ON)
        elif word in ("-envnone", "-genvnone"):
            words[index] = f"{word.removesuffix('none')}list\0{','.join(_PASSED_ON)}"
        elif reader == "srun":
            if name == "--export" and equals:
                words[index] = f"--export={_slurm_export(value)}"
            elif command[index - 1] == "--export":
                words[index] = _slurm_export(word)
    return [part for word in words for part in word.split("\0")]


def _slurm_export(choice: str) -> str:
    entries = [entry for entry in choice.split(",") if entry.upper() not in ("NONE", "NIL")]
    named = {entry.partition("=")[0] for entry in entries}
    entries = [
        f"LD_PRELOAD={_with_recorder(entry.partition('=')[2])}"
        if entry.startswith("LD_PRELOAD=")
        else entry
        for entry in entries
    ]
    missing = () if "ALL" in named else (name for name in _PASSED_ON if name not in named)
    return _join(",", *entries, *missing)
