"""Cgroups with a limit, made below the test's own, in whichever version has the controller."""

import os
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from support.requirements import require_root

_MOUNT = Path("/sys/fs/cgroup")


def _own(controller):
    """Its folder, and its version."""
    lines = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    for _, controllers, path in lines:
        if controller in controllers.split(","):
            return _MOUNT / controller / path.lstrip("/"), 1
    folder = _MOUNT / lines[-1][2].lstrip("/")
    if controller not in (folder / "cgroup.subtree_control").read_text().split():
        pytest.skip(f"{folder} does not pass the {controller} controller on")
    return folder, 2


@contextmanager
def limited(*, cpus=None, memory_bytes=None):
    """Gives the words that start a command in such a cgroup. Any user may."""
    require_root()
    parent, version = _own("cpu" if cpus else "memory")
    folder = parent / f"mpitrace-test-{os.urandom(4).hex()}"
    folder.mkdir()
    try:
        if cpus:
            name, limit = ("cpu.cfs_quota_us", "cpu.max")[version - 1], round(cpus * 100_000)
        else:
            name, limit = ("memory.limit_in_bytes", "memory.max")[version - 1], memory_bytes
        (folder / name).write_text(str(limit))
        (folder / "cgroup.procs").chmod(0o666)
        yield ["sh", "-c", 'echo $$ > "$0" && exec "$@"', str(folder / "cgroup.procs")]
    finally:
        _remove(folder, parent)


def _remove(folder, parent):
    """A saver may outlive its job for a moment."""
    deadline = time.monotonic() + 10
    while time.monotonic() < deadline:
        with suppress(OSError):
            for pid in (folder / "cgroup.procs").read_text().split():
                (parent / "cgroup.procs").write_text(pid)
            return folder.rmdir()
        time.sleep(0.05)
    return folder.rmdir()
