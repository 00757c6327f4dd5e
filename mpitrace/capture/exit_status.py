"""How a process that is not our child has ended, where the kernel will say."""

import fcntl
import os
import struct
from contextlib import suppress

# Each takes a descriptor, of which there may be only 1,024.
MAX_EXIT_STATUSES = 256
# From linux/pidfd.h; the exit status came in Linux 6.15.
_PIDFD_GET_INFO = 0xC040FF0B
_PIDFD_INFO_EXIT = 1 << 3
_INFO = struct.Struct("=Q52xi")


class ExitStatus:
    """Holds one descriptor."""

    def __init__(self, pid: int) -> None:
        self._pid = pid
        self._fd: int | None = None
        with suppress(OSError):
            self._fd = os.pidfd_open(pid)

    def read(self) -> int | None:
        """The wait status of the process, which has ended, or None if it is unknown."""
        with suppress(OSError), open(f"/proc/{self._pid}/stat", "rb") as stat:
            fields = stat.read().rpartition(b") ")[2].split()
            # Others' zombies show 0, and an unprivileged user's own count as others'.
            if fields and fields[0] == b"Z" and (int(fields[-1]) or os.geteuid() == 0):
                return int(fields[-1])
        if self._fd is not None:
            with suppress(OSError):
                request = _INFO.pack(_PIDFD_INFO_EXIT, 0)
                known, status = _INFO.unpack(fcntl.ioctl(self._fd, _PIDFD_GET_INFO, request))
                if known & _PIDFD_INFO_EXIT:
                    return int(status)
        return None

    def close(self) -> None:
        if self._fd is not None:
            os.close(self._fd)
