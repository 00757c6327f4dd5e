"""Reading profile files."""

import errno
import gzip
import io
import os
import re
import stat
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from mpitrace.errors import ProfileError
from mpitrace.memory import collector_paused
from mpitrace.profile import limits
from mpitrace.profile.decoding import Decoder
from mpitrace.profile.grafting import with_later_looks
from mpitrace.profile.merge import merge
from mpitrace.profile.model import Profile
from mpitrace.profile.notes import Note
from mpitrace.profile.outline import check_opening

SUFFIXES = (".json", ".json.gz")

_GZIP_MAGIC = b"\x1f\x8b"
_CHUNK_BYTES = 1 << 16
_OWN_OPENING = re.compile(rb'\{"format_version":1,"warnings":\[')
# A larger file is decoded from the disk, so that its text and its ranks are not in memory together.
_LARGE_BYTES = 1 << 20


def load(paths: Iterable[str | Path], *, totals_only: bool = False) -> Profile:
    """Merges files, and the *.json and *.json.gz files of folders.

    A file that cannot be read becomes one of the profile's warnings, unless none can be.
    `totals_only` drops histories and histograms of time, and packs the functions.
    """
    decoder = Decoder(totals_only, checks_figures=True)
    profiles, failures = [], []
    ranks: set[tuple[str, str, str]] = set()
    with collector_paused(freeze=True):
        for file, is_named in _files(paths).items():
            try:
                profile = _read(decoder, file, is_named)
            except limits.LimitError:
                raise
            except ProfileError as error:
                failures.append(error.with_traceback(None))
                continue
            profiles.append(profile)
            ranks.update((job.job_id, job.launch, rank.label) for job, rank in profile.each_rank())
            limits.check_rank_count(len(ranks), "the merged profile")
        if failures and not profiles:
            raise failures[0]
        warnings = tuple(Note("file_left_out", cause=failure.cause) for failure in failures)
        return with_later_looks(merge([*profiles, Profile((), warnings)]), profiles)


def checked_path(given: str | os.PathLike[str]) -> Path:
    """`Path` takes an empty name for the current folder, and accepts names that no file has."""
    if not (name := os.fspath(given)):
        raise ProfileError(
            "the path of a profile is empty.",
            "Name a file or a folder. If a variable gives the path, check that it is set.",
        )
    try:
        is_possible = b"\0" not in os.fsencode(name)
    except UnicodeEncodeError:
        is_possible = False
    if not is_possible:
        raise ProfileError(
            f"cannot read {name!r}: it has a character that no path can have.", "Check the path."
        )
    return Path(name)


def load_found(paths: Iterable[Path]) -> Iterator[Profile]:
    """Files that were found in a folder, one by one. A damaged one gives only a warning."""
    decoder = Decoder(totals_only=False, checks_figures=True)
    for path in paths:
        try:
            yield _read(decoder, path, is_named=False)
        except limits.LimitError:
            raise
        except ProfileError as error:
            # A saver removes its evidence once the job moves on.
            if os.path.lexists(path):
                yield Profile((), (Note("file_left_out", cause=error.cause),))


def is_profile(path: Path) -> bool:
    """As it was written, even if cut short, or as another tool has packed or reformatted it."""
    with path.open("rb") as stream:
        if _OWN_OPENING.match(stream.read(_CHUNK_BYTES)):
            return True
    try:
        _read(Decoder(totals_only=True), path, is_named=True)
    except ProfileError:
        return False
    return True


def _files(paths: Iterable[str | Path]) -> dict[Path, bool]:
    """Each, and whether it was named, rather than found in a folder."""
    files: dict[Path, bool] = {}
    for path in map(checked_path, paths):
        try:
            if stat.S_ISDIR(path.stat().st_mode):
                files |= {file: files.get(file, False) for file in _folder_files(path)}
            else:
                files[path] = True
        except OSError as error:
            raise _unreadable(path, error) from None
    return files


def _folder_files(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        names = [
            entry.name
            for entry in entries
            if entry.name.endswith(SUFFIXES) and not entry.name.startswith(".") and entry.is_file()
        ]
    if not names:
        raise ProfileError(
            f"the folder {folder} holds no profile (*.json).",
            "Give the folder that `mpitrace run` named when the job ended.",
        )
    return [folder / name for name in sorted(names)]


def _open_found(path: str, flags: int) -> int:
    """What is in a folder is its owner's choice, and may have changed since it was listed."""
    follows = os.geteuid() != 0 or is_ours(os.lstat(path))
    if not follows and os.path.islink(path):
        raise OSError(errno.ELOOP, "it is another user's symbolic link")
    return os.open(path, flags | os.O_NONBLOCK | (0 if follows else os.O_NOFOLLOW))


def _read(decoder: Decoder, path: Path, is_named: bool) -> Profile:
    try:
        with open(path, "rb", _CHUNK_BYTES, opener=None if is_named else _open_found) as stream:
            head = stream.read(_CHUNK_BYTES) or b""
            chunks = _text_chunks(head, stream, str(path))
            text = io.BytesIO()
            text.write(next(chunks, b""))
            check_opening(text.getvalue(), str(path))
            size = os.fstat(stream.fileno()).st_size
            limits.check_file_size(size, str(path))
            if size > _LARGE_BYTES and not head.startswith(_GZIP_MAGIC):
                return _decode_in_place(decoder, stream, str(path))
            text.writelines(chunks)
            return decoder.decode(text.getvalue(), str(path))
    except OSError as error:
        if error.errno == errno.ENOMEM:
            raise MemoryError from None
        raise _unreadable(path, error) from None


def _decode_in_place(decoder: Decoder, stream: BinaryIO, name: str) -> Profile:
    """It is read twice, and parts of two versions could pass for one profile."""
    before = os.fstat(stream.fileno())
    try:
        stream.seek(0)
        return decoder.decode(stream, name)
    finally:
        after = os.fstat(stream.fileno())
        if (before.st_size, before.st_mtime_ns) != (after.st_size, after.st_mtime_ns):
            raise ProfileError(
                f"{name} changed while it was being read.", "Try again once it is whole."
            )


class _CountingReader:
    """Gives `head` again and then the rest, since a pipe can neither seek nor tell."""

    def __init__(self, head: bytes, rest: BinaryIO, name: str) -> None:
        self.bytes_read = len(head)
        self._head = head
        self._rest = rest
        self._name = name

    def read(self, size: int) -> bytes:
        if self._head:
            data, self._head = self._head[:size], self._head[size:]
            return data
        data = self._rest.read(size) or b""
        self.bytes_read += len(data)
        limits.check_file_size(self.bytes_read, self._name)
        return data


def _text_chunks(head: bytes, rest: BinaryIO, name: str) -> Iterator[bytes]:
    """The text of a file of which `head` has been read. That, not its name, tells of gzip."""
    source = _CountingReader(head, rest, name)
    if not head.startswith(_GZIP_MAGIC):
        yield from iter(lambda: source.read(_CHUNK_BYTES), b"")
        return
    size = 0
    try:
        with gzip.GzipFile(fileobj=source, mode="rb") as text:  # type: ignore[call-overload]
            while chunk := text.read(_CHUNK_BYTES):
                size += len(chunk)
                limits.check_unpacked_size(size, source.bytes_read, name)
                yield chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ProfileError(
            f"{name} is a damaged gzip file: {error}.",
            "Copy the file again from where it was written.",
        ) from None


def _unreadable(path: Path, error: OSError) -> ProfileError:
    return ProfileError(
        f"cannot read {path}: {error.strerror}.", "Check the path and its permissions."
    )


def is_ours(status: os.stat_result) -> bool:
    """Under sudo, what belongs to the user who gave the command is too."""
    uid = status.st_uid
    return uid in (0, os.geteuid()) or str(uid) == os.environ.get("SUDO_UID")
