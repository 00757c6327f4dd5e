"""The rows of launchers.toml, from which the recorder gets its lists of variables too."""

import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Literal

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib


@dataclass(frozen=True, slots=True)
class Launcher:
    """Its lists hold templates, such as `$SLURM_JOB_ID.$SLURM_STEP_ID`."""

    name: str
    # Patterns for what users type, and for its other processes.
    commands: str = ""
    daemons: str = ""
    # How its command line is read, and how `run` passes the preload through it. With no syntax,
    # it must pass its environment on by itself.
    syntax: Literal["mpirun", "srun", "mpirun_rsh"] | None = None
    # With no syntax, a pattern for the options whose next word could be taken for a program.
    value_options: str = ""

    # The name of a launch, the same on every node. A process that has this and a rank is a rank.
    launch: Sequence[str] = ()
    rank: Sequence[str] = ()
    size: Sequence[str] = ()
    # Makes the name unique, but only a digest of it may be shown.
    secret: Sequence[str] = ()
    # What is added to the name where a variable is a number above 0, which replaces any {}.
    suffixes: Mapping[str, str] = field(default_factory=dict)
    # Each variable must be a number below its limit.
    below: Mapping[str, int] = field(default_factory=dict)
    # The launcher that has started the rank, if that one gives the launch the same name.
    imitated_by: str | None = None


_TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))

JOB_ID: Sequence[str] = _TABLE["job_id"]
JOB_ALIAS: Sequence[str] = _TABLE["job_alias"]
LAUNCHERS = {name: Launcher(name, **row) for name, row in _TABLE["launcher"].items()}
UNKNOWN = Launcher("", **_TABLE["unknown"])


@cache
def variables_in(template: str) -> list[str]:
    return re.findall(r"\$\{?(\w+)", template)


def launcher_called(command: str) -> Launcher | None:
    """Also by a name such as mpirun.openmpi. The first of those that share a name will do."""
    for ending in ("", r"\..*", "_.*"):
        for each in LAUNCHERS.values():
            if each.commands and re.fullmatch(f"(?:{each.commands}){ending}", command):
                return each
    return None


def is_launchers_process(name: str) -> bool:
    daemons = (each.daemons for each in LAUNCHERS.values() if each.daemons)
    return bool(launcher_called(name)) or any(re.fullmatch(each, name) for each in daemons)
