"""The outline of a JSON profile: its shared tables and its jobs, whose ranks are left as text."""

import codecs
import mmap
import re
from typing import Annotated, Any

import msgspec

from mpitrace.errors import ProfileError
from mpitrace.profile.limits import MAX_RANKS
from mpitrace.profile.model import FORMAT_VERSION, Job, Profile
from mpitrace.profile.twins import twin
from mpitrace.profile.values import MAX_STACK_FRAMES, Count, Location

_WHAT_A_PROFILE_IS = "Give a file from `mpitrace attach --output` or a folder from `mpitrace run`."
COPY_AGAIN = "Copy the file again from where it was written, or trace the job again."
_RANK_LINE = b'\n{"rank":'
_RANKS_PER_RELEASE = 1000

Text = bytes | bytearray | mmap.mmap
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


def check_opening(head: bytes, name: str) -> None:
    """Refuses a foreign file by its first bytes, however long it goes on."""
    if not head:
        raise ProfileError(f"{name} is empty.", COPY_AGAIN)
    if not re.match(rb'\s*(\{\s*(["}]|$)|$)', head.removeprefix(codecs.BOM_UTF8)):
        raise _foreign(name, "it is not a JSON object in UTF-8")


def outline(data: Text, name: str) -> Any:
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


def outline_by_lines(data: Text, name: str) -> Any:
    """Ten times as quick, for a file with a rank on each line, as mpitrace writes it.

    If this or one of its ranks raises ProfileError, only `outline` can tell if the file is bad.
    """
    view, rest, start = memoryview(data), bytearray(), 0
    lines: list[memoryview] = []
    while (first := data.find(_RANK_LINE, start) + 1) and len(lines) <= MAX_RANKS:
        if (end := data.find(b"\n", first)) < 0:
            break
        # The line break stays, so that the placeholder cannot become a part of a string.
        rest += data[start:first] + b"%d" % len(lines)
        start = end - (data[end - 1] == ord(","))
        lines.append(view[first:start])
        release_pages(data, len(lines))
    if not lines:
        raise _foreign(name, "its ranks are not on lines of their own")
    document = outline(rest + view[start:], name)
    found = [bytes(each) for job in document.jobs for each in job.ranks]
    if found != [b"%d" % number for number in range(len(lines))]:
        raise _foreign(name, "its ranks are not on lines of their own")
    ranks = iter(lines)
    for job in document.jobs:
        job.ranks = [next(ranks) for _ in job.ranks]
    return document


def release_pages(data: Text, ranks_read: int) -> None:
    """Now and then, so that a mapped file is never in memory whole."""
    if isinstance(data, mmap.mmap) and ranks_read % _RANKS_PER_RELEASE == 0:
        data.madvise(mmap.MADV_DONTNEED)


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
