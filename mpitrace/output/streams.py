"""Standard streams that may be closed or full, or have lost their reader."""

import contextlib
import io
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from typing import TextIO

import click

from mpitrace.errors import MpitraceError
from mpitrace.text import printable

_WIDTH_OF_A_PIPE = 120


def tell(*lines: str) -> None:
    """Writes to stderr. Each argument stays one line, so that no name in it poses as a message."""
    with contextlib.suppress(OSError):
        click.echo("\n".join(map(printable, lines)), err=True)


def tell_error(error: MpitraceError, kind: str = "Error") -> None:
    tell(f"{kind}: {error.cause}", error.remedy)


def show_lines(lines: Iterable[str], stream: TextIO) -> None:
    """Keeps the lines' styles only on a terminal that wants them."""
    plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
    click.echo("\n".join(lines), stream, color=False if plain else None)


def width_of(stream: TextIO) -> int:
    if stream.isatty() and "COLUMNS" not in os.environ:
        return os.get_terminal_size(stream.fileno()).columns or _WIDTH_OF_A_PIPE
    return shutil.get_terminal_size((_WIDTH_OF_A_PIPE, 0)).columns


@contextlib.contextmanager
def results(stream: TextIO | None = None) -> Iterator[TextIO]:
    """The stream for a result. A reader that leaves early, such as `head`, is not an error."""
    out = stream or sys.stdout
    try:
        yield out
        out.flush()
    except BrokenPipeError:
        _discard_writes(out.fileno())


def guard_standard_streams() -> None:
    """A message that cannot be written is then dropped, and a result that cannot is an error."""
    sys.stdout = _reopened(_Results, 1, sys.stdout)
    sys.stderr = _reopened(_Messages, 2, sys.stderr)


def _discard_writes(descriptor: int) -> None:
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
            _discard_writes(self.fileno())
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
