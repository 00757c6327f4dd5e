"""Uprobe events in tracefs. They outlive whoever defined them, so each bears its owner's name.

The kernel refuses to delete a one-probe event that is in use, but makes no such check for probes
appended to an event. So a definition is deleted only once all its descriptors are certainly closed.
"""

import contextlib
import ctypes
import itertools
import os
import re
import secrets
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from glob import glob
from pathlib import Path

from mpitrace.target import procfs

GROUP = "mpitrace"

_MOUNT_POINT = "/sys/kernel/tracing"
_NEW_MOUNT_NAMESPACE = 0x20000
_RECURSIVELY_PRIVATE = 0x4000 | 0x40000
_FIRST_PID_NAMESPACE = 0xEFFFFFFC
_DEFINITION = re.compile(rf"^[pr]:{GROUP}/(n(\d+)_p(\d+)_(\w+?)(?:_w(\d+))?_\d+) ", re.MULTILINE)
# Tells this process from an earlier one with its PID, as the first process of a container has.
_TOKEN = secrets.token_hex(4)
_numbers = itertools.count()
_libc = ctypes.CDLL(None, use_errno=True)


def in_first_pid_namespace() -> bool:
    """Whether our PIDs are those that a BPF program sees."""
    return _pid_namespace("self") == _FIRST_PID_NAMESPACE


class Tracefs:
    """`watchdog` is the PID that holds our events' links. Every method raises OSError."""

    def __init__(self, watchdog: int) -> None:
        self._watchdog = watchdog
        self._root = _open_root()
        try:
            # Never O_TRUNC, which deletes everyone's definitions.
            self.commands = os.open("uprobe_events", os.O_WRONLY | os.O_APPEND, dir_fd=self._root)
        except OSError:
            os.close(self._root)
            raise

    def define(self, file_fd: int, offsets: Sequence[int], on_return: bool) -> str:
        """The name of a new event with a probe at each offset."""
        name = (
            f"n{_pid_namespace('self')}_p{os.getpid()}_{_TOKEN}_w{self._watchdog}_{next(_numbers)}"
        )
        start = f"{'r' if on_return else 'p'}:{GROUP}/{name} /proc/self/fd/{file_fd}"
        try:
            os.write(self.commands, "".join(f"{start}:{at:#x}\n" for at in offsets).encode())
        except OSError:
            self.delete([name])
            raise
        return name

    def event_id(self, name: str) -> int:
        return int(self._read(f"events/{GROUP}/{name}/id"))

    def delete(self, names: Iterable[str]) -> None:
        """What cannot be deleted is left to a later sweep."""
        if _children_have_let_go():
            for name in names:
                with contextlib.suppress(OSError):
                    os.write(self.commands, deletion(name).encode())

    def can_append(self) -> bool:
        """Before Linux 5.4, a second probe of the same name replaces the first, or is refused."""
        with open("/proc/self/exe", "rb") as file:
            try:
                name = self.define(file.fileno(), (4, 8), on_return=False)
            except FileExistsError:
                return False
        try:
            return self._read("uprobe_events").count(f"/{name} ") == 2
        finally:
            self.delete([name])

    def sweep(self) -> None:
        """Deletes what tracers that were killed have left."""
        owned: dict[tuple[str, ...], set[str]] = {}
        for name, *owner in _DEFINITION.findall(self._read("uprobe_events")):
            owned.setdefault(tuple(owner), set()).add(name)
        for (namespace, tracer, token, watchdog), names in owned.items():
            holders = {tracer, watchdog or tracer}
            # A watchdog with the PID of our own is that of an earlier container.
            holders -= {str(self._watchdog)} if int(namespace) == _pid_namespace("self") else set()
            if all(_has_gone(int(namespace), int(pid), token) for pid in holders):
                self.delete(names)

    def close(self) -> None:
        os.close(self.commands)
        os.close(self._root)

    def _read(self, path: str) -> str:
        with open(os.open(path, os.O_RDONLY, dir_fd=self._root), errors="replace") as file:
            return file.read()


def deletion(name: str) -> str:
    return f"-:{GROUP}/{name}\n"


def _open_root() -> int:
    # Mounting it again would reset its owner and mode on the host, before Linux 6.0.
    for line in Path("/proc/self/mounts").read_text(errors="replace").splitlines():
        _, folder, kind, *_ = line.split()
        if kind == "tracefs" and os.access(f"{folder}/uprobe_events", os.W_OK):
            return os.open(folder, os.O_PATH)
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(_mount_privately).result()


def _mount_privately() -> int:
    """The mount namespace ends with the calling thread. The descriptor stays usable."""
    if (
        _libc.unshare(_NEW_MOUNT_NAMESPACE)
        or _libc.mount(None, b"/", None, ctypes.c_ulong(_RECURSIVELY_PRIVATE), None)
        or _libc.mount(b"tracefs", _MOUNT_POINT.encode(), b"tracefs", ctypes.c_ulong(0), None)
    ):
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return os.open(_MOUNT_POINT, os.O_PATH)


def _pid_namespace(pid: int | str) -> int:
    return os.stat(f"/proc/{pid}/ns/pid").st_ino


def _has_gone(namespace: int, pid: int, token: str) -> bool:
    """False where there is any doubt. A process closes its descriptors before it is a zombie."""
    if namespace != _pid_namespace("self"):
        return in_first_pid_namespace() and _is_unused(namespace, pid)
    if pid == os.getpid():
        return token != _TOKEN
    try:
        os.kill(pid, 0)
        is_our_proc = os.readlink("/proc/self") == str(os.getpid())
        return is_our_proc and procfs.read_stat(pid).has_exited
    except OSError as error:
        return isinstance(error, ProcessLookupError)


def _is_unused(namespace: int, inner_pid: int) -> bool:
    """Whether no live process has that PID in that namespace."""
    pids = procfs.all_pids()
    for pid in pids:
        try:
            numbers = re.findall(r"^NSpid:(.*)", procfs.read_text(pid, "status"), re.MULTILINE)
            _, *inner = numbers[-1].split()
            is_candidate = inner[-1:] == [str(inner_pid)] and not procfs.read_stat(pid).has_exited
            if is_candidate and _pid_namespace(pid) == namespace:
                return False
        except (FileNotFoundError, ProcessLookupError):
            continue
        except OSError:
            return False
    # A /proc that hides processes proves nothing.
    return 1 in pids


def _children_have_let_go() -> bool:
    """Between fork and exec, a child has copies of descriptors that we have closed."""
    for _ in range(100):
        if not any(map(_has_forking_child, glob("/proc/self/task/*/children"))):
            return True
        time.sleep(0.01)
    return False


def _has_forking_child(listing: str) -> bool:
    try:
        children = [procfs.read_stat(int(pid)) for pid in Path(listing).read_text().split()]
    except OSError:
        return os.path.exists(listing)
    return any(child.is_plain_fork and not child.has_exited for child in children)
