"""Copies of the files on a mount that admits only its own user. See native/unwind/mapped_file.h."""

import errno
import os
import re
import subprocess
from typing import BinaryIO, NamedTuple

from mpitrace.bundle import bundle_root
from mpitrace.target.procfs import Mapping, mount_of, read_text

_LONGEST_NAME = 249


class RefusedError(Exception):
    def __init__(self, cause: OSError) -> None:
        super().__init__(f"it is closed to us, and copying it as its user failed: {cause.strerror}")


class Copy(NamedTuple):
    file: BinaryIO
    digest: int


def empty_copy(path: str) -> BinaryIO:
    """A file in memory, which is closed once nothing refers to it. It bears the original's path."""
    return open(os.memfd_create(os.fsencode(path)[:_LONGEST_NAME].decode(errors="ignore")), "r+b")


def copy(pid: int, mapping: Mapping, is_whole: bool) -> Copy:
    """Else it has only the headers and symbols. Raises OSError, and can keep its caller waiting."""
    file = empty_copy(mapping.path)
    arguments = [str(pid), str(mapping.inode), mapping.path, "whole" if is_whole else "outline"]
    helper = bundle_root() / "libexec/mpitrace-copy-file"
    answer = subprocess.run([helper, *arguments], stdin=file, capture_output=True, env={}).stdout
    error, digest = map(int, answer.split()) if answer else (errno.ETIMEDOUT, 0)
    if error:
        raise OSError(error, os.strerror(error))
    return Copy(file, digest)


def is_on_users_overlay(pid: int, fd: int) -> bool:
    """Such a file can be read, but perhaps not mapped, and goes when its container does."""
    try:
        if os.readlink(f"/proc/{pid}/ns/user") == os.readlink("/proc/self/ns/user"):
            return False
        mounts = read_text(pid, "mountinfo")
    except OSError:
        return False
    return bool(re.search(rf"(?m)^{mount_of(fd)} .* - overlay ", mounts))
