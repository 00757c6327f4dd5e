"""The memory of a running process, which may hold anything. It can keep its reader waiting."""

import errno
import os
import struct

# No reading of a rank needs more, so one that goes on is following a forged or changing list.
_MAX_READS = 200_000
_MAX_BYTES = 256 << 20
_POINTER, _INTEGER = struct.Struct("<Q"), struct.Struct("<i")


class Memory:
    """Every method raises OSError for an address that is not mapped, and past the limits."""

    def __init__(self, fd: int) -> None:
        """Borrows a descriptor of /proc/PID/mem."""
        self._fd = fd
        self._reads = self._bytes = 0

    def read(self, address: int, size: int) -> bytes:
        self._reads += 1
        self._bytes += max(size, 0)
        if self._reads > _MAX_READS or self._bytes > _MAX_BYTES:
            raise OSError(errno.E2BIG, "too much memory to read")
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
        return self.read(address, limit).partition(b"\0")[0].decode(errors="replace")
