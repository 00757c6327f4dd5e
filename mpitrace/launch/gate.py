"""Makes each rank wait at a socket before its first call, until BPF has probed it."""

import contextlib
import os
import socket
from collections.abc import Sequence

from mpitrace.bundle import GATE_VARIABLE, bundle_root
from mpitrace.launch import preload
from mpitrace.launch.plan import Plan


def open_gate(plan: Plan) -> socket.socket | None:
    """None if another `run` on this node has opened it."""
    with contextlib.suppress(OSError):
        address = f"\0mpitrace-{plan.name}"
        return socket.create_server(address, family=socket.AF_UNIX, backlog=socket.SOMAXCONN)
    return None


def behind_gate(
    words: Sequence[str], environment: dict[str, str], plan: Plan, static: Sequence[int]
) -> tuple[list[str], dict[str, str]]:
    command = list(words)
    for index in reversed(static):
        # Open MPI's launcher also looks for a program in the current folder.
        if os.access(command[index], os.X_OK):
            command[index] = os.path.join(os.curdir, command[index])
        command.insert(index, str(bundle_root() / "libexec/mpitrace-gate"))
    added = {} if static else preload.preloading(environment)
    return command, {**environment, **added, GATE_VARIABLE: f"mpitrace-{plan.name}"}
