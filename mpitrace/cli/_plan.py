"""What one `mpitrace run` is to do, settled before the job starts."""

import contextlib
import errno
import hashlib
import os
import re
import socket
import tempfile
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from mpitrace.capture.recorder import shm
from mpitrace.launch.command_line import outline
from mpitrace.target import identity, procfs
from mpitrace.target.identity import Identity

# The words that pass between `run` and its collector.
READY, ENDED, FAILED, NEVER_STARTED = b"r", b"e", b"f", b"n"
# From the collector: the profile is on disk, and then that it has passed what --strict asks.
SAVED, PASSED = b"s", b"p"


@dataclass(frozen=True, slots=True)
class Plan:
    """Under a launcher there is one `run` for each rank, and all come to the same name."""

    name: str
    # Where this `run` stands in for a rank; None where it starts the launcher.
    rank: Identity | None
    # The process below which the node's ranks will be.
    root: int
    folder: Path

    @property
    def spare_folder(self) -> Path:
        """For when `folder` cannot be written. The savers come to the same name."""
        return shm.saved_jobs_folder() / f"run-{self.name}"

    @property
    def folders(self) -> list[Path]:
        return list(dict.fromkeys((self.folder, self.spare_folder)))

    def saved_tables(self) -> list[Path]:
        return [path for folder in self.folders for path in shm.saved_tables(folder, self.name)]

    def make(self, folder: Path) -> bool:
        """Returns whether it had to be created. Raises OSError unless files can be made in it."""
        is_new = not folder.exists()
        if folder == self.spare_folder:
            # Under sudo, HOME may be a user's, who could not use or remove what root made there.
            nearest = next(filter(Path.exists, folder.parents), folder)
            if not folder.is_absolute() or (os.geteuid() == 0 and nearest.stat().st_uid != 0):
                raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder, prefix=".").close()
        return is_new


def make_plan(command: Sequence[str], environment: Mapping[str, str], folder: Path | None) -> Plan:
    # A shell from `srun --pty` has a rank's variables too.
    if not identity.was_launched_as_rank(environment) or outline(command).has_launcher:
        name = os.urandom(8).hex()
        default = f"mpitrace-{time.strftime('%Y%m%d-%H%M%S')}-{name[:4]}"
        return Plan(name, None, os.getpid(), _absolute(folder or Path(default)))

    ancestors = [ancestor.key for ancestor in procfs.ancestors(os.getpid())]
    daemon = next((key for key in ancestors if not _has_rank(key.pid)), ancestors[-1])
    rank = identity.identify(
        environment,
        identity.hydra_control_port(_arguments(key.pid) for key in ancestors),
        local_name=f"{socket.gethostname()}-{daemon.pid}-{daemon.start_ticks}",
    )
    name = hashlib.sha256(rank.launch.encode(errors="replace")).hexdigest()[:16]
    default = f"mpitrace-{file_name(rank.launch)}"
    return Plan(name, rank, daemon.pid, _absolute(folder or Path(default)))


def file_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.+-]", "-", text)


def _absolute(folder: Path) -> Path:
    try:
        return folder.absolute()
    except FileNotFoundError:
        # The current folder has been removed, which `Plan.make` will find too.
        return folder


def _has_rank(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return identity.was_launched_as_rank(procfs.read_environment(pid))
    return False


def _arguments(pid: int) -> list[str]:
    with contextlib.suppress(OSError):
        return procfs.read_arguments(pid)
    return []
