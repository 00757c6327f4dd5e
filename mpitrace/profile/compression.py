"""Reads a file that may be gzipped, which its first bytes tell and its name need not."""

import gzip
import zlib
from collections.abc import Iterator
from typing import BinaryIO

from mpitrace.errors import ProfileError
from mpitrace.profile import limits

GZIP_MAGIC = b"\x1f\x8b"
CHUNK_BYTES = 1 << 16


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


def text_chunks(head: bytes, rest: BinaryIO, name: str) -> Iterator[bytes]:
    """The text of a file of which `head` has been read."""
    source = _CountingReader(head, rest, name)
    if not head.startswith(GZIP_MAGIC):
        yield from iter(lambda: source.read(CHUNK_BYTES), b"")
        return
    size = 0
    try:
        with gzip.GzipFile(fileobj=source, mode="rb") as text:  # type: ignore[call-overload]
            while chunk := text.read(CHUNK_BYTES):
                size += len(chunk)
                limits.check_unpacked_size(size, source.bytes_read, name)
                yield chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise ProfileError(
            f"{name} is a damaged gzip file: {error}.",
            "Copy the file again from where it was written.",
        ) from None
