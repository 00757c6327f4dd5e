"""Writing a result to a file: whole or not at all, and never through a planted link."""

import errno
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from mpitrace.errors import ProfileError
from mpitrace.output.encoding import encode
from mpitrace.profile.file import is_ours, is_profile
from mpitrace.profile.model import Profile

_PLANTED_KINDS = {stat.S_IFLNK: "symbolic link", stat.S_IFIFO: "FIFO"}
_SPARE_FOLDERS = ("/var/tmp", "/tmp", "/dev/shm")
# In the names of spare files: the same for each save, and not for another user to guess.
_SPARE_TOKEN = os.urandom(6).hex()


class DivertedError(ProfileError):
    """A profile could not be saved where it should be, and is at `path` instead."""

    def __init__(self, failure: ProfileError, path: Path) -> None:
        super().__init__(
            f"{failure.cause} The profile is in {path} on {os.uname().nodename} instead.",
            "Move it to a folder that has room, before temporary files are cleared.",
        )
        self.path = path


def save(profile: Profile, path: str | Path, new_mode: int = 0o666) -> None:
    with writing(path, new_mode) as stream:
        stream.writelines(encode(profile))


def save_or_divert(profile: Profile, path: str | Path) -> None:
    """If `path` fails, as on a full disk, saves in a temporary folder and raises DivertedError.

    Later calls replace that file, or remove it once `path` works again.
    """
    try:
        save(profile, path)
    except ProfileError as failure:
        spare = divert(profile, Path(path).stem)
        if spare is None:
            raise
        raise DivertedError(failure, spare) from None
    _remove(_spare_paths(Path(path).stem))


def divert(profile: Profile, name: str) -> Path | None:
    """Saves in the first temporary folder that has room, for this user's eyes only."""
    spares = _spare_paths(name)
    for spare in spares:
        with suppress(ProfileError):
            save(profile, spare, new_mode=0o600)
            _remove(other for other in spares if other != spare)
            return spare
    return None


def _spare_paths(name: str) -> list[Path]:
    folders = filter(None, (os.environ.get("TMPDIR"), *_SPARE_FOLDERS))
    file_name = f"mpitrace-{_SPARE_TOKEN}-{name[:50]}.json"
    return [Path(os.path.realpath(folder), file_name) for folder in folders]


def _remove(paths: Iterable[Path]) -> None:
    for path in paths:
        with suppress(OSError):
            path.unlink()


def check_replaceable(
    path: Path, kind: str = "profile", is_of_kind: Callable[[Path], bool] = is_profile
) -> None:
    """Like `check_writable`, and refuses a file that holds anything but an earlier result."""
    check_writable(path)
    with _write_errors(path):
        if path.is_file() and not is_stream(path) and path.stat().st_size and not is_of_kind(path):
            raise ProfileError(
                f"will not overwrite {path}: it is not an mpitrace {kind}.",
                "Give --output another name, or remove the file first.",
            )


def check_writable(path: str | Path) -> None:
    """Raises now what `save` would raise later, and changes nothing."""
    with _write_errors(path):
        _refuse_planted_link(Path(path))
        if os.path.exists(path) and not os.access(path, os.W_OK):
            raise _os_error(errno.EACCES)
        if not is_stream(Path(path)):
            draft, stream = _open_draft(Path(path).resolve())
            stream.close()
            draft.unlink()


@contextmanager
def writing(path: str | Path, new_mode: int = 0o666) -> Iterator[TextIO]:
    """A stream whose text replaces the file only once all of it is on disk."""
    with _write_errors(path):
        _refuse_planted_link(Path(path))
        if is_stream(Path(path)):
            with open(path, "a", encoding="utf-8") as device:
                yield device
            return
        target = Path(path).resolve()
        draft, stream = _open_draft(target, new_mode)
        try:
            with stream:
                yield stream
                stream.flush()
                os.fsync(stream.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)


def _refuse_planted_link(path: Path) -> None:
    """In a shared folder, another user could aim root's output at any file."""
    # Users may go through each other's links to a folder, as to a group's scratch space.
    for step in [path, *path.parents] if os.geteuid() == 0 else [path]:
        with suppress(FileNotFoundError):
            status = step.lstat()
            kind = _PLANTED_KINDS.get(stat.S_IFMT(status.st_mode))
            if kind and not is_ours(status):
                raise ProfileError(
                    f"cannot write {path}: {'it' if step == path else step} is another "
                    f"user's {kind}.",
                    "Name the file itself, or another one.",
                )


def is_stream(path: Path) -> bool:
    """Whether the path is a device, a FIFO or a descriptor, which must be written in place."""
    try:
        mode = path.stat().st_mode
    except FileNotFoundError:
        return False
    if stat.S_ISDIR(mode):
        raise _os_error(errno.EISDIR)
    # /dev/stdout leads to a regular file when the shell has redirected it.
    folders = (path.parent, (path.parent / path.readlink()).parent if path.is_symlink() else path)
    return not stat.S_ISREG(mode) or Path("/dev/fd").resolve() in map(Path.resolve, folders)


def _open_draft(target: Path, new_mode: int = 0o666) -> tuple[Path, TextIO]:
    draft = target.with_name(f".mpitrace-{os.urandom(6).hex()}.tmp")
    mode = target.stat().st_mode & 0o777 if target.exists() else new_mode
    descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    return draft, open(descriptor, "w", encoding="utf-8")


def _os_error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


@contextmanager
def _write_errors(path: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ProfileError(
            f"cannot write {path}: {error.strerror}.",
            "Name a file in a folder that exists, that you may write to, and that has room.",
        ) from None
