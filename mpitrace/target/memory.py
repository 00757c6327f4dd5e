"""The memory of a running process, which may hold anything. It can keep its reader waiting."""

import errno
import os
import struct
import time

# No reading of a rank needs more, so one that goes on is following a forged or changing list.
_MAX_CPU_SECONDS = 3.0
_MAX_BYTES = 128 << 20
_PAGE_BYTES = 4096
_POINTER, _INTEGER = struct.Struct("<Q"), struct.Struct("<i")


class Memory:
    """Every method raises OSError for an address that is not mapped, and past the limits."""

    def __init__(self, fd: int) -> None:
        """Borrows a descriptor of /proc/PID/mem, for the calling thread."""
        self._fd = fd
        self._bytes = 0
        self._deadline = time.thread_time() + _MAX_CPU_SECONDS

    def check_limits(self) -> None:
        if self._bytes > _MAX_BYTES or time.thread_time() > self._deadline:
            raise OSError(errno.E2BIG, "too much memory to read")

    def read(self, address: int, size: int) -> bytes:
        self._bytes += max(size, 0)
        self.check_limits()
        is_possible = size >= 0 and 0 < address < 1 << 62
        data = os.pread(self._fd, size, address) if is_possible else b""
        if len(data) != size:
            raise OSError(errno.EFAULT, "no such memory")
        return data

    def pointer(self, address: int) -> int:
        return int(_POINTER.unpack(self.read(address, _POINTER.size))[0])

    def integer(self, address: int) -> int:
        return int(_INTEGER.unpack(self.read(address, _INTEGER.size))[0])

    def array(self, address: int, count: int, code: str) -> tuple[int, ...]:
        """`code` is a letter of the `struct` module."""
        data = self.read(address, count * struct.calcsize(code))
        return struct.unpack(f"<{count}{code}", data)

    def text(self, address: int, limit: int) -> str:
        """A short one may end just before memory that is not mapped."""
        data = self.read(address, min(limit, _PAGE_BYTES - address % _PAGE_BYTES))
        if b"\0" not in data and len(data) < limit:
            data = self.read(address, limit)
        return data.partition(b"\0")[0].decode(errors="replace")
