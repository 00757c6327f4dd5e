"""Whether we start the launcher or stand in for one of its ranks, and what the run is called."""

import contextlib
import hashlib
import os
import re
import socket
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from mpitrace.launch.command_line import outline
from mpitrace.target import identity, procfs
from mpitrace.target.identity import Identity


@dataclass(frozen=True, slots=True)
class Plan:
    """Under a launcher there is one `run` for each rank, and all come to the same name."""

    name: str
    # Where this `run` stands in for a rank; None where it starts the launcher.
    rank: Identity | None
    # The process below which the node's ranks will be.
    root: int
    default_folder: str

    @property
    def is_first(self) -> bool:
        """Whether this `run` speaks for all."""
        return self.rank is None or not self.rank.rank


def make_plan(command: Sequence[str], environment: Mapping[str, str]) -> Plan:
    # A shell from `srun --pty` has a rank's variables too.
    if not identity.was_launched_as_rank(environment) or outline(command).launcher:
        name = os.urandom(8).hex()
        default = f"mpitrace-{time.strftime('%Y%m%d-%H%M%S')}-{name[:4]}"
        return Plan(name, None, os.getpid(), default)

    ancestors = [ancestor.key for ancestor in procfs.ancestors(os.getpid())]
    daemon = next((key for key in ancestors if not _has_rank(key.pid)), ancestors[-1])
    rank = identity.identify(
        environment,
        identity.hydra_control_port(_arguments(key.pid) for key in ancestors),
        local_name=f"{socket.gethostname()}-{daemon.pid}-{daemon.start_ticks}",
    )
    name = hashlib.sha256(rank.launch.encode(errors="replace")).hexdigest()[:16]
    default = f"mpitrace-{file_name(rank.launch)}"
    return Plan(name, rank, daemon.pid, default)


def file_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.+-]", "-", text)


def _has_rank(pid: int) -> bool:
    with contextlib.suppress(OSError):
        return identity.was_launched_as_rank(procfs.read_environment(pid))
    return False


def _arguments(pid: int) -> list[str]:
    with contextlib.suppress(OSError):
        return procfs.read_arguments(pid)
    return []
