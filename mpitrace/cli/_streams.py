"""Standard streams that may be closed or full, or have lost their reader."""

import io
import os
import sys

from mpitrace.errors import MpitraceError


def guard_standard_streams() -> None:
    """A message that cannot be written is then dropped, and a result that cannot is an error."""
    sys.stdout = _reopened(_Results, 1, sys.stdout)
    sys.stderr = _reopened(_Messages, 2, sys.stderr)


def discard_writes(descriptor: int) -> None:
    """Python would otherwise try again at exit to write what it has buffered."""
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), descriptor)


class _Results(io.FileIO):
    def write(self, data: object) -> int:
        try:
            return super().write(data)  # type: ignore[arg-type]
        except BrokenPipeError:
            raise
        except OSError as error:
            discard_writes(self.fileno())
            raise MpitraceError(
                f"cannot write to standard output: {error.strerror}.",
                "Send it to a terminal, a pipe, or a file on a disk that has room.",
            ) from None


class _Messages(io.FileIO):
    def write(self, data: object) -> int:
        try:
            return super().write(data)  # type: ignore[arg-type]
        except OSError:
            return len(data)  # type: ignore[arg-type]


def _reopened(kind: type[io.FileIO], descriptor: int, stream: object) -> io.TextIOWrapper:
    if stream is None:
        # It was closed. This refuses writes as it would, and a job does not inherit it.
        descriptor = os.open(os.devnull, os.O_RDONLY)
    raw = kind(descriptor, "w", closefd=False)
    return io.TextIOWrapper(
        io.BufferedWriter(raw),
        encoding=getattr(stream, "encoding", None),
        errors="backslashreplace",
        line_buffering=kind is _Messages or raw.isatty(),
    )
