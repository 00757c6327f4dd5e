"""Tells a launcher's options from the programs that it starts, whose arguments must not change."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

_LAUNCHER = re.compile(r"(mpirun|mpiexec|orterun|prterun|oshrun|srun|aprun|jsrun|ibrun)([._].*)?")
# Commands that run the rest of their line.
_PREFIX = re.compile(r"env|time|timeout|nice|ionice|nohup|setsid|stdbuf|numactl|taskset|chrt")
# Options whose value, or second value, may well be the name of an executable too.
_TAKES_NAME = re.compile(
    r"-+(J|job-name|p|partition|A|account|C|constraint|o|output|e|error|(task-)?(pro|epi)log"
    r"|(launcher|bootstrap)(-exec)?|launch-agent|f|hostfile|machinefile)"
)
_TAKES_PAIR = re.compile(r"-+(\w*mca|g?env)")


@dataclass(frozen=True, slots=True)
class Outline:
    """Places in a command. A word that is in neither collection is left as it is."""

    programs: list[int]
    # Each word that a launcher or a prefix such as `env` reads, and the name of that reader.
    options: dict[int, str]
    has_launcher: bool


def outline(command: Sequence[str]) -> Outline:
    programs, options = [], {}
    launcher = reader = None
    for index, word in enumerate(command):
        name = os.path.basename(word)
        if launcher and word == ":":
            reader = launcher
        elif not launcher and _LAUNCHER.fullmatch(name) and (not index or find_program(word)):
            # Also among a program's arguments: it is then a tool or script that runs the launcher.
            launcher = reader = name
        elif not index or (reader and _starts_command(command, index)):
            reader = name if _PREFIX.fullmatch(name) else None
            programs += [] if reader else [index]
        elif reader:
            options[index] = reader
    return Outline(programs, options, launcher is not None)


def find_program(word: str) -> str | None:
    """Launchers also look in the current folder."""
    return shutil.which(word) or shutil.which(os.path.join(os.curdir, word))


def _starts_command(command: Sequence[str], index: int) -> bool:
    previous = command[index - 1]
    is_second_value = (
        index > 1 and "=" not in previous and _TAKES_PAIR.fullmatch(command[index - 2])
    )
    is_value = is_second_value or _TAKES_NAME.fullmatch(previous) or _TAKES_PAIR.fullmatch(previous)
    return not is_value and find_program(command[index]) is not None
