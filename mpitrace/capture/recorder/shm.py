"""The names and locks of tables in /dev/shm and in folders, as mpitrace_table.h describes them."""

import contextlib
import fcntl
import os
import re
from pathlib import Path

from mpitrace.target import procfs

FOLDER = Path("/dev/shm")
# The run's name where the recorder was preloaded without `mpitrace run`.
SITE = "site"
# A saved table has its live name and this.
SAVED_SUFFIX = ".table"
# A node's file has the live name of its first rank's table and this.
NODE_SUFFIX = ".tables"
# In place of that, for the profile that holds what was seen of the node during a standstill.
EVIDENCE_SUFFIX = ".evidence"

# The size of a claim, which is otherwise 1, once --hang-timeout ends the job.
_ORDERED_BYTES = 2
_LIVE_NAME = re.compile(r"mpitrace\.\d+\.\w+\.[0-9a-f]{16}")


def open_regular(path: Path | str) -> int:
    """Opens a file that someone else may have put there: never a link, a FIFO or a device."""
    with procfs.closing(os.open(path, os.O_PATH | os.O_NOFOLLOW)) as handle:
        return procfs.open_to_read(handle)


def open_own(path: Path) -> int | None:
    """None unless the file is this user's, and its maker has got as far as locking it."""
    try:
        fd = open_regular(path)
    except OSError:
        return None
    status = os.fstat(fd)
    if status.st_uid == os.geteuid() and status.st_size:
        return fd
    os.close(fd)
    return None


def is_held(fd: int) -> bool:
    """Whether the file's maker is alive."""
    try:
        fcntl.flock(fd, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    fcntl.flock(fd, fcntl.LOCK_UN)
    return False


def tables_of(run: str) -> list[Path]:
    return list(filter(_has_live_name, _starting_with(f"{file_stem(run)}.")))


def saved_tables(folder: Path, run: str | None = None) -> list[Path]:
    """Ranks' and nodes' files. Without a run, also tables that are named as in /dev/shm."""
    prefix = f"{file_stem(run)}." if run else "mpitrace."
    return [
        path
        for path in _starting_with(prefix, folder)
        if path.suffix in (SAVED_SUFFIX, NODE_SUFFIX) or (not run and _has_live_name(path))
    ]


def first_drafts(folder: Path) -> list[Path]:
    """Nodes' files that were being written for the first time, and may hold some of their ranks."""
    drafts = (each for each in _starting_with(".mpitrace.", folder) if each.suffix == NODE_SUFFIX)
    return [each for each in drafts if not os.path.lexists(each.with_name(each.name[1:]))]


def evidence_in(folder: Path, run: str | None = None) -> list[Path]:
    prefix = f"{file_stem(run)}." if run else "mpitrace."
    return [path for path in _starting_with(prefix, folder) if path.suffix == EVIDENCE_SUFFIX]


def file_stem(run: str) -> str:
    """What the names of all of a run's tables begin with."""
    return f"mpitrace.{os.geteuid()}.{run}"


def saved_jobs_folder() -> Path:
    """Where the saver puts a job that has no folder, or none that it can write to."""
    state = Path(os.environ.get("XDG_STATE_HOME", ""))
    return (
        state if state.is_absolute() else Path(os.path.expanduser("~/.local/state"))
    ) / "mpitrace"


def remove(path: Path) -> None:
    with contextlib.suppress(OSError):
        path.unlink()


def sweep() -> None:
    """Removes this user's tables that have neither a rank nor a collector, unless they are kept.

    The recorder bounds those, whenever it makes a new one.
    """
    for path in _starting_with(f"mpitrace.{os.geteuid()}."):
        is_abandoned = not path.suffix.startswith(SAVED_SUFFIX) and holder_is_alive(path) is False
        if is_abandoned and not holder_is_alive(path.with_suffix("")) and not _is_kept(path):
            remove(path)


def claim(run: str) -> int | None:
    """Makes this process the node's collector of a run, for as long as the descriptor is open.

    None if another process is. Raises OSError if /dev/shm cannot be used.
    """
    fd = os.open(_claim_path(run), os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        os.close(fd)
        return None
    try:
        os.ftruncate(fd, 1)
    except OSError:
        # An empty file is never swept.
        give_up(run)
        os.close(fd)
        raise
    # A requeued job has its old name, and the claim would keep its killed ranks from the sweep.
    for path in tables_of(run):
        if holder_is_alive(path) is False:
            remove(path)
    return fd


def order_end(run: str) -> None:
    """Tells those who did not get the claim that the job is to be ended."""
    with contextlib.suppress(OSError):
        fd = os.open(_claim_path(run), os.O_WRONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
        with procfs.closing(fd):
            os.ftruncate(fd, _ORDERED_BYTES)


def is_end_ordered(run: str) -> bool:
    with contextlib.suppress(OSError):
        status = _claim_path(run).lstat()
        return (status.st_uid, status.st_size) == (os.geteuid(), _ORDERED_BYTES)
    return False


def give_up(run: str) -> None:
    remove(_claim_path(run))


def _has_live_name(path: Path) -> bool:
    return bool(_LIVE_NAME.fullmatch(path.name))


def _is_kept(path: Path) -> bool:
    from mpitrace.capture.recorder.table import Table, TableError

    with contextlib.suppress(OSError, TableError), open(open_regular(path), "rb") as file:
        return Table.read(file.fileno()).has_flag("KEPT")
    return False


def _claim_path(run: str) -> Path:
    return FOLDER / file_stem(run)


def _starting_with(prefix: str, folder: Path = FOLDER) -> list[Path]:
    try:
        return [folder / name for name in os.listdir(folder) if name.startswith(prefix)]
    except OSError:
        return []


def holder_is_alive(path: Path) -> bool | None:
    """None where `open_own` gives None."""
    if (fd := open_own(path)) is None:
        return None
    with open(fd, "rb"):
        return is_held(fd)
