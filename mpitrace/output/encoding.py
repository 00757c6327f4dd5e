"""A profile as JSON. The fields are those of the dataclasses in the model."""

import json
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import msgspec

from mpitrace.profile.model import FORMAT_VERSION, Profile

_NOT_ASCII = re.compile(r"[^\x00-\x7e]+")


def encode(profile: Profile) -> Iterator[str]:
    """The document in pieces, a rank to a line, so that a large one is never whole in memory."""
    yield _opened({"format_version": FORMAT_VERSION, **_fields(replace(profile, jobs=()))}, "jobs")
    for job_index, job in enumerate(profile.jobs):
        yield (",\n" if job_index else "\n") + _opened(_fields(replace(job, ranks=())), "ranks")
        for rank_index, rank in enumerate(job.ranks):
            yield (",\n" if rank_index else "\n") + to_json(rank)
        yield "\n]}"
    yield "]}\n"


def to_json(value: object) -> str:
    """Plain ASCII, so that no name in it can drive the terminal that it is printed on."""
    try:
        text = msgspec.json.encode(value, enc_hook=dict).decode()
    except UnicodeEncodeError:
        # A name held bytes that are not UTF-8, which JSON cannot carry.
        text = json.dumps(_fields(value), ensure_ascii=False).encode(errors="replace").decode()
    if text.isascii():
        return text
    return _NOT_ASCII.sub(lambda match: json.dumps(match[0])[1:-1], text)


def _fields(value: object) -> Any:
    return msgspec.to_builtins(value, enc_hook=dict)


def _opened(fields: dict[str, Any], array: str) -> str:
    """An object's text up to the first item of `array`, which is put last."""
    del fields[array]
    return to_json({**fields, array: []}).removesuffix("]}")
