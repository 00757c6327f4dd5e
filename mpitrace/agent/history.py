"""Finds launches in the agents' spools. A user is shown only their own, and root everyone's."""

import contextlib
import glob
import os
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from mpitrace.agent.spool import PENDING, file_name
from mpitrace.target.squeue import without_component

# In the spool's path, it stands for the node's name.
HOST_PATTERN = "%h"


@dataclass(slots=True)
class SavedLaunch:
    uid: int
    job_folder: str
    name: str
    # One for each node, and whether its agent is still to finish it.
    files: dict[Path, bool] = field(default_factory=dict)
    saved_at: float = 0.0

    @property
    def is_pending(self) -> bool:
        """A node that has died leaves its mark, so it takes all of them."""
        return all(self.files.values())


def spools(spool: Path) -> list[Path]:
    pattern = glob.escape(str(spool)).replace(HOST_PATTERN, "*")
    return [Path(each) for each in glob.glob(pattern) if os.path.isdir(each)]


def saved_launches(spool: Path, job: str = "*", launch: str = "*") -> list[SavedLaunch]:
    """The newest first. `job` and `launch` are patterns for the names in the spool."""
    launches: dict[tuple[int, str, str, int], SavedLaunch] = {}
    for root in spools(spool):
        # Launchers reuse names. On each node, the newest file of a name is of the latest launch.
        namesakes: defaultdict[tuple[int, str, str], int] = defaultdict(int)
        for saved_at, path in sorted(_files(root, job, launch), reverse=True):
            key = int(path.parts[-3]), path.parts[-2], path.name.partition("@")[0]
            saved = launches.setdefault((*key, namesakes[key]), SavedLaunch(*key))
            mark = path.with_name(f".{saved.name}{PENDING}")
            saved.files[path] = not namesakes[key] and mark.exists()
            saved.saved_at = max(saved.saved_at, saved_at)
            namesakes[key] += 1
    return sorted(launches.values(), key=lambda each: each.saved_at, reverse=True)


def launches_of(spool: Path, name: str) -> list[SavedLaunch]:
    """Of the latest job that has this id, or else the latest launch of this name."""
    if not (found := saved_launches(spool, job=file_name(name))):
        patterns = file_name(name), f"{file_name(name)}-restart[0-9]*"
        for pattern in patterns:
            if launches := saved_launches(spool, launch=pattern):
                return launches[:1]
        return [] if (whole := without_component(name)) == name else launches_of(spool, whole)
    return list({each.name: each for each in reversed(found) if each.uid == found[0].uid}.values())


def _files(root: Path, job: str, launch: str) -> Iterator[tuple[float, Path]]:
    for path in root.glob(f"{os.geteuid() or '[0-9]*'}/{job}/{launch}@*.json"):
        # The agent may just have removed it, to make room.
        with contextlib.suppress(FileNotFoundError):
            if path.parts[-3].isdecimal():
                yield path.stat().st_mtime, path
