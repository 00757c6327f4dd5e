"""Where `trace --output` leads."""

import os
import re
from pathlib import Path

from mpitrace.errors import MpitraceError
from mpitrace.output.file import check_replaceable, is_stream

_HEADING = re.compile(rb"ENTERED +RANK +THREAD +MICROSECONDS ")
# Other programs write Chrome's trace events too, but not with this line at the end.
_TIMELINE_OPENING = b'{"traceEvents":[\n'
_TIMELINE_ENDING = re.compile(rb'\n"otherData":\{"format_version": \d+, "origin_unix_seconds"')
_LONGEST_ENDING_BYTES = 32 << 20


def open_destination(output: Path) -> Path | int:
    """A file, or the descriptor of a pipe or a device, whose path may mean nothing to a child."""
    check_replaceable(output, "trace", _is_trace)
    if not is_stream(output):
        return output
    try:
        return os.open(output, os.O_WRONLY | os.O_APPEND)
    except OSError as error:
        raise MpitraceError(
            f"cannot write {output}: {error.strerror}.", "Give --output a file or a pipe."
        ) from None


def _is_trace(path: Path) -> bool:
    with path.open("rb") as stream:
        opening = stream.readline(200)
        if opening != _TIMELINE_OPENING:
            return bool(_HEADING.match(opening))
        stream.seek(max(path.stat().st_size - _LONGEST_ENDING_BYTES, 0))
        return bool(_TIMELINE_ENDING.search(stream.read()))
