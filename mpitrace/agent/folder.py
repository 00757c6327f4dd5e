"""Writing as root, where no user's link may decide what is written."""

import contextlib
import errno
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

DRAFT_NAME = ".mpitrace-agent.tmp"


@contextlib.contextmanager
def pinned(folder: Path) -> Iterator[Path]:
    """A path that leads to this very folder, whatever is renamed later. Raises OSError."""
    for step in (folder.absolute(), *folder.absolute().parents):
        if step.is_symlink() and step.lstat().st_uid not in (0, os.geteuid()):
            raise OSError(errno.ELOOP, f"{step} is another user's link")
    with contextlib.suppress(FileExistsError):
        folder.mkdir()
        folder.chmod(0o755)
    fd = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield Path(f"/proc/self/fd/{fd}")
    finally:
        os.close(fd)


def replace_file(path: Path, pieces: Iterable[str]) -> None:
    """All of the text or none. A link at `path` is replaced, not followed. Raises OSError."""
    draft = path.with_name(DRAFT_NAME)
    draft.unlink(missing_ok=True)
    try:
        with draft.open("x", encoding="utf-8") as stream:
            os.fchmod(stream.fileno(), 0o644)
            stream.writelines(pieces)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
