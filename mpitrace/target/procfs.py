"""Reading /proc. Each function raises OSError if the process has gone or may not be read.

The files and the memory of a process can keep their reader waiting, so see background.py.
"""

import contextlib
import errno
import os
import stat as file_modes
from collections.abc import Iterator
from typing import NamedTuple

_KERNEL_THREAD = 0x200000
_FORKED_WITHOUT_EXEC = 0x40
# The process decides how large its environment, arguments and memory map are.
_MAX_FILE_BYTES = 16 << 20
_MAX_GENERATIONS = 64


class ProcessKey(NamedTuple):
    """Names one process even after its PID is reused."""

    pid: int
    start_ticks: int


class Stat(NamedTuple):
    key: ProcessKey
    name: str
    state: str
    parent: int
    flags: int
    threads: int
    virtual_bytes: int
    # In the middle of exec, when the environment is not in place yet.
    is_loading: bool

    @property
    def is_kernel_thread(self) -> bool:
        return bool(self.flags & _KERNEL_THREAD)

    @property
    def is_plain_fork(self) -> bool:
        return bool(self.flags & _FORKED_WITHOUT_EXEC)

    @property
    def has_exited(self) -> bool:
        # A leader that called pthread_exit is a zombie while its other threads run.
        return self.state in "ZX" and self.threads <= 1


class Mapping(NamedTuple):
    """Executable memory that comes from a file."""

    start: int
    end: int
    offset: int
    inode: int
    path: str

    @property
    def name(self) -> str:
        return os.path.basename(self.path)


def read_text(pid: int, name: str) -> str:
    with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:
        data = bytearray()
        while len(data) < _MAX_FILE_BYTES and (chunk := file.read(1 << 16)):
            data += chunk
    return data.decode(errors="replace")


def all_pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}


def read_stat(pid: int) -> Stat:
    head, _, tail = read_text(pid, "stat").rpartition(") ")
    fields = tail.split()
    if not fields:
        raise ProcessLookupError(pid)
    return Stat(
        key=ProcessKey(pid, int(fields[19])),
        name=head.partition("(")[2],
        state=fields[0],
        parent=int(fields[1]),
        flags=int(fields[6]),
        threads=int(fields[17]),
        virtual_bytes=int(fields[20]),
        is_loading=fields[23] == "0",
    )


def is_running(key: ProcessKey) -> bool:
    try:
        stat = read_stat(key.pid)
    except OSError:
        return False
    return stat.key == key and not stat.has_exited


def status_number(pid: int, field: str) -> int:
    """The first number of a field of `status`, or 0 if the field is absent."""
    _, found, rest = read_text(pid, "status").partition(f"\n{field}:")
    return int(rest.split(None, 1)[0]) if found else 0


def read_arguments(pid: int) -> list[str]:
    return read_text(pid, "cmdline").split("\0")


def read_environment(pid: int) -> dict[str, str]:
    entries = (entry.partition("=") for entry in read_text(pid, "environ").split("\0"))
    return {name: value for name, _, value in entries}


def ancestors(pid: int) -> Iterator[Stat]:
    """The parent first. Ends early, with no error, at one that has gone."""
    with contextlib.suppress(OSError):
        stat = read_stat(pid)
        for _ in range(_MAX_GENERATIONS):
            if not stat.parent:
                return
            stat = read_stat(stat.parent)
            yield stat


def read_mappings(pid: int) -> list[Mapping]:
    mappings = []
    for line in read_text(pid, "maps").split("\n"):
        if "xp " not in line:
            continue
        fields = line.split(None, 5)
        if len(fields) == 6 and fields[1].endswith("xp") and fields[4] != "0":
            start, end = (int(address, 16) for address in fields[0].split("-"))
            path = fields[5].removesuffix(" (deleted)")
            mappings.append(Mapping(start, end, int(fields[2], 16), int(fields[4]), path))
    return mappings


@contextlib.contextmanager
def closing(fd: int) -> Iterator[int]:
    """For any descriptor. Python's `open` would ask the file's server for its status."""
    try:
        yield fd
    finally:
        os.close(fd)


def stat_mapping(pid: int, mapping: Mapping) -> os.stat_result:
    """Needs a capability."""
    return os.stat(_map_file(pid, mapping))


def _map_file(pid: int, mapping: Mapping) -> str:
    return f"/proc/{pid}/map_files/{mapping.start:x}-{mapping.end:x}"


def open_mapping(pid: int, mapping: Mapping) -> int:
    """A handle on the very file that is mapped, also if it is deleted or in a container.

    It is an O_PATH descriptor: opening and closing it asks nothing of the file's server.
    """
    try:
        return os.open(_map_file(pid, mapping), os.O_PATH)
    except PermissionError:
        # map_files needs a capability. The path does not, but may name another file by now.
        handle = open_without_links(f"/proc/{pid}/root", mapping.path)
    with contextlib.ExitStack() as unless_kept:
        unless_kept.callback(os.close, handle)
        if os.fstat(handle).st_ino != mapping.inode:
            raise FileNotFoundError(mapping.path)
        unless_kept.pop_all()
    return handle


def handle_of(fd: int) -> int:
    """An O_PATH descriptor of the same file."""
    return os.open(f"/proc/thread-self/fd/{fd}", os.O_PATH)


def mount_of(fd: int) -> int:
    """Unlike fstat, it asks nothing of the file's server."""
    with open(f"/proc/thread-self/fdinfo/{fd}") as info:
        return int(info.read().partition("mnt_id:")[2].split()[0])


def open_to_read(handle: int) -> int:
    """Never opens a FIFO or a device, and never waits for a lease."""
    if not file_modes.S_ISREG(os.fstat(handle).st_mode):
        raise OSError(errno.EINVAL, "not a regular file")
    return os.open(f"/proc/thread-self/fd/{handle}", os.O_RDONLY | os.O_NONBLOCK)


def open_mapping_to_read(pid: int, mapping: Mapping) -> int:
    with closing(open_mapping(pid, mapping)) as handle:
        return open_to_read(handle)


def open_without_links(root: str, path: str) -> int:
    """A mapping's path has no links in it, unless its owner has put one there since."""
    handle = os.open(root, os.O_PATH)
    for name in filter(None, path.split("/")):
        with closing(handle) as outer:
            handle = os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=outer)
    return handle
