"""JSON to a profile, checked against the types of the model.

Unknown fields are ignored. Other tools may write a count as 7.0 or "7", so both are read as 7.
"""

import dataclasses
import io
import sys
from collections.abc import Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, BinaryIO

import msgspec

from mpitrace.errors import ProfileError
from mpitrace.profile import limits, migration
from mpitrace.profile.collectives import Counts
from mpitrace.profile.consistency import contradictions
from mpitrace.profile.coverage import Coverage
from mpitrace.profile.invocation import Invocation
from mpitrace.profile.model import (
    Checkpoint,
    FunctionStats,
    HotFunction,
    Job,
    Peer,
    Profile,
    Rank,
    RankState,
)
from mpitrace.profile.notes import Note
from mpitrace.profile.outline import (
    COPY_AGAIN,
    Texts,
    outline,
    outline_by_lines,
    wrong_value,
)
from mpitrace.profile.packed_functions import FunctionPacker, SavedFunction
from mpitrace.profile.packed_paths import Packer, SavedPath
from mpitrace.profile.surroundings import Surroundings, Usage
from mpitrace.profile.twins import twin
from mpitrace.profile.values import Count, Location, Stack

_AS_SAVED: dict[str, Any] = {
    "functions": (dict[str, FunctionStats], {}),
    "state": (RankState,),
    "coverage": (Coverage | None, None),
    "notes": (Texts, ()),
    "note_codes": (Texts, ()),
    "peers": (tuple[Peer, ...] | None, None),
    "paths": (tuple[SavedPath, ...], ()),
    "unhooked": (Texts, ()),
    "undecoded": (Texts, ()),
}
_SavedRank = twin(Rank, **_AS_SAVED)


def _many(kind: Any) -> tuple[Any, tuple[()]]:
    return tuple[kind, ...], ()


# What `totals_only` drops or packs is still checked, but never built from the model's classes.
_AS_TOTALS: dict[str, Any] = {
    "functions": (dict[str, SavedFunction], {}),
    "history": _many(twin(Checkpoint)),
    "hot_functions": _many(twin(HotFunction, location=(msgspec.Raw,))),
    "surroundings": (twin(Surroundings, history=_many(twin(Usage))) | None, None),
}
_SavedTotals = twin(Rank, **_AS_SAVED | _AS_TOTALS)
_COUNTS = list[Count]
_assign = object.__setattr__
_RANK_FIELDS = attrgetter(*(each.name for each in dataclasses.fields(Rank)))


class _Locations(dict[bytes, Location]):
    """One copy of each, which is found by its JSON text or by its value."""

    def __init__(self) -> None:
        self._by_value: dict[tuple[object, ...], Location] = {}

    def __missing__(self, text: bytes) -> Location:
        at = self[text] = self.shared(msgspec.json.decode(text, type=Location, strict=False))
        return at

    def shared(self, at: Location) -> Location:
        key = at.module, at.offset, at.function, at.file, at.line, at.owner, at.inlined, at.wrapper
        return self._by_value.setdefault(key, at)


class Decoder:
    """Decodes documents, keeping one copy of the values that their ranks repeat."""

    def __init__(self, totals_only: bool = False, checks_figures: bool = False) -> None:
        self._checks_figures = checks_figures
        self._totals_only = totals_only
        self._whole, self._totals = (
            msgspec.json.Decoder(kind, strict=False, dec_hook=self._value)
            for kind in (_SavedRank, _SavedTotals)
        )
        self._stacks: list[Stack] = []
        self._invocations: list[Invocation] = []
        self._packer = Packer(())
        self._known_stacks: dict[Stack, Stack] = {}
        self._locations = _Locations()
        self._function_packer = FunctionPacker(self._locations)
        self._buckets: dict[tuple[int, int], tuple[int, int]] = {}

    def decode(self, data: bytes | BinaryIO, name: str) -> Profile:
        """A file must be at its start, and able to seek."""
        stream = io.BytesIO(data) if isinstance(data, bytes) else data
        try:
            return self._profile(outline_by_lines(stream, name), name)
        except limits.LimitError:
            raise
        except ProfileError:
            pass
        stream.seek(0)
        return self._profile(outline(stream.read(), name), name)

    def _profile(self, document: Any, name: str) -> Profile:
        limits.check_rank_count(sum(len(job.ranks) for job in document.jobs), name)
        frames = list(map(self._locations.shared, document.frames))
        try:
            stacks = [Stack(frames[at] for at in stack) for stack in document.stacks]
        except IndexError:
            raise wrong_value(name, "Expected an index into `frames` - at `$.stacks`") from None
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
                place = f"$.jobs[{job_index}].ranks[{index}]"
                ranks.append(self._rank(str(text, "utf-8", "replace"), name, place))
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

    def _rank(self, text: str, name: str, place: str) -> Rank:
        try:
            return self._checked_rank(text, name)
        except IndexError:
            reason = f"Expected an index into `stacks` - at `{place}.paths`"
            raise wrong_value(name, reason) from None
        except (msgspec.DecodeError, RecursionError) as error:
            reason, _, inner_place = self._located(error, text).partition(" - at `$")
            raise wrong_value(name, f"{reason} - at `{place}{inner_place or '`'}") from None

    def _located(self, error: Exception, text: str) -> str:
        """A location that was decoded on its own does not know where in the rank it stands."""
        try:
            self._whole.decode(text)
        except (msgspec.DecodeError, RecursionError) as whole_error:
            return str(whole_error)
        return str(error)

    def _checked_rank(self, text: str, name: str) -> Rank:
        saved = (self._totals if self._totals_only else self._whole).decode(text)
        saved.paths = self._packer.pack(saved.paths)
        rank = _restored(saved)
        limits.check_function_count(len(rank.functions), name)
        if self._checks_figures and (problem := next(contradictions(rank), None)):
            raise ProfileError(
                f"{name} has impossible figures: rank {rank.label} has {problem}.", COPY_AGAIN
            )
        # Nobody holds the rank yet, so its frozen fields may be set.
        (self._keep_totals if self._totals_only else self._share_values)(rank)
        for calls in rank.collective_sample.sites if rank.collective_sample else ():
            _assign(calls, "location", self._locations.shared(calls.location))
        return rank

    def _keep_totals(self, rank: Any) -> None:
        _assign(rank, "functions", self._function_packer.pack(rank.functions))
        _assign(rank, "history", ())
        if rank.surroundings:
            rank.surroundings.history = ()
        for hot in rank.hot_functions:
            hot.location = self._locations[bytes(hot.location)]

    def _share_values(self, rank: Rank) -> None:
        location, bucket = self._locations.shared, self._buckets.setdefault
        for stats in rank.functions.values():
            _assign(stats, "histogram", tuple(map(bucket, stats.histogram, stats.histogram)))
            for site in stats.sites:
                _assign(site, "location", location(site.location))
        for hot in rank.hot_functions:
            _assign(hot, "location", location(hot.location))
        _assign(rank, "functions", {sys.intern(k): v for k, v in rank.functions.items()})


def _counts(saved: Any) -> Counts:
    return Counts.of(msgspec.convert(saved, _COUNTS, strict=False))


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
    coverage: Coverage, has_peers: bool, has_drops: bool, unhooked: Texts, undecoded: Texts
) -> Coverage:
    has_gaps = coverage.has_gaps or has_drops
    return dataclasses.replace(
        coverage, has_arguments=has_peers, has_gaps=has_gaps, unhooked=unhooked, undecoded=undecoded
    )


@lru_cache(maxsize=64)
def _notes(sentences: Texts, codes: Sequence[Any]) -> tuple[Note, ...]:
    if len(codes) != len(sentences):
        codes = [migration.code_of(sentence) for sentence in sentences]
    return tuple(Note(code, sentence=text) for code, text in zip(codes, sentences, strict=True))
