"""Keeps the profiles of launches, as UID/JOB/LAUNCH@HOST.json, within a size limit."""

import contextlib
import errno
import fcntl
import hashlib
import os
import socket
import struct
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from mpitrace.agent.folder import DRAFT_NAME, pinned, replace_file
from mpitrace.agent.restart import continued, earlier_ranks
from mpitrace.errors import MpitraceError
from mpitrace.output.encoding import encode
from mpitrace.output.file import divert
from mpitrace.profile.model import Job, Profile, Rank
from mpitrace.target.identity import Identity

_BLOCK_BYTES = 4096
_LONGEST_NAME = 100
PENDING = ".pending"
# Making room frees a little more than it must, so that the next job need not list every file.
_FILL_AFTER_EVICTION = 0.9
# A path, and the ranks that an agent before this one has saved there.
_File = tuple[Path, tuple[Rank, ...]]


class ProfileSpool:
    """All of it belongs to the agent. A user may read one folder, and write nothing.

    It is used by one thread at a time.
    """

    def __init__(self, root: Path, max_bytes: int) -> None:
        self._root = root
        self._max_bytes = max_bytes
        self._pending: dict[str, Path] = {}
        # The file of each job that is not yet settled.
        self._files: dict[str, dict[tuple[str, int | None], _File]] = {}
        self._opened_at = time.time()
        self._diverted_bytes = 0
        for pattern in (DRAFT_NAME, f".*{PENDING}"):
            for stale in root.glob(f"[0-9]*/*/{pattern}"):
                _remove(stale)
        self._make_room(0)

    def expect(self, identity: Identity, uid: int) -> None:
        """Leaves a mark until `settle`, which tells an epilog to wait. Raises OSError."""
        self._files.setdefault(identity.launch, {})
        if identity.launch not in self._pending:
            mark = self._folder(uid, identity.job_id) / f".{file_name(identity.launch)}{PENDING}"
            self._pending[identity.launch] = mark
            mark.touch()

    def settle(self, launch: str) -> None:
        """The launch is saved, or never will be."""
        self._files.pop(launch, None)
        if mark := self._pending.pop(launch, None):
            _remove(mark)

    def close(self) -> None:
        for launch in list(self._pending):
            self.settle(launch)

    def save(self, job: Job, uid: int) -> None:
        """Between `expect` and `settle`, each save replaces the last. Raises OSError."""
        files, key = self._files.get(job.launch, {}), (job.job_id, job.size)
        path, earlier = files.get(key) or self._choose_file(job, uid)
        pieces = list(encode(Profile((continued(job, earlier),))))
        size = _disk_bytes(sum(map(len, pieces)))
        if size > self._max_bytes:
            raise OSError(errno.EFBIG, "the profile is larger than the whole spool")
        if self.used_bytes - _size_of(path) + size > self._max_bytes:
            self._make_room(size)
        folder, replaced = self._folder(uid, job.job_id), _size_of(path)
        replace_file(path, pieces)
        files[key] = path, earlier
        self.used_bytes += size - replaced
        _let_read(folder.parent, uid)

    def save_elsewhere(self, job: Job) -> Path | None:
        """In a temporary folder, until as much has gone there as the spool may hold."""
        if self._diverted_bytes >= self._max_bytes:
            return None
        path = divert(Profile((job,)), f"{os.urandom(3).hex()}-{file_name(job.launch)}")
        self._diverted_bytes += _size_of(path)
        return path

    def _choose_file(self, job: Job, uid: int) -> _File:
        """Launchers reuse names, so one that is taken may or may not be this launch's."""
        folder = self._root / str(uid) / file_name(job.job_id)
        stem = f"{file_name(job.launch)}@{file_name(socket.gethostname())}"
        if not (folder / f"{stem}.json").exists():
            return folder / f"{stem}.json", ()
        namesakes = ((path.stat().st_mtime, path) for path in folder.glob(f"{stem}*.json"))
        older = (each for each in namesakes if each[0] <= self._opened_at)
        _, latest = max(older, default=(0, None))
        if latest and (earlier := earlier_ranks(latest, job)):
            return latest, earlier
        return folder / f"{stem}-{os.urandom(3).hex()}.json", ()

    def _folder(self, uid: int, job_id: str) -> Path:
        folder = self._root / str(uid) / file_name(job_id)
        folder.parent.mkdir(0o700, exist_ok=True)
        folder.mkdir(exist_ok=True)
        folder.chmod(0o755)
        return folder

    def _make_room(self, size: int) -> None:
        """The user who holds the most loses the oldest, so that nobody can flush the others out."""
        files: defaultdict[str, list[tuple[int, int, Path]]] = defaultdict(list)
        held: Counter[str] = Counter()
        for path in self._root.glob("[0-9]*/*/*@*.json"):
            with contextlib.suppress(FileNotFoundError):
                status, user = path.lstat(), path.parts[-3]
                files[user].append((status.st_mtime_ns, _disk_bytes(status.st_size), path))
                held[user] += _disk_bytes(status.st_size)
        if held.total() + size > self._max_bytes:
            for own in files.values():
                own.sort(reverse=True)
            while held.total() > max(self._max_bytes * _FILL_AFTER_EVICTION - size, 0):
                [(user, _)] = held.most_common(1)
                _, freed, path = files[user].pop()
                _remove(path)
                held[user] -= freed
        self.used_bytes = held.total()


@contextlib.contextmanager
def open_spool(folder: Path, max_bytes: int) -> Iterator[ProfileSpool]:
    with contextlib.ExitStack() as stack:
        try:
            root = stack.enter_context(pinned(folder))
            status = root.stat()
            if status.st_uid != os.geteuid() or status.st_mode & 0o022:
                raise OSError(errno.EPERM, "other users may write to it")
            if not os.access(root, os.W_OK):
                raise OSError(errno.EACCES, "it is not writable")
            stack.callback(os.close, claim := os.open(root, os.O_RDONLY))
            _claim(claim, folder)
            spool = ProfileSpool(root, max_bytes)
        except OSError as error:
            raise MpitraceError(
                f"cannot use {folder} as the spool: {error.strerror}.",
                "Set --spool to a folder that only the agent's user may write to, or to `off`.",
            ) from None
        stack.callback(spool.close)
        yield spool


def _claim(fd: int, folder: Path) -> None:
    """A second agent would clear the marks of the first, and save each job again."""
    try:
        fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise MpitraceError(
            f"another agent is running, with {folder} as its spool.",
            "Stop it first (`systemctl stop mpitrace-agent`), or give this one another --spool.",
        ) from None
    except OSError:
        pass  # Not every file system can lock a folder.


def _remove(path: Path) -> None:
    """And its folder, if that is now empty."""
    with contextlib.suppress(OSError):
        path.unlink()
        path.parent.rmdir()


def _size_of(path: Path | None) -> int:
    with contextlib.suppress(OSError):
        return _disk_bytes(path.lstat().st_size) if path else 0
    return 0


def _disk_bytes(size: int) -> int:
    """Whole blocks, and one for the job's folder."""
    return (-(-size // _BLOCK_BYTES) + 1) * _BLOCK_BYTES


def file_name(text: str) -> str:
    """A job chooses its own names, so they may hold slashes and dots."""
    name = quote(text, safe="+:", errors="replace")
    if name.startswith("."):
        name = "%2E" + name[1:]
    if len(name) > _LONGEST_NAME:
        name = f"{name[:_LONGEST_NAME]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    return name


def _let_read(folder: Path, uid: int) -> None:
    """By a POSIX access list. Giving the folder away would let its user plant links in it."""
    if uid == os.geteuid():
        return
    version, nobody = 2, 0xFFFFFFFF
    owner, user, group, mask, others = 0x01, 0x02, 0x04, 0x10, 0x20
    entries = [
        (owner, 0o7, nobody),
        (user, 0o5, uid),
        (group, 0, nobody),
        (mask, 0o5, nobody),
        (others, 0, nobody),
    ]
    value = struct.pack("<I", version) + b"".join(struct.pack("<HHI", *each) for each in entries)
    try:
        os.setxattr(folder, "system.posix_acl_access", value)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        raise OSError(
            error.errno, "the file system has no access lists, so only root can read it"
        ) from None
