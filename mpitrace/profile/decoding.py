"""JSON to a profile, checked against the types of the model.

Unknown fields are ignored. Other tools may write a count as 7.0 or "7", so both are read as 7.
"""

import codecs
import dataclasses
import mmap
import re
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Annotated, Any

import msgspec

from mpitrace.errors import ProfileError
from mpitrace.profile import limits, migration
from mpitrace.profile.collectives import Counts
from mpitrace.profile.consistency import contradictions
from mpitrace.profile.coverage import Coverage
from mpitrace.profile.invocation import Invocation
from mpitrace.profile.model import (
    FORMAT_VERSION,
    FunctionStats,
    Job,
    Peer,
    Profile,
    Rank,
    RankState,
)
from mpitrace.profile.notes import Note
from mpitrace.profile.packed_paths import Packer, SavedPath
from mpitrace.profile.values import MAX_STACK_FRAMES, Count, Location, Stack

_WHAT_A_PROFILE_IS = "Give a file from `mpitrace attach --output` or a folder from `mpitrace run`."
_COPY_AGAIN = "Copy the file again from where it was written, or trace the job again."
_RANKS_PER_RELEASE = 1000

_Texts = tuple[str, ...]
_Indices = Annotated[list[Count], msgspec.Meta(max_length=MAX_STACK_FRAMES)]


def _as_saved(model: type, **changes: tuple[Any, ...]) -> Any:
    """The model's fields, with those that a file has otherwise or besides: (type[, default])."""
    fields = {
        each.name: (each.type,)
        if each.default is dataclasses.MISSING
        else (each.type, each.default)
        for each in dataclasses.fields(model)
    }
    specs: list[Any] = [(name, *spec) for name, spec in (fields | changes).items()]
    return msgspec.defstruct(model.__name__, specs, kw_only=True)


class _SavedInvocation(msgspec.Struct):
    arguments: _Texts = ()
    variables: dict[str, str] = {}
    launcher: str | None = None


_SavedRank = _as_saved(
    Rank,
    functions=(dict[str, FunctionStats], {}),
    state=(RankState,),
    coverage=(Coverage | None, None),
    notes=(_Texts, ()),
    note_codes=(_Texts, ()),
    peers=(tuple[Peer, ...] | None, None),
    paths=(tuple[SavedPath, ...], ()),
    unhooked=(_Texts, ()),
    undecoded=(_Texts, ()),
)
_RANK_FIELDS = attrgetter(*(each.name for each in dataclasses.fields(Rank)))
# Ranks are left as text, so that they are counted before any is built.
_SavedJob = _as_saved(Job, ranks=(list[msgspec.Raw],))
_Document = _as_saved(
    Profile,
    format_version=(int,),
    jobs=(list[_SavedJob],),  # type: ignore[valid-type]
    warnings=(_Texts, ()),
    warning_codes=(_Texts, ()),
    frames=(list[Location], []),
    stacks=(list[_Indices], []),
    invocations=(list[_SavedInvocation], []),
)


class _Version(msgspec.Struct):
    format_version: int | None = None


class Decoder:
    """Decodes documents, keeping one copy of the values that their ranks repeat."""

    def __init__(self, totals_only: bool = False, checks_figures: bool = False) -> None:
        self._checks_figures = checks_figures
        self._totals_only = totals_only
        self._rank_decoder = msgspec.json.Decoder(_SavedRank, strict=False, dec_hook=self._value)
        self._stacks: list[Stack] = []
        self._invocations: list[Invocation] = []
        self._packer = Packer(())
        self._known_stacks: dict[Stack, Stack] = {}
        self._locations: dict[tuple[object, ...], Location] = {}
        self._buckets: dict[tuple[int, int], tuple[int, int]] = {}
        self._names: dict[str, str] = {}

    def decode(self, data: bytes | bytearray | mmap.mmap, name: str) -> Profile:
        document = _outline(data, name)
        limits.check_rank_count(sum(len(job.ranks) for job in document.jobs), name)
        frames = [self._location(frame) for frame in document.frames]
        try:
            stacks = [Stack(frames[at] for at in stack) for stack in document.stacks]
        except IndexError:
            raise _wrong_value(name, "Expected an index into `frames` - at `$.stacks`") from None
        self._stacks = list(map(self._known_stacks.setdefault, stacks, stacks))
        self._packer = Packer(self._stacks)
        self._invocations = [
            Invocation(each.arguments, each.variables, each.launcher)
            for each in document.invocations
        ]
        jobs = []
        for job_index, job in enumerate(document.jobs):
            ranks = []
            for index, text in enumerate(job.ranks):
                if isinstance(data, mmap.mmap) and index % _RANKS_PER_RELEASE == 0:
                    data.madvise(mmap.MADV_DONTNEED)
                ranks.append(self._rank(text, name, f"$.jobs[{job_index}].ranks[{index}]"))
            jobs.append(Job(job.job_id, job.launch, job.size, tuple(ranks)))
        warnings = _notes(document.warnings, document.warning_codes)
        return Profile(tuple(jobs), warnings, document.attach_failures, document.silent_nodes)

    def _value(self, kind: type, saved: Any) -> object:
        if kind is Counts:
            return _counts(saved)
        name, table = (
            ("stacks", self._stacks) if kind is Stack else ("invocations", self._invocations)
        )
        if type(saved) is not int or not 0 <= saved < len(table):
            raise ValueError(f"Expected an index into `{name}`")
        return table[saved]

    def _rank(self, text: msgspec.Raw, name: str, place: str) -> Rank:
        try:
            saved = self._rank_decoder.decode(str(text, "utf-8", "replace"))
            saved.paths = self._packer.pack(saved.paths)
        except IndexError:
            reason = f"Expected an index into `stacks` - at `{place}.paths`"
            raise _wrong_value(name, reason) from None
        except msgspec.DecodeError as error:
            reason, _, inner_place = str(error).partition(" - at `$")
            raise _wrong_value(name, f"{reason} - at `{place}{inner_place or '`'}") from None
        rank = _restored(saved)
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
            if rank.surroundings:
                assign(rank.surroundings, "history", ())
        for stats in rank.functions.values():
            pairs = () if self._totals_only else map(bucket, stats.histogram, stats.histogram)
            assign(stats, "histogram", tuple(pairs))
            for site in stats.sites:
                assign(site, "location", location(site.location))
        for calls in rank.collective_sample.sites if rank.collective_sample else ():
            assign(calls, "location", location(calls.location))
        for hot in rank.hot_functions:
            assign(hot, "location", location(hot.location))
        names = map(self._names.setdefault, rank.functions, rank.functions)
        assign(rank, "functions", dict(zip(names, rank.functions.values(), strict=True)))

    def _location(self, at: Location) -> Location:
        key = at.module, at.offset, at.function, at.file, at.line, at.owner, at.inlined, at.wrapper
        return self._locations.setdefault(key, at)


def _counts(saved: Any) -> Counts:
    return Counts.of(msgspec.convert(saved, list[Count], strict=False))


def _restored(saved: Any) -> Rank:
    saved.notes = _notes(saved.notes, saved.note_codes)
    has_stacks = bool(saved.hot_functions or (saved.inspection and saved.inspection.stack))
    # The released fields decide, since another tool may have changed them and not the new ones.
    saved.coverage = _completed(
        saved.coverage or migration.coverage_of(saved.backend, saved.notes, has_stacks),
        saved.peers is not None,
        saved.dropped_records > 0,
        saved.unhooked,
        saved.undecoded,
    )
    saved.peers = saved.peers or ()
    rank = Rank(*_RANK_FIELDS(saved))
    return rank if rank.state == saved.state else rank.in_state(saved.state)


# The caches keep one copy of what most ranks have alike.
@lru_cache(maxsize=64)
def _completed(
    coverage: Coverage, has_peers: bool, has_drops: bool, unhooked: _Texts, undecoded: _Texts
) -> Coverage:
    has_gaps = coverage.has_gaps or has_drops
    return dataclasses.replace(
        coverage, has_arguments=has_peers, has_gaps=has_gaps, unhooked=unhooked, undecoded=undecoded
    )


@lru_cache(maxsize=64)
def _notes(sentences: _Texts, codes: Sequence[Any]) -> tuple[Note, ...]:
    if len(codes) != len(sentences):
        codes = [migration.code_of(sentence) for sentence in sentences]
    return tuple(Note(code, sentence=text) for code, text in zip(codes, sentences, strict=True))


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
