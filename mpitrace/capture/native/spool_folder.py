"""The folder in which ranks leave their calls, as mpitrace_trace.h describes it.

It is used before the job starts, and must not wait for numpy.
"""

import contextlib
import errno
import os
import re
import shutil
import stat
import time
from dataclasses import dataclass, field
from pathlib import Path

_NAME = re.compile(r"([0-9a-f]{16})\.(?:([0-9]{1,12})\.spool|done)")
# No rank of a launch makes its first call this long before another has started.
_STALE_SECONDS = 300


@dataclass(slots=True)
class Files:
    """Those of one rank's spool."""

    segments: set[int] = field(default_factory=set)
    is_done: bool = False


@dataclass(frozen=True, slots=True)
class SpoolFolder:
    path: Path

    def create(self) -> None:
        """Under a launcher, each rank does. Raises OSError."""
        self.path.mkdir(0o700, exist_ok=True)
        status = self.path.lstat()
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
            raise OSError(errno.EEXIST, f"{self.path.name} belongs to someone else")

    def clear_stale(self) -> None:
        """A killed launch may have had the same name."""
        with contextlib.suppress(OSError):
            for path in self.path.iterdir():
                if path.name == "stop" or path.lstat().st_mtime < time.time() - _STALE_SECONDS:
                    path.unlink()

    def listing(self) -> dict[str, Files]:
        spools: dict[str, Files] = {}
        with contextlib.suppress(OSError):
            for match in filter(None, map(_NAME.fullmatch, os.listdir(self.path))):
                files = spools.setdefault(match[1], Files())
                if match[2]:
                    files.segments.add(int(match[2]))
                else:
                    files.is_done = True
        return spools

    def segment(self, spool: str, number: int) -> Path:
        return self.path / f"{spool}.{number}.spool"

    def stop(self) -> None:
        """Ends the trace. The job runs on."""
        with contextlib.suppress(OSError):
            (self.path / "stop").touch()

    def remove(self) -> None:
        shutil.rmtree(self.path, ignore_errors=True)
