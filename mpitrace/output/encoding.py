"""A profile as JSON. `profile.decoding` lists where its fields differ from the model's."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec

from mpitrace.analysis.run_summary import summarize
from mpitrace.output.notes import sentence
from mpitrace.profile.collectives import Counts
from mpitrace.profile.invocation import Invocation
from mpitrace.profile.model import FORMAT_VERSION, Job, Profile, Rank
from mpitrace.profile.notes import Note
from mpitrace.profile.pauses import without_pauses
from mpitrace.profile.values import Location, Stack

_NOT_ASCII = re.compile(r"[^\x00-\x7e]+")


def encode(profile: Profile) -> Iterator[str]:
    """The document in pieces, a rank to a line, so that a large one is never whole in memory."""
    profile = without_pauses(profile)
    stacks: dict[Stack, int] = {}
    invocations: dict[Invocation, int] = {}

    def index(value: Any) -> object:
        if isinstance(value, Stack):
            return stacks.setdefault(value, len(stacks))
        if isinstance(value, Invocation):
            return invocations.setdefault(value, len(invocations))
        return value.tolist() if isinstance(value, Counts) else dict(value)

    warnings = _notes("warning", profile.warnings)
    yield _opened({"format_version": FORMAT_VERSION, **_fields(profile), **warnings}, "jobs")
    for job_index, job in enumerate(profile.jobs):
        yield (",\n" if job_index else "\n") + _opened(_fields(job) | _derived(job), "ranks")
        for rank_index, rank in enumerate(job.ranks):
            yield (",\n" if rank_index else "\n") + to_json(_rank_fields(rank), index)
        yield "\n]}"
    frames: dict[Location, int] = {}
    rows = [[frames.setdefault(frame, len(frames)) for frame in stack.frames] for stack in stacks]
    yield f'],"invocations":{to_json([each.fields() for each in invocations])}'
    yield f',"frames":{to_json(list(frames))},"stacks":{to_json(rows)}}}\n'


def to_json(value: object, hook: Callable[[Any], object] = dict) -> str:
    """Plain ASCII, so that no name in it can drive the terminal that it is printed on."""
    try:
        text = msgspec.json.encode(value, enc_hook=hook).decode()
    except UnicodeEncodeError:
        # A name held bytes that are not UTF-8, which JSON cannot carry.
        plain = msgspec.to_builtins(value, enc_hook=hook)
        text = json.dumps(plain, ensure_ascii=False).encode(errors="replace").decode()
    if text.isascii():
        return text
    return _NOT_ASCII.sub(lambda match: json.dumps(match[0])[1:-1], text)


def _fields(value: Any) -> dict[str, Any]:
    return {name: getattr(value, name) for name in value.__dataclass_fields__}


def _derived(job: Job) -> dict[str, object]:
    """For those who read the JSON. These are worked out anew when a file is opened."""
    collectives = None
    if any(rank.collective_sample for rank in job.ranks):
        # Imported here, which keeps start-up short.
        from mpitrace.analysis.arrivals import split_collectives
        from mpitrace.output.arrivals import split_fields

        collectives = split_fields(split_collectives(job.ranks))
    return {"ran": summarize(job.ranks), "collectives": collectives}


def _rank_fields(rank: Rank) -> dict[str, Any]:
    fields, coverage = _fields(rank), _fields(rank.coverage)
    fields.update(
        _notes("note", rank.notes),
        coverage=coverage,
        state=rank.state,
        paths=tuple(rank.paths),
        peers=rank.peers if rank.coverage.has_arguments else None,
        unhooked=coverage.pop("unhooked"),
        undecoded=coverage.pop("undecoded"),
    )
    return fields


def _notes(kind: str, notes: Sequence[Note]) -> dict[str, list[str]]:
    return {f"{kind}s": list(map(sentence, notes)), f"{kind}_codes": [each.code for each in notes]}


def _opened(fields: dict[str, Any], array: str) -> str:
    """An object's text up to the first item of `array`, which is put last."""
    del fields[array]
    return to_json({**fields, array: []}).removesuffix("]}")
