"""Where `trace --output` leads."""

import os
from pathlib import Path

from mpitrace.errors import MpitraceError
from mpitrace.profile.file import check_writable, is_stream


def open_destination(output: Path) -> Path | int:
    """A file, or the descriptor of a pipe or a device, whose path may mean nothing to a child."""
    check_writable(output)
    if not is_stream(output):
        return output
    try:
        return os.open(output, os.O_WRONLY | os.O_APPEND)
    except OSError as error:
        raise MpitraceError(
            f"cannot write {output}: {error.strerror}.", "Give --output a file or a pipe."
        ) from None
