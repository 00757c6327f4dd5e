"""What a launcher reads from files: --app, -configfile, --tune, and Open MPI's mca-params.conf."""

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Sequence

_PRELOAD = re.compile(
    r"""((?:^|\s)(?:-+g?env\s+LD_PRELOAD\s+|LD_PRELOAD=))("[^"\n]*"|'[^'\n]*'|\S*)"""
)
_COMMENT = re.compile(r"(?m)^[ \t]*#.*")
_QUOTES = "\"'"
_MAX_BYTES = 16 << 20
_SCRIPT_WORDS = 8
_MAX_SCRIPT_BYTES = 1 << 18

# The descriptors of amended copies, which must stay open for the launcher to read.
open_copies: list[int] = []


def preloads_in(paths: Iterable[str]) -> list[str]:
    texts = (_COMMENT.sub("", _read(path)) for path in paths)
    return [value.strip(_QUOTES) for text in texts for _, value in _PRELOAD.findall(text)]


def with_preloads_amended(path: str, amend: Callable[[str], str]) -> str:
    """The path itself if the file sets no preload, or else a copy that lasts as long as we do."""
    if not preloads_in([path]):
        return path
    text = _PRELOAD.sub(lambda found: found[1] + amend(found[2].strip(_QUOTES)), _read(path))
    copy = os.memfd_create("launcher-options")
    open_copies.append(copy)
    os.write(copy, os.fsencode(text))
    return f"/proc/{os.getpid()}/fd/{copy}"


def mca_parameter(name: str, home: str | None, launcher: str | None) -> str | None:
    """From the user's file, or else from that of the installation that has `launcher`."""
    paths = [f"{home}/.openmpi/mca-params.conf"] if home else []
    if launcher:
        prefix = os.path.dirname(os.path.dirname(os.path.realpath(launcher)))
        folder = "/etc/openmpi" if prefix == "/usr" else f"{prefix}/etc"
        paths.append(f"{folder}/openmpi-mca-params.conf")
    for path in paths:
        if values := re.findall(rf"(?m)^[ \t]*{name}[ \t]*=(.*)", _read(path)):
            return str(values[-1]).strip().strip(_QUOTES)
    return None


def script_mentions(name: str, command: Sequence[str]) -> bool:
    """In the text of `sh -c`, or in a script that one of the first words names."""
    for path in command[:_SCRIPT_WORDS]:
        with contextlib.suppress(OSError):
            if os.path.isfile(path):
                with open(path, "rb") as file:
                    text = file.read(_MAX_SCRIPT_BYTES)
                if b"\0" not in text and name.encode() in text:
                    return True
    return any(name in word for word in command)


def _read(path: str) -> str:
    """Empty if the file cannot be read: the launcher will say so, if it matters."""
    with contextlib.suppress(OSError):
        if os.path.isfile(path) and os.path.getsize(path) <= _MAX_BYTES:
            with open(path, "rb") as file:
                return os.fsdecode(file.read())
    return ""
