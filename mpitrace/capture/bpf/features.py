"""What this kernel's BPF can do, found by trying it."""

import contextlib
import errno
import os
import re
import struct
from functools import cache

from mpitrace.capture.bpf import links, syscall
from mpitrace.target.procfs import closing

_READ_USER = 112
_MOVE, _COPY, _ADD, _CALL, _EXIT = 0xB7, 0xBF, 0x07, 0x85, 0x95
_FRAME_POINTER = 10


def _instruction(operation: int, target: int = 0, source: int = 0, constant: int = 0) -> bytes:
    return struct.pack("<BBhi", operation, target | source << 4, 0, constant)


RETURN_ZERO = _instruction(_MOVE) + _instruction(_EXIT)


def _loads(code: bytes, version: int) -> bool:
    try:
        os.close(syscall.load_program("feature", syscall.KPROBE, code, version))
    except OSError:
        return False
    return True


@cache
def version_code() -> int:
    """Kernels before 5.0 want a program to state their version, which `uname` may not give."""
    major, minor = (int(part) for part in re.findall(r"\d+", os.uname().release)[:2])
    codes = [major << 16 | minor << 8 | patch for patch in range(256)]
    return next((code for code in codes if _loads(RETURN_ZERO, code)), codes[0])


def has_read_user() -> bool:
    """`bpf_probe_read_user` came in Linux 5.5."""
    read_eight_bytes = (
        _instruction(_COPY, 1, _FRAME_POINTER),
        _instruction(_ADD, 1, constant=-8),
        _instruction(_MOVE, 2, constant=8),
        _instruction(_MOVE, 3),
        _instruction(_CALL, constant=_READ_USER),
    )
    return _loads(b"".join(read_eight_bytes) + RETURN_ZERO, version_code())


def has_uprobe_multi() -> bool:
    """Whether it is there, and follows every thread of a process, which at first it did not.

    The fix for threads also began to reject a negative PID, before the file is looked at.
    """
    with contextlib.suppress(OSError):
        program = syscall.load_program(
            "feature", syscall.KPROBE, RETURN_ZERO, version_code(), links.UPROBE_MULTI
        )
        with closing(program), closing(os.open("/", os.O_PATH)) as root:
            return [_refusal(program, root, pid) for pid in (0, -1)] == [errno.EBADF, errno.EINVAL]
    return False


def _refusal(program: int, folder: int, pid: int) -> int | None:
    try:
        os.close(links.link_uprobes(program, folder, [0], bytes(8), pid, on_return=False))
    except OSError as error:
        return error.errno
    return None
