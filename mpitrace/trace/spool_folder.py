"""The folder in which ranks leave their calls, as mpitrace_trace.h describes it.

It is used before the job starts, and must not wait for numpy.
"""

import contextlib
import errno
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from mpitrace.capture.recorder import shm

_STOP = "stop"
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
        with self._entered():
            pass

    def clear_stale(self) -> None:
        """A killed launch may have had the same name."""
        with contextlib.suppress(OSError), self._entered() as here:
            for path in _own_files(here):
                if path.name == _STOP or path.lstat().st_mtime < time.time() - _STALE_SECONDS:
                    shm.remove(path)

    def listing(self) -> dict[str, Files]:
        spools: dict[str, Files] = {}
        with contextlib.suppress(OSError), self._entered() as here:
            for match in filter(None, map(_NAME.fullmatch, os.listdir(here))):
                files = spools.setdefault(match[1], Files())
                if match[2]:
                    files.segments.add(int(match[2]))
                else:
                    files.is_done = True
        return spools

    def read_segment(self, spool: str, number: int, offset: int, size: int) -> bytes:
        """Raises OSError. It is opened each time, which on NFS is what shows new data."""
        with self._entered() as here:
            fd = shm.open_regular(here / f"{spool}.{number}.spool")
        try:
            return os.pread(fd, size, offset)
        finally:
            os.close(fd)

    def remove_segment(self, spool: str, number: int) -> None:
        with contextlib.suppress(OSError), self._entered() as here:
            (here / f"{spool}.{number}.spool").unlink()

    def stop(self) -> None:
        """Ends the trace. The job runs on."""
        with contextlib.suppress(OSError), self._entered() as here:
            (here / _STOP).touch(exist_ok=False)

    def remove(self) -> None:
        with contextlib.suppress(OSError), self._entered() as here:
            for path in _own_files(here):
                shm.remove(path)
            self.path.rmdir()

    @contextlib.contextmanager
    def _entered(self) -> Iterator[Path]:
        """Whoever may write to the folder above can put another in this one's place at any time."""
        fd = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            if os.fstat(fd).st_uid != os.geteuid():
                raise OSError(errno.EEXIST, f"{self.path.name} belongs to someone else")
            yield Path(f"/proc/self/fd/{fd}")
        finally:
            os.close(fd)


def _own_files(folder: Path) -> list[Path]:
    return [path for path in folder.iterdir() if path.name == _STOP or _NAME.fullmatch(path.name)]
