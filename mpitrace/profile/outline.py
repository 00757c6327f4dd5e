"""The outline of a JSON profile: its shared tables and its jobs, whose ranks are left as text."""

import codecs
import re
from collections.abc import Iterator, Sequence
from typing import Annotated, Any, BinaryIO

import msgspec

from mpitrace.errors import ProfileError
from mpitrace.profile.limits import MAX_RANKS
from mpitrace.profile.model import FORMAT_VERSION, Job, Profile
from mpitrace.profile.twins import twin
from mpitrace.profile.values import MAX_STACK_FRAMES, Count, Location

_WHAT_A_PROFILE_IS = "Give a file from `mpitrace attach --output` or a folder from `mpitrace run`."
COPY_AGAIN = "Copy the file again from where it was written, or trace the job again."
_RANK_LINE = b'{"rank":'

Texts = tuple[str, ...]
_Indices = Annotated[list[Count], msgspec.Meta(max_length=MAX_STACK_FRAMES)]


class _SavedInvocation(msgspec.Struct):
    arguments: Texts = ()
    variables: dict[str, str] = {}
    launcher: str | None = None


# Ranks are left as text, so that they are counted before any is built.
_SavedJob = twin(Job, ranks=(list[msgspec.Raw],))
_Document = twin(
    Profile,
    format_version=(int,),
    jobs=(list[_SavedJob],),  # type: ignore[valid-type]
    warnings=(Texts, ()),
    warning_codes=(Texts, ()),
    frames=(list[Location], []),
    stacks=(list[_Indices], []),
    invocations=(list[_SavedInvocation], []),
)


class _Version(msgspec.Struct):
    format_version: int | None = None


class _RankTexts:
    """Read one at a time, so that a large file and its ranks are not in memory together."""

    def __init__(self, stream: BinaryIO, spans: Sequence[tuple[int, int]]) -> None:
        self._stream, self._spans = stream, spans

    def __len__(self) -> int:
        return len(self._spans)

    def __iter__(self) -> Iterator[bytes]:
        for offset, length in self._spans:
            self._stream.seek(offset)
            yield self._stream.read(length)


def check_opening(head: bytes, name: str) -> None:
    """Refuses a foreign file by its first bytes, however long it goes on."""
    if not head:
        raise ProfileError(f"{name} is empty.", COPY_AGAIN)
    if not re.match(rb'\s*(\{\s*(["}]|$)|$)', head.removeprefix(codecs.BOM_UTF8)):
        raise _foreign(name, "it is not a JSON object in UTF-8")


def outline(data: bytes, name: str) -> Any:
    text = memoryview(data)[len(codecs.BOM_UTF8) if data[:3] == codecs.BOM_UTF8 else 0 :]
    try:
        try:
            document = msgspec.json.decode(text, type=_Document, strict=False)
        except msgspec.ValidationError:
            # Another version may have another shape, and then the version is the cause.
            _check_version(
                msgspec.json.decode(text, type=_Version, strict=False).format_version, name
            )
            raise
    except msgspec.ValidationError as error:
        raise wrong_value(name, str(error)) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ProfileError(f"{name} is damaged: {error}.", COPY_AGAIN) from None
    _check_version(document.format_version, name)
    return document


def outline_by_lines(stream: BinaryIO, name: str) -> Any:
    """Ten times as quick, for a file with a rank on each line, as mpitrace writes it.

    If this or one of its ranks raises ProfileError, only `outline` can tell if the file is bad.
    """
    rest, offset = [], 0
    spans: list[tuple[int, int]] = []
    for line in stream:
        if line.startswith(_RANK_LINE) and line.endswith(b"\n") and len(spans) <= MAX_RANKS:
            # The line break stays, so that the placeholder cannot become a part of a string.
            ending = b",\n" if line.endswith(b",\n") else b"\n"
            rest.append(b"%d%b" % (len(spans), ending))
            spans.append((offset, len(line) - len(ending)))
        else:
            rest.append(line)
        offset += len(line)
    if not spans:
        raise _foreign(name, "its ranks are not on lines of their own")
    document = outline(b"".join(rest), name)
    found = [bytes(each) for job in document.jobs for each in job.ranks]
    if found != [b"%d" % number for number in range(len(spans))]:
        raise _foreign(name, "its ranks are not on lines of their own")
    unclaimed = iter(spans)
    for job in document.jobs:
        job.ranks = _RankTexts(stream, [next(unclaimed) for _ in job.ranks])
    return document


def _check_version(version: int | None, name: str) -> None:
    if version is None or version < 1:
        raise _foreign(name, "it has no valid format_version")
    if version > FORMAT_VERSION:
        raise ProfileError(
            f"{name} is from a newer mpitrace: its format_version is {version}, "
            f"and this release reads up to {FORMAT_VERSION}.",
            "Upgrade mpitrace to open it.",
        )


def _foreign(name: str, reason: str) -> ProfileError:
    return ProfileError(f"{name} is not an mpitrace profile: {reason}.", _WHAT_A_PROFILE_IS)


def wrong_value(name: str, reason: str) -> ProfileError:
    return ProfileError(f"{name} is not a valid profile: {reason}.", _WHAT_A_PROFILE_IS)
