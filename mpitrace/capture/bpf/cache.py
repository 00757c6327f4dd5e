"""Keeps compiled BPF programs. They run in the kernel, so only root's own files are trusted."""

import contextlib
import hashlib
import os
import stat
from collections.abc import Callable, Iterator
from functools import partial

from mpitrace.target.procfs import closing

FOLDER = "/var/cache/mpitrace"
# Each upgrade of mpitrace, BCC or the kernel leaves some behind.
MAX_FILES = 64


def cached(inputs: bytes, make: Callable[[], bytes]) -> bytes:
    """What `make` gives for these inputs. A cache that cannot be used only costs time."""
    name = hashlib.sha256(inputs).hexdigest()
    with contextlib.suppress(OSError):
        if kept := _read(name):
            return kept
    made = make()
    if os.geteuid() == 0:
        with contextlib.suppress(OSError):
            _write(name, made)
    return made


def _read(name: str) -> bytes | None:
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    with _folder() as folder, closing(os.open(name, flags, dir_fd=folder)) as fd:
        status = os.fstat(fd)
        if not (stat.S_ISREG(status.st_mode) and _is_only_roots(status)):
            return None
        checksum, _, contents = os.read(fd, status.st_size).partition(b"\n")
    return contents if checksum == _checksum(name, contents) else None


def _write(name: str, contents: bytes) -> None:
    with contextlib.suppress(FileExistsError):
        os.mkdir(FOLDER, 0o755)
    with _folder() as folder:
        files = sorted(os.scandir(folder), key=lambda file: -file.stat().st_mtime)
        for file in files[MAX_FILES - 1 :]:
            os.unlink(file.name, dir_fd=folder)
        draft = f"{name}.{os.urandom(8).hex()}"
        with open(draft, "xb", opener=partial(os.open, mode=0o644, dir_fd=folder)) as output:
            output.write(_checksum(name, contents) + b"\n" + contents)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)


@contextlib.contextmanager
def _folder() -> Iterator[int]:
    with closing(os.open(FOLDER, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)) as folder:
        if not _is_only_roots(os.fstat(folder)):
            raise PermissionError(FOLDER)
        yield folder


def _is_only_roots(status: os.stat_result) -> bool:
    return status.st_uid == 0 and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


def _checksum(name: str, contents: bytes) -> bytes:
    return hashlib.sha256(name.encode() + contents).hexdigest().encode()
