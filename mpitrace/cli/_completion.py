"""The types of --pid and --job. A shell completes them from the jobs that run on this node."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import click

from mpitrace.text import printable

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

_MAX_PID = 1 << 22
# A job's user chooses its names, and bash puts a completion on the line without quoting it.
_PLAIN_WORD = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+@:-]*")


def parse_pid(text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,7}", text.strip()) or not 0 < int(text) <= _MAX_PID:
        raise ValueError(f"{text!r} is not a process id. `mpitrace ps` lists those of the jobs.")
    return int(text)


def complete_pid(_: click.Context, __: click.Parameter, start: str) -> list["CompletionItem"]:
    return list(_offers(("pid",), start))


def complete_job(_: click.Context, __: click.Parameter, start: str) -> list["CompletionItem"]:
    return list(_offers(("job_id", "launch"), start))


def _offers(fields: tuple[str, ...], start: str) -> Iterator["CompletionItem"]:
    from click.shell_completion import CompletionItem

    from mpitrace.target.listing import running_jobs

    commands = {
        str(job[field]): job["ranks"][0]["command"]
        for job in running_jobs()
        for field in fields
        if job[field]
    }
    for word, command in commands.items():
        if word.startswith(start) and _PLAIN_WORD.fullmatch(word):
            yield CompletionItem(word, help=printable(command))
