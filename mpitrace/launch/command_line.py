"""Tells a launcher's options from the programs that it starts, whose arguments must not change."""

import os
import re
import shutil
from collections.abc import Sequence
from dataclasses import dataclass

from mpitrace.launch.launcher_options import mpirun_rsh_program, syntax_of, value_count
from mpitrace.target.launchers import launcher_called

# Commands that run the rest of their line.
_PREFIX = re.compile(r"env|time|timeout|nice|ionice|nohup|setsid|stdbuf|numactl|taskset|chrt")
# Such a value of an option is no program, even if a file of that name can be executed.
_NUMBER_OR_LIBRARY = re.compile(r"\d+|.*\.so(\.\d+)*")


@dataclass(frozen=True, slots=True)
class Outline:
    """Places in a command. A word that is in neither collection is left as it is."""

    programs: list[int]
    # Each word that a launcher or a prefix such as `env` reads, and the name of that reader.
    options: dict[int, str]
    launcher: str | None
    # Where the launcher takes NAME=value words for its ranks, if it passes on no environment.
    assignments_end: int | None = None


def outline(command: Sequence[str]) -> Outline:
    programs, options = [], {}
    launcher = reader = assignments_end = None
    # How many words the last option has yet to take; None if it is not known to take any.
    values: int | None = 0
    for index, word in enumerate(command):
        name = os.path.basename(word)
        if index == assignments_end:
            reader = name if _PREFIX.fullmatch(name) else None
            programs += [] if reader else [index]
        elif reader and values:
            options[index] = reader
            values -= 1
        elif launcher and word == ":" and assignments_end is None:
            reader, values = launcher, 0
        elif not launcher and launcher_called(name) and (not index or find_program(word)):
            # Also among a program's arguments: it is then a tool or script that runs the launcher.
            launcher = reader = name
            values = 0
            if syntax_of(name) == "mpirun_rsh":
                values = mpirun_rsh_program(command[index + 1 :])
                assignments_end = index + 1 + values
        elif reader and word.startswith("-"):
            options[index] = reader
            values = value_count(reader, word, "".join(command[index + 1 : index + 2]))
        elif not index or (reader and _is_program(word, reader == launcher and values == 0)):
            reader, values = name if _PREFIX.fullmatch(name) else None, 0
            programs += [] if reader else [index]
        elif reader:
            options[index], values = reader, 0
    return Outline(programs, options, launcher, assignments_end)


def find_program(word: str) -> str | None:
    """Launchers also look in the current folder."""
    return shutil.which(word) or shutil.which(os.path.join(os.curdir, word))


def _is_program(word: str, cannot_be_value: bool) -> bool:
    """A program need not be found here: it may be on other nodes only, or in their folder."""
    if _NUMBER_OR_LIBRARY.fullmatch(word):
        return False
    return cannot_be_value or find_program(word) is not None
