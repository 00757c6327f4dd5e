"""JSON to a profile, checked against the types of the model.

Unknown fields are ignored. Other tools may write a count as 7.0 or "7", so both are read as 7.
"""

import codecs
import dataclasses
import mmap
import re
from typing import Any, TypeVar

import msgspec

from mpitrace.errors import ProfileError
from mpitrace.profile import limits
from mpitrace.profile.consistency import contradictions
from mpitrace.profile.model import FORMAT_VERSION, Job, Profile, Rank
from mpitrace.profile.values import Location

_WHAT_A_PROFILE_IS = "Give a file from `mpitrace attach --output` or a folder from `mpitrace run`."
_COPY_AGAIN = "Copy the file again from where it was written, or trace the job again."
_RANKS_PER_RELEASE = 1000

_Model = TypeVar("_Model", Job, Profile)


def _with_field_types(model: type, **types: Any) -> type:
    fields = [
        (field.name, types.get(field.name, field.type), field.default)
        if field.default is not dataclasses.MISSING
        else (field.name, types.get(field.name, field.type))
        for field in dataclasses.fields(model)
    ]
    return msgspec.defstruct(model.__name__, fields)


def _filled(model: type[_Model], outline: object, **values: Any) -> _Model:
    fields = {field.name: getattr(outline, field.name) for field in dataclasses.fields(model)}
    return model(**fields | values)


# The outline leaves ranks as text, so that they are counted before any is built.
_JobOutline: Any = _with_field_types(Job, ranks=list[msgspec.Raw])
_Outline: Any = _with_field_types(Profile, jobs=list[_JobOutline])


class _Version(msgspec.Struct):
    format_version: int | None = None


class _Document(_Outline, kw_only=True):  # type: ignore[misc,call-arg]
    format_version: int


class Decoder:
    """Decodes documents, keeping one copy of the values that their ranks repeat."""

    def __init__(self, totals_only: bool = False, checks_figures: bool = False) -> None:
        self._checks_figures = checks_figures
        self._totals_only = totals_only
        self._rank_decoder = msgspec.json.Decoder(Rank, strict=False)
        self._locations: dict[tuple[object, ...], Location] = {}
        self._buckets: dict[tuple[int, int], tuple[int, int]] = {}
        self._names: dict[str, str] = {}

    def decode(self, data: bytes | bytearray | mmap.mmap, name: str) -> Profile:
        document = _outline(data, name)
        limits.check_rank_count(sum(len(job.ranks) for job in document.jobs), name)
        jobs = []
        for job_index, job in enumerate(document.jobs):
            ranks = []
            for index, text in enumerate(job.ranks):
                if isinstance(data, mmap.mmap) and index % _RANKS_PER_RELEASE == 0:
                    data.madvise(mmap.MADV_DONTNEED)
                ranks.append(self._rank(text, name, f"$.jobs[{job_index}].ranks[{index}]"))
            jobs.append(_filled(Job, job, ranks=tuple(ranks)))
        return _filled(Profile, document, jobs=tuple(jobs))

    def _rank(self, text: msgspec.Raw, name: str, place: str) -> Rank:
        try:
            rank = self._rank_decoder.decode(str(text, "utf-8", "replace"))
        except msgspec.DecodeError as error:
            reason, _, inner_place = str(error).partition(" - at `$")
            raise _wrong_value(name, f"{reason} - at `{place}{inner_place or '`'}") from None
        limits.check_function_count(len(rank.functions), name)
        if self._checks_figures and (problem := next(contradictions(rank), None)):
            raise ProfileError(
                f"{name} has impossible figures: rank {rank.label} has {problem}.", _COPY_AGAIN
            )
        self._shrink(rank)
        return rank

    def _shrink(self, rank: Rank) -> None:
        """Halves a rank's memory. Nobody holds it yet, so its frozen fields may be set."""
        assign, location, bucket = object.__setattr__, self._location, self._buckets.setdefault
        if self._totals_only:
            assign(rank, "history", ())
        for stats in rank.functions.values():
            pairs = () if self._totals_only else map(bucket, stats.histogram, stats.histogram)
            assign(stats, "histogram", tuple(pairs))
            for site in stats.sites:
                assign(site, "location", location(site.location))
        for hot in rank.hot_functions:
            assign(hot, "location", location(hot.location))
        names = map(self._names.setdefault, rank.functions, rank.functions)
        assign(rank, "functions", dict(zip(names, rank.functions.values(), strict=True)))

    def _location(self, at: Location) -> Location:
        return self._locations.setdefault((at.module, at.offset, at.function, at.file, at.line), at)


def check_opening(head: bytes, name: str) -> None:
    """Refuses a foreign file by its first bytes, however long it goes on."""
    if not head:
        raise ProfileError(f"{name} is empty.", _COPY_AGAIN)
    if not re.match(rb'\s*(\{\s*(["}]|$)|$)', head.removeprefix(codecs.BOM_UTF8)):
        raise _foreign(name, "it is not a JSON object in UTF-8")


def _outline(data: bytes | bytearray | mmap.mmap, name: str) -> Any:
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
        raise _wrong_value(name, str(error)) from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise ProfileError(f"{name} is damaged: {error}.", _COPY_AGAIN) from None
    _check_version(document.format_version, name)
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


def _wrong_value(name: str, reason: str) -> ProfileError:
    return ProfileError(f"{name} is not a valid profile: {reason}.", _WHAT_A_PROFILE_IS)
