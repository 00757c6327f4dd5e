"""Runs one of the C helpers, which read untrusted files so that mpitrace does not have to."""

import os
import socket
import subprocess
from collections.abc import Callable
from contextlib import suppress

from mpitrace.bundle import bundle_root
from mpitrace.errors import BackendUnavailableError

_PACKET_BYTES = 1 << 16
# The helpers time themselves. This catches one that is stuck in the kernel, on a dead mount.
_SILENCE_SECONDS = 30.0


class HelperDiedError(Exception):
    """The helper crashed or ran out of time. `culprit` is the process that it was reading."""

    def __init__(self, culprit: int | None) -> None:
        super().__init__(culprit)
        self.culprit = culprit


class Helper:
    """One helper process, which ends when its socket closes. See native/unwind/channel.h."""

    def __init__(self, program: str) -> None:
        path = bundle_root() / "libexec" / program
        self._socket, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._socket.settimeout(_SILENCE_SECONDS)
        try:
            # In a session of its own, the terminal can neither interrupt nor suspend it.
            self._process = subprocess.Popen(
                [path],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                cwd="/",
                env={k: v for k, v in os.environ.items() if k == "LD_LIBRARY_PATH"},
                start_new_session=True,
            )
        except OSError as error:
            self._socket.close()
            raise BackendUnavailableError(
                f"cannot start {path}: {error.strerror}.", "Install mpitrace again."
            ) from error
        finally:
            theirs.close()

    def send(self, request: str, fd: int | None = None) -> None:
        # A helper that has died may still have a reply waiting.
        with suppress(OSError):
            socket.send_fds(self._socket, [request.encode()], [] if fd is None else [fd])

    def reply(self, on_file: Callable[[list[str], int], None] | None = None) -> list[list[str]]:
        """The fields of each line. `on_file` borrows descriptors that come back."""
        lines: list[list[str]] = []
        while True:
            try:
                packet, fds, _, _ = socket.recv_fds(self._socket, _PACKET_BYTES, 1)
            except ConnectionResetError:
                continue
            except OSError:
                packet, fds = b"", []
            lines += [line.split("\t") for line in packet.decode(errors="replace").split("\n")[:-1]]
            for received in fds:
                try:
                    if on_file:
                        on_file(lines.pop(), received)
                finally:
                    os.close(received)
            last = lines[-1] if lines else [""]
            if last[0] == ".":
                return lines[:-1]
            if last[0] == "blame" or not packet:
                self.close()
                raise HelperDiedError((int(last[1]) or None) if last[0] == "blame" else None)

    def interrupt(self) -> None:
        """Makes a `reply` in another thread fail at once."""
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self._socket.close()
        # One that has given up root is out of reach without CAP_KILL, and ends by itself.
        with suppress(PermissionError):
            self._process.kill()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(timeout=1)
